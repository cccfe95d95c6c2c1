"""A cluster's objects, grouped into the workloads that people deploy."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from plimsoll.model.objects import (
    Autoscaler,
    Cluster,
    Container,
    Controller,
    Pod,
    PodSpec,
    PodTemplate,
    Requirements,
)
from plimsoll.model.owners import Ownership, Ref, ref_of

_REPLICATED = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
_NEVER_AUTOSCALED = ("DaemonSet", "Job", "CronJob", "Pod")


@dataclass(frozen=True)
class Workload:
    ref: Ref
    replicas: int
    spec: PodSpec
    labels: dict[str, str] = field(default_factory=dict)
    pods: tuple[Pod, ...] = ()
    controllers: tuple[Controller, ...] = ()
    autoscalers: tuple[Autoscaler, ...] = ()
    # An HPA could scale it, and its namespace's HPAs could not be listed.
    may_have_unlisted_hpa: bool = False

    @property
    def has_manifest(self) -> bool:
        """False for a workload known only from a usage file: what its spec lacks is unknown, not unset."""
        return bool(self.ref.kind)

    @property
    def runs_to_completion(self) -> bool:
        return self.ref.kind in ("CronJob", "Job") or self.spec.restart_policy != "Always"


def find_workloads(cluster: Cluster) -> list[Workload]:
    """One workload for each topmost owner, sorted by namespace, kind and name."""
    ownership = Ownership(cluster)
    pods: dict[Ref, list[Pod]] = defaultdict(list)
    controllers: dict[Ref, list[Controller]] = defaultdict(list)
    autoscalers: dict[Ref, list[Autoscaler]] = defaultdict(list)
    for pod in sorted(cluster.pods, key=lambda each: each.metadata.seniority):
        pods[ownership.top(ref_of(pod))].append(pod)
    for controller in sorted(cluster.controllers, key=lambda each: each.metadata.seniority):
        controllers[ownership.top(ref_of(controller))].append(controller)
    for autoscaler in cluster.autoscalers:
        target = autoscaler.spec.scale_target_ref
        autoscalers[ownership.top(Ref(autoscaler.metadata.namespace, target.kind, target.name))].append(
            autoscaler
        )
    found = (
        _workload(ref, pods[ref], controllers[ref], autoscalers[ref], cluster)
        for ref in sorted({*pods, *controllers})
    )
    return [workload for workload in found if workload]


def _workload(
    ref: Ref, pods: list[Pod], controllers: list[Controller], autoscalers: list[Autoscaler], cluster: Cluster
) -> Workload | None:
    active = [pod for pod in pods if pod.active]
    itself = next((controller for controller in controllers if ref_of(controller) == ref), None)
    # Under a custom owner, a single Deployment or the like states the pods in full.
    stating = [c for c in controllers if c.template and c.kind in ("Deployment", "StatefulSet", "DaemonSet")]
    lead = stating[-1] if stating else itself
    template = (lead and lead.template) or _inferred_template(active or pods, controllers)
    if template is None:
        return None
    can_be_autoscaled = (lead or ref).kind not in _NEVER_AUTOSCALED
    return Workload(
        ref=ref,
        replicas=_replicas(lead, len(active), autoscalers),
        spec=_as_admitted(template.spec, active or pods),
        labels=template.metadata.labels | (itself.metadata.labels if itself else {}),
        pods=tuple(pods),
        controllers=tuple(controllers),
        autoscalers=tuple(autoscalers),
        may_have_unlisted_hpa=can_be_autoscaled
        and cluster.is_unlisted("HorizontalPodAutoscaler", ref.namespace),
    )


def _inferred_template(pods: Sequence[Pod], controllers: Sequence[Controller]) -> PodTemplate | None:
    if pods:
        return PodTemplate(pods[-1].metadata, pods[-1].spec)
    return next((controller.template for controller in reversed(controllers) if controller.template), None)


def _replicas(controller: Controller | None, active_pods: int, autoscalers: Sequence[Autoscaler]) -> int:
    if controller is None:
        return active_pods
    for stated in controller.spec.replicas, controller.status.desired_number_scheduled:
        if stated is not None:
            return stated
    least = max((each.spec.min_replicas for each in autoscalers), default=int(controller.kind in _REPLICATED))
    return active_pods or least


def _as_admitted(template: PodSpec, pods: Sequence[Pod]) -> PodSpec:
    """The template, plus what admission gave its newest pod: injected containers, defaults and overhead."""
    wanted = _names(template)
    pod = next((pod.spec for pod in reversed(pods) if wanted <= _names(pod.spec)), None)
    if pod is None:
        return template
    return replace(
        template,
        containers=_merge(template.containers, pod.containers),
        init_containers=_merge(template.init_containers, pod.init_containers),
        overhead=pod.overhead,
    )


def _names(spec: PodSpec) -> set[tuple[str, bool]]:
    return {(c.name, False) for c in spec.containers} | {(c.name, True) for c in spec.init_containers}


def _merge(stated: tuple[Container, ...], admitted: tuple[Container, ...]) -> tuple[Container, ...]:
    by_name = {container.name: container.resources for container in stated}
    merged = []
    for container in admitted:
        own = by_name.get(container.name, Requirements())
        requests = container.resources.requests | own.defaulted_requests
        merged.append(
            replace(container, resources=Requirements(requests, container.resources.limits | own.limits))
        )
    return tuple(merged)
