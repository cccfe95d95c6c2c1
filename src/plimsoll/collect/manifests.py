"""The workloads that someone asks about. A slip that would silently change the answer is an error."""

import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from plimsoll.capacity.components import Component
from plimsoll.collect.files import decode_item, every_item, open_files
from plimsoll.collect.objects import POLICY_KINDS, is_built_in, may_own_pods
from plimsoll.errors import PlimsollError
from plimsoll.model.objects import Controller, Object, Pod, PodSpec, Requirements, decode_quantity
from plimsoll.model.selectors import Requirement

_RESOURCE = re.compile(r"cpu|memory|ephemeral-storage|hugepages-.+|[^/]+/[^/]+")
_MISPLACED = {
    "requests",
    "limits",
    "resources",
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
}
_REAL_LOOKALIKES = {"preferredDuringSchedulingIgnoredDuringExecution", "restartPolicyRules"}

Fault = tuple[str, str]  # a field's path, and what is wrong


class Manifests(NamedTuple):
    components: list[Component]  # with an empty namespace where the manifest names none
    policies: list[Object]  # that would be created with them
    warnings: list[str]


def read_manifests(paths: Sequence[Path]) -> Manifests:
    found = Manifests([], [], [])
    for file, head, raw in every_item(open_files(paths), found.warnings):
        if not (is_built_in(head.api_version, head.kind) or may_own_pods(head.api_version, head.kind)):
            continue
        item, document = decode_item(file, head, raw, ""), msgspec.json.decode(raw)
        where = _where_the_pod_is(document, is_pod=isinstance(item, Pod))
        if head.kind in POLICY_KINDS:
            found.policies.append(item)
        elif isinstance(item, Pod | Controller) and where:
            component = _checked(f"{file}: {head.kind} {item.metadata.name}", item, document, where)
            found.components[:] = [each for each in found.components if each.ref != component.ref]
            found.components.append(component)
    if not found.components:
        raise PlimsollError(f"{', '.join(map(str, paths))}: no pod, and nothing with a pod template")
    if len(found.components) > 1 and not any(each.replicas for each in found.components):
        raise PlimsollError("every workload has 0 replicas, so a set of them is empty")
    return found


def _where_the_pod_is(document: Any, *, is_pod: bool) -> list[str] | None:
    for path in ["spec"], ["spec", "template", "spec"], ["spec", "jobTemplate", "spec", "template", "spec"]:
        part = document
        for key in path:
            part = part.get(key) if isinstance(part, dict) else None
        if isinstance(part, dict) and "containers" in part and is_pod == (len(path) == 1):
            return path
    return None


def _checked(who: str, item: Pod | Controller, document: Any, where: list[str]) -> Component:
    faults = []
    for depth, key in enumerate(where):
        faults += [
            (".".join([*where[:depth], stray]), "belongs in the pod's spec")
            for stray in document.keys() & _MISPLACED
        ]
        document = document[key]
    prefix = ".".join(where)
    try:
        # A custom kind's template is read leniently elsewhere.
        spec = msgspec.convert(document, PodSpec, dec_hook=decode_quantity)
    except msgspec.ValidationError as error:
        raise PlimsollError(f"{who}: {str(error).replace('`$', f'`$.{prefix}')}") from None
    faults += [*_misspellings(prefix, document, inspect.type_info(PodSpec)), *_faults(prefix, spec)]
    if isinstance(item, Controller) and not item.template:
        faults.append(("spec", "is not laid out as a Deployment's is"))
    for path, fault in faults:
        raise PlimsollError(f"{who}: {path} {fault}")
    return Component.of(item)


def _misspellings(path: str, value: Any, shape: inspect.Type) -> Iterator[Fault]:
    match shape:
        case inspect.UnionType(types=types):
            yield from _misspellings(path, value, types[0]) if value is not None else ()
        case inspect.VarTupleType(item_type=item_type):
            for index, item in enumerate(value):
                yield from _misspellings(f"{path}[{index}]", item, item_type)
        case inspect.StructType(fields=fields) if fields:
            known = {each.encode_name: each.type for each in fields}
            folded = {name.lower(): name for name in known}
            for key, item in value.items():
                if key in known:
                    yield from _misspellings(f"{path}.{key}", item, known[key])
                elif key in _MISPLACED or (
                    shape.cls is Requirements and key != "claims" and _RESOURCE.fullmatch(key)
                ):
                    yield f"{path}.{key}", "does not belong there"
                elif key not in _REAL_LOOKALIKES:
                    for close in difflib.get_close_matches(key.lower(), folded, 1, 0.82):
                        yield f"{path}.{key}", f"is not a field: is it {folded[close]}?"


def _faults(path: str, spec: PodSpec) -> Iterator[Fault]:
    """What the API server would refuse."""
    sized = {f"{path}.resources": spec.resources}
    for name, containers in ("containers", spec.containers), ("initContainers", spec.init_containers):
        sized |= {f"{path}.{name}[{n}].resources": each.resources for n, each in enumerate(containers)}
    for place, resources in sized.items():
        for side, amounts in ("requests", resources.requests), ("limits", resources.limits):
            for name, amount in amounts.items():
                if not _RESOURCE.fullmatch(name):
                    yield f"{place}.{side}.{name}", "is not a resource such as cpu, memory or nvidia.com/gpu"
                if amount > resources.limits.get(name, amount):
                    yield (
                        f"{place}.{side}.{name}",
                        f"is {amount}, above the limit of {resources.limits[name]}",
                    )

    for index, each in enumerate(spec.tolerations):
        if each.value if each.operator == "Exists" else not each.key:
            yield (
                f"{path}.tolerations[{index}]",
                "needs a key unless its operator is Exists, and then no value",
            )
    if (required := spec.affinity.node_affinity.required) is not None:
        place, terms = f"{path}.affinity.nodeAffinity", required.node_selector_terms
        if not terms:
            yield place, "has no nodeSelectorTerms"
        for entry in (entry for term in terms for entry in term.match_expressions + term.match_fields):
            if not _has_right_values(entry):
                yield place, f"gives {entry.key} the wrong number of values for {entry.operator}"
    keys = [(each.topology_key, each.when_unsatisfiable) for each in spec.topology_spread_constraints]
    if len(set(keys)) < len(keys):
        yield f"{path}.topologySpreadConstraints", "repeats a topologyKey"


def _has_right_values(entry: Requirement) -> bool:
    if entry.operator in ("Gt", "Lt"):
        return len(entry.values) == 1
    return bool(entry.values) == (entry.operator in ("In", "NotIn"))
