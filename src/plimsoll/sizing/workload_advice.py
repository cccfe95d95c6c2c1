"""What the advice for its containers means for a workload: HPA targets, QoS class and totals."""

from collections.abc import Iterable, Sequence

from plimsoll.model.objects import Node, PodSpec, Quantities
from plimsoll.model.pods import effective_requests, qos_class
from plimsoll.model.sizes import sizes_of, with_sizes
from plimsoll.model.units import Resource, spelled
from plimsoll.model.workloads import Workload
from plimsoll.sizing.advice import ContainerAdvice, Note, WorkloadAdvice
from plimsoll.sizing.autoscaling import advise_targets
from plimsoll.sizing.notes import pod_notes


def workload_advice(
    workload: Workload,
    containers: tuple[ContainerAdvice, ...],
    node_sizes: Sequence[Quantities],
    rule_notes: Iterable[Note],
) -> WorkloadAdvice:
    """Return the advice for a workload. `rule_notes` come from the sizing rules, and are listed first."""
    advised = advised_spec(workload, containers)
    targets, notes = advise_targets(workload, advised)
    if workload.has_manifest:
        notes += pod_notes(workload, advised, node_sizes)
    qos = (qos_class(workload.spec), qos_class(advised)) if workload.has_manifest else None
    reserved = {
        resource: (
            _reserved(workload.spec, resource) * workload.replicas,
            _reserved(advised, resource) * workload.replicas,
        )
        for resource in Resource
        if workload.has_manifest
        or all(each.resources[resource].current.request is not None for each in containers)
    }
    return WorkloadAdvice(workload, containers, tuple(targets), qos, reserved, (*rule_notes, *notes))


def advised_spec(workload: Workload, containers: Iterable[ContainerAdvice]) -> PodSpec:
    """Return the workload's pod spec with every proposal written into it."""
    sizes = sizes_of(workload.spec)
    for container in containers:
        size = sizes[container.name]
        for resource, advice in container.resources.items():
            if proposal := advice.proposal:
                size.requests[resource.value] = spelled(resource, proposal.request.value)
                size.limits.pop(resource, None)
                if proposal.limit.value is not None:
                    size.limits[resource.value] = spelled(resource, proposal.limit.value)
    return with_sizes(workload.spec, sizes)


def distinct_node_sizes(nodes: Sequence[Node]) -> list[Quantities]:
    """Return what the nodes can allocate, once for each pair of CPU and memory."""
    sizes = (node.status.allocatable for node in nodes)
    return list({tuple(map(size.get, Resource)): size for size in sizes}.values())


def _reserved(spec: PodSpec, resource: Resource) -> float:
    request = effective_requests(spec).get(resource)
    return resource.amount(request) if request else 0
