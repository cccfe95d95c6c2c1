"""Kustomize patches: one file for each workload, and a component that lists them."""

import hashlib
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from plimsoll.disk import check_replaceable, read_bytes, replacing
from plimsoll.documents import load_yaml
from plimsoll.errors import PlimsollError
from plimsoll.model.names import is_object_name
from plimsoll.model.objects import Autoscaler, Controller, PodSpec, ResourceMetric
from plimsoll.model.units import abridged
from plimsoll.model.workloads import Workload
from plimsoll.plan.resizing import Resizing, holder_of
from plimsoll.report.formats import Document
from plimsoll.report.text import printable
from plimsoll.sizing.advice import Rule, TargetAdvice

_HEADER, _INDEX = "# Written by plimsoll, format 1.\n", "kustomization.yaml"
_OTHER_INDEXES = "kustomization.yml", "Kustomization"
_VERSIONS = dict.fromkeys(["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"], "apps/v1") | {
    "CronJob": "batch/v1",
    "ReplicationController": "v1",
}
_LONGEST_NAME = 200

# A file's name, its text, and whom it is for if it is a JSON patch.
_File = tuple[str, str, Document | None]


def write_patches(folder: Path, resizings: Sequence[Resizing], held: Sequence[Workload] = ()) -> list[str]:
    """Returns warnings. Earlier patches stay, since without one a workload would go back to its old size."""
    files = [file for each in resizings if each.holder for file in _files(each, each.holder)]
    try:
        if rival := next((name for name in _OTHER_INDEXES if (folder / name).exists()), None):
            raise PlimsollError(f"{folder} has a {rival} of its own: give the patches another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for name in _INDEX, *(name for name, *_ in files):
            check_replaceable(
                folder / name, "a patch of Plimsoll's", lambda start: start.startswith(_HEADER.encode())
            )
        entries = _earlier_entries(folder) | {
            name: {"path": name} | ({"target": to} if to else {}) for name, _, to in files
        }
        index = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
        files.append(
            (_INDEX, _text([], [index | {"patches": [entries[name] for name in sorted(entries)]}]), None)
        )
        for name, text, _ in files:
            with replacing(folder / name) as file:
                file.write(text.encode())
            (folder / name).chmod(0o644)
    except OSError as error:
        raise PlimsollError(f"cannot write patches to {folder}: {error.strerror}") from None
    return list(_warnings(resizings, held, entries))


def _warnings(
    resizings: Sequence[Resizing], held: Sequence[Workload], listed: Container[str]
) -> Iterator[str]:
    if unknown := [str(each.workload.ref) for each in resizings if not each.holder]:
        yield f"no patch is written where the pod template is not known: {abridged(unknown)}"
    for each in held:
        if (holder := holder_of(each)) and (name := f"{_stem(holder)}.yaml") in listed:
            yield f"{each.ref} is held back, but an earlier {name} stays: delete it unless it is merged"


def _earlier_entries(folder: Path) -> dict[str, Document]:
    documents = load_yaml(read_bytes(folder / _INDEX), folder / _INDEX) if (folder / _INDEX).exists() else []
    match documents:
        case [{"patches": [*entries]}]:
            return {
                str(e["path"]): e
                for e in entries
                if isinstance(e, dict) and (folder / str(e.get("path"))).is_file()
            }
    return {}


def _files(resizing: Resizing, holder: Controller) -> Iterator[_File]:
    """Kustomize would replace a custom kind's containers whole, and an HPA's metrics."""
    stem, reasons, merged = _stem(holder), list(_reasons(resizing)), []
    assert holder.template is not None
    steps = ["spec", *(["jobTemplate", "spec"] if holder.spec.job_template else []), "template", "spec"]
    entries = list(_entries(resizing, holder.template.spec))
    if holder.api_version or holder.kind not in _VERSIONS:
        operations = [op for entry in entries for op in _operations(steps, holder.template.spec, *entry)]
        yield f"{stem}.yaml", _text(reasons, [operations]), _target(holder.kind, holder)
        if holder.api_version:
            yield _presence(stem, holder.api_version, holder.kind, holder)
    else:
        body: Document = {}
        for list_name, _, entry in entries:
            body.setdefault(list_name, []).append(entry)
        for step in reversed(steps):
            body = {step: body}
        merged.append(_head(_VERSIONS[holder.kind], holder.kind, holder) | body)

    for autoscaler in (each for each in resizing.workload.autoscalers if not each.metadata.controller):
        if targets := [each for each in resizing.targets if each.autoscaler == autoscaler.metadata.name]:
            patch, kind = _autoscaler_patch(autoscaler, targets), "HorizontalPodAutoscaler"
            if merged and isinstance(patch, dict):
                merged.append(_head(autoscaler.api_version, kind, autoscaler) | patch)
            else:
                document = (
                    _head(autoscaler.api_version, kind, autoscaler) | patch
                    if isinstance(patch, dict)
                    else patch
                )
                yield (
                    f"{_stem(autoscaler, 'hpa')}.yaml",
                    _text([f"Goes with {stem}.yaml."], [document]),
                    _target(kind, autoscaler),
                )
                yield _presence(_stem(autoscaler, "hpa"), autoscaler.api_version, kind, autoscaler)
    if len(merged) > 1:
        # In one file, so that neither is merged alone. An older Kustomize quotes this line in its error.
        reasons.append("A patch of several objects needs Kustomize 5.2, or kubectl 1.31.")
    if merged:
        yield f"{stem}.yaml", _text(reasons, merged), None


def _presence(stem: str, version: str, kind: str, item: Controller | Autoscaler) -> _File:
    """Kustomize says nothing when a patch with a target matches no object."""
    why = f"Changes nothing. It fails the build if {stem}.yaml has nothing to patch."
    return f"{stem}_present.yaml", _text([why], [_head(version, kind, item)]), None


def _entries(resizing: Resizing, template: PodSpec) -> Iterator[tuple[str, int, Document]]:
    """Whole sizes, so that this can replace an earlier patch."""
    advice = {each.name: each for each in resizing.advice.containers}
    for list_name, containers in (
        ("containers", template.containers),
        ("initContainers", template.init_containers),
    ):
        for index, container in enumerate(containers):
            if size := resizing.sizes.get(container.name):
                proposals = ((r.value, each.proposal) for r, each in advice[container.name].resources.items())
                limits: Document = {
                    r: None for r, each in proposals if each and each.limit.rule is Rule.NO_LIMIT
                }
                sides = {
                    "requests": {r: str(q) for r, q in size.requests.items()},
                    "limits": limits | {r: str(q) for r, q in size.limits.items()},
                }
                yield (
                    list_name,
                    index,
                    {"name": container.name, "resources": {s: each for s, each in sides.items() if each}},
                )


def _operations(
    steps: list[str], template: PodSpec, list_name: str, index: int, entry: Document
) -> Iterator[Document]:
    path = "/".join(["", *steps, list_name, str(index)])
    old = (template.containers if list_name == "containers" else template.init_containers)[index].resources
    sides = {
        side: {r: str(q) for r, q in getattr(old, side).items()} | entry["resources"].get(side, {})
        for side in ("requests", "limits")
    }
    value = {side: kept for side, each in sides.items() if (kept := {r: q for r, q in each.items() if q})}
    yield {"op": "test", "path": f"{path}/name", "value": entry["name"]}
    if old.requests or old.limits:
        yield from (
            {"op": "add", "path": f"{path}/resources/{side}", "value": value.get(side, {})} for side in sides
        )
    else:
        yield {"op": "add", "path": f"{path}/resources", "value": value}


def _autoscaler_patch(autoscaler: Autoscaler, targets: Sequence[TargetAdvice]) -> Document | list[Document]:
    advised = {(each.resource.value, each.container): each.advised for each in targets}
    if autoscaler.api_version == "autoscaling/v1":
        return {"spec": {"targetCPUUtilizationPercentage": targets[0].advised}}
    known = autoscaler.resource_metrics
    if len(known) >= len(autoscaler.spec.metrics) and all(each.target.average_utilization for each in known):
        return {
            "spec": {"metrics": [_metric(each, advised.get((each.name, each.container))) for each in known]}
        }
    operations: list[Document] = []
    for index, metric in enumerate(autoscaler.spec.metrics):
        if (
            (own := metric.resource or metric.container_resource)
            and own.target.average_utilization
            and (own.name, own.container) in advised
        ):
            path = f"/spec/metrics/{index}/{'containerResource' if own.container else 'resource'}"
            operations.append({"op": "test", "path": f"{path}/name", "value": own.name})
            operations.append(
                {
                    "op": "replace",
                    "path": f"{path}/target/averageUtilization",
                    "value": advised[own.name, own.container],
                }
            )
    return operations


def _metric(metric: ResourceMetric, percent: int | None) -> Document:
    source = {
        "name": metric.name,
        "target": {"type": "Utilization", "averageUtilization": percent or metric.target.average_utilization},
    }
    if metric.container:
        return {"type": "ContainerResource", "containerResource": source | {"container": metric.container}}
    return {"type": "Resource", "resource": source}


def _reasons(resizing: Resizing) -> Iterator[str]:
    changes = resizing.changes
    for container in resizing.advice.containers:
        for resource, advice in container.resources.items():
            if own := [
                each for each in changes if (each.container, each.resource) == (container.name, resource)
            ]:
                yield ", ".join(map(str, own))
                yield f"  {advice.reason}: {advice.message}"
    for each in resizing.targets:
        if each.advised != each.current:
            target = f"{each.resource.label} target {each.current}% → {each.advised}%"
            yield f"HPA {each.autoscaler}: {target}, to scale at the same usage"
    if (qos := resizing.advice.qos) and qos[0] != qos[1]:
        yield f"The QoS class changes from {qos[0]} to {qos[1]}."


def _head(version: str, kind: str, item: Controller | Autoscaler) -> Document:
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": item.metadata.name, "namespace": item.metadata.namespace},
    }


def _target(kind: str, item: Controller | Autoscaler) -> Document:
    """Kustomize takes each for a regular expression."""
    return {"kind": kind} | {
        key: re.sub(r"[^-\w]", r"\\\g<0>", getattr(item.metadata, key)) for key in ("name", "namespace")
    }


def _stem(item: Controller | Autoscaler, kind: str = "") -> str:
    """No name of Kubernetes' has an underscore."""
    parts = (
        item.metadata.namespace,
        item.kind.lower() if isinstance(item, Controller) else kind,
        item.metadata.name,
    )
    stem = "_".join(parts)
    if len(stem) <= _LONGEST_NAME and all(map(is_object_name, parts)):
        return stem
    return (
        f"{re.sub(r'[^-a-z0-9_]', '-', stem)[:_LONGEST_NAME]}_{hashlib.sha256(stem.encode()).hexdigest()[:8]}"
    )


def _text(comments: Sequence[str], documents: Sequence[Any]) -> str:
    lines = "".join(f"# {printable(each)}\n" for each in comments)
    return _HEADER + lines + yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True)
