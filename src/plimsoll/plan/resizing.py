"""`scan`'s advice as changes to templates, through the check that the operator uses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from plimsoll.guard.marks import TAINT
from plimsoll.model.objects import Cluster, Controller, Metadata, Pod, Requirements
from plimsoll.model.owners import Ref, ref_of
from plimsoll.model.pods import effective_requests
from plimsoll.model.resource_quota import Charge, charge_of
from plimsoll.model.sizes import Change, Sizes, changes, sizes_of, with_sizes
from plimsoll.model.units import MIB, Resource, spelled
from plimsoll.model.workloads import Workload
from plimsoll.plan.check import Ground, How, check, over_quota
from plimsoll.plan.reasons import Finding, Reason
from plimsoll.sizing.advice import TargetAdvice, WorkloadAdvice
from plimsoll.sizing.autoscaling import advise_targets

# A change is not worth a rollout unless it is at least this share, and this much.
_NOTABLE_SHARE, _NOTABLE = 0.05, {Resource.CPU: 0.01, Resource.MEMORY: 16 * MIB}
_Charges = Sequence[tuple[Charge, int]]


@dataclass(frozen=True, eq=False)
class Resizing:
    advice: WorkloadAdvice
    holder: Controller | None  # whose template it is, if that is known
    sizes: Sizes  # of the containers that it may change
    targets: Sequence[TargetAdvice]

    @property
    def workload(self) -> Workload:
        return self.advice.workload

    @property
    def changes(self) -> list[Change]:
        return changes(sizes_of(self.workload.spec), self.sizes)

    @property
    def edit_in(self) -> str:
        """Name the object to change by hand, such as "Cluster yard/pg". It is empty where a patch works."""
        holder, ref = self.holder, self.workload.ref
        if holder and (owner := holder.metadata.controller):
            return f"{owner.kind} {ref.namespace}/{owner.name}"
        return "" if holder and holder.kind != "Job" else f"{ref.kind} {ref}"

    @property
    def is_trivial(self) -> bool:
        def is_notable(change: Change) -> bool:
            if not (change.old and change.new):
                return True
            least = max(_NOTABLE_SHARE * float(change.old), _NOTABLE[change.resource])
            return abs(float(change.new) - float(change.old)) >= least

        return not (self.advice.gravest.is_danger or any(map(is_notable, self.changes)))


def holder_of(workload: Workload) -> Controller | None:
    """The object whose template a patch has to change."""
    with_templates = [each for each in workload.controllers if each.template]
    if stating := [
        each for each in with_templates if each.kind in ("Deployment", "StatefulSet", "DaemonSet")
    ]:
        return stating[-1]
    return next((each for each in with_templates if ref_of(each) == workload.ref), None)


def _fixed_targets(advice: WorkloadAdvice) -> dict[Resource, str]:
    """Where the target would have to change in an HPA that a controller such as KEDA writes."""
    owners = {each.metadata.name: each.metadata.controller for each in advice.workload.autoscalers}
    return {
        target.resource: f"{owner.kind} {owner.name} ({target.current}% → {target.advised}%)"
        for target in advice.targets
        if target.advised != target.current and (owner := owners[target.autoscaler])
    }


def left_to_owners(advice: Iterable[WorkloadAdvice]) -> Iterator[str]:
    for each in advice:
        for resource, owner in _fixed_targets(each).items():
            yield (
                f"{each.workload.ref} keeps its {resource.label}: no patch can change the HPA's target, "
                f"so change that in {owner} together with the request"
            )


def resizing_of(advice: WorkloadAdvice) -> Resizing | None:
    """A container that admission injects is in no template, and so keeps its size."""
    workload, holder, fixed = advice.workload, holder_of(advice.workload), _fixed_targets(advice)
    template = holder.template.spec if holder and holder.template else workload.spec
    before, stated, sizes = sizes_of(workload.spec), {each.name for each in template.long_running}, {}
    for container in advice.containers:
        proposals = {
            r: each.proposal for r, each in container.resources.items() if each.proposal and r not in fixed
        }
        if proposals and container.name in stated:
            requests, limits = dict(before[container.name].requests), dict(before[container.name].limits)
            for resource, (request, limit) in ((r, each.size) for r, each in proposals.items()):
                requests[resource.value] = spelled(resource, request or 0)
                limits.pop(resource, None)
                limits |= {resource.value: spelled(resource, limit)} if limit else {}
            sizes[container.name] = Requirements(requests, limits)
    if not changes(before, sizes):
        return None
    return Resizing(advice, holder, sizes, advise_targets(workload, with_sizes(workload.spec, sizes))[0])


def worth_patching(advice: Iterable[WorkloadAdvice]) -> list[Resizing]:
    return [each for each in map(resizing_of, advice) if each and not (each.is_trivial or each.edit_in)]


def totals_after(
    resizings: Sequence[Resizing], totals: Mapping[Resource, tuple[float, float]]
) -> dict[Resource, tuple[float, float]]:
    """`totals` of requests, today and as advised, if only these changes are made."""

    def growth(each: Resizing, resource: Resource) -> float:
        specs = each.workload.spec, with_sizes(each.workload.spec, each.sizes)
        old, new = (float(effective_requests(spec).get(resource) or 0) for spec in specs)
        return (new - old) * each.workload.replicas

    return {r: (now, now + sum(growth(each, r) for each in resizings)) for r, (now, _) in totals.items()}


def ground_of(cluster: Cluster) -> Ground:
    ground = Ground(
        hot_nodes={n.metadata.name for n in cluster.nodes if any(t.key == TAINT for t in n.spec.taints)}
    )
    for node in cluster.nodes:
        ground.ledger.set_node(node.metadata.name, node)
    for each in cluster.limit_ranges:
        ground.limit_ranges.setdefault(each.metadata.namespace, {})[each.metadata.name] = each
    for quota in cluster.quotas:
        ground.quotas.setdefault(quota.metadata.namespace, {})[quota.metadata.name] = quota
    # Only quotas need them: a new pod is checked against whole nodes.
    for pod in (pod for pod in cluster.pods if pod.metadata.namespace in ground.quotas):
        ground.ledger.set_pod((pod.metadata.namespace, pod.metadata.name), pod)
    return ground


class Checked(NamedTuple):
    """What becomes of each workload's advice. One that is patched only in part is in several of these."""

    # Exactly the changes that get a patch.
    accepted: dict[Ref, Resizing]
    # Why the rest gets none. The reason is NotPatchable for what is only waiting for a change by hand.
    held: dict[Ref, Finding]
    # What passes the check but no patch can reach. Its sizes include the workload's accepted changes.
    by_hand: dict[Ref, Resizing]
    # Accepted, but with no quota for the one more pod that a rolling update starts first.
    tight: set[Ref]


def checked(advice: Iterable[WorkloadAdvice], cluster: Cluster) -> Checked:
    """Cuts come first, and free quota."""
    ground, result = ground_of(cluster), Checked({}, {}, {}, set())
    booked: dict[str, list[tuple[Charge, int]]] = {}

    def growth(each: Resizing) -> float:
        return sum(new / (old or 1) for old, new in each.advice.reserved.values())

    for resizing in sorted(filter(None, map(resizing_of, advice)), key=growth):
        if resizing.is_trivial:
            continue
        workload, ref = resizing.workload, resizing.workload.ref
        old, new = (
            (charge_of(spec, effective_requests(spec)), workload.replicas)
            for spec in (workload.spec, with_sizes(workload.spec, resizing.sizes))
        )
        earlier = booked.setdefault(ref.namespace, [])
        is_over = partial(_quota_finding, ref.namespace, ground, earlier)
        if obstacle := _obstacle(resizing, ground) or is_over([old], [new]):
            result.held[ref] = obstacle
            continue
        if resizing.edit_in:
            result.held[ref] = Finding(Reason.FIXED_TEMPLATE, f"change it by hand in {resizing.edit_in}")
            result.by_hand[ref] = resizing
            continue
        result.accepted[ref] = resizing
        surges = resizing.holder and resizing.holder.kind == "Deployment"
        if surges and (is_over([], [(new[0], 1)]) or is_over([old], [new, (old[0], 1)])):
            result.tight.add(ref)
        earlier += [new, (old[0], -old[1])] if ref.namespace in ground.quotas else []
    return result


def _quota_finding(
    namespace: str, ground: Ground, booked: _Charges, old: _Charges, new: _Charges
) -> Finding | None:
    found = next(over_quota(namespace, old, new, ground, booked), None)
    # The quota speaks of each pod, and these are all the replicas at once.
    return found and found._replace(message=found.message.replace("each takes", "its pods together add"))


def _obstacle(resizing: Resizing, ground: Ground) -> Finding | None:
    workload = resizing.workload
    peaks = {
        c.name: e.peak for c in resizing.advice.containers if (e := c.resources[Resource.MEMORY].evidence)
    }
    hot = [
        pod.spec.node_name for pod in workload.pods if pod.active and pod.spec.node_name in ground.hot_nodes
    ]
    pod = Pod(
        Metadata(namespace=workload.ref.namespace), replace(workload.spec, node_name=min(hot, default=""))
    )
    # Quotas are checked for all the replicas at once.
    without_quotas = Ground(ground.ledger, ground.limit_ranges, {}, ground.hot_nodes)
    return check(pod, resizing.sizes, How.CREATED, without_quotas, peaks)
