"""Keeping an HPA's scaling point where it is. Its target is a share of requests, so it moves with them."""

from dataclasses import replace

from plimsoll.model.objects import PodSpec
from plimsoll.model.pods import effective_requests, pod_level_requests
from plimsoll.model.units import Resource
from plimsoll.model.workloads import Workload
from plimsoll.sizing.advice import Figure, Note, NoteCode, Proposal, Rule, TargetAdvice
from plimsoll.sizing.rules import Case


def advise_targets(workload: Workload, advised: PodSpec) -> tuple[list[TargetAdvice], list[Note]]:
    targets, notes = [], []
    for autoscaler in workload.autoscalers:
        name = autoscaler.metadata.name
        for metric in autoscaler.resource_metrics:
            percent = metric.target.average_utilization
            if percent is None or metric.name not in tuple(Resource):
                continue
            resource = Resource(metric.name)
            before, after = (
                _requested(spec, resource, metric.container) for spec in (workload.spec, advised)
            )
            if not before or not after:
                starts = f"; with this advice it starts scaling at {percent}%" if after else ""
                message = f"HPA {name} cannot work while a container has no {resource.label} request{starts}"
                notes.append(Note(NoteCode.HPA_INACTIVE, message))
                continue
            target = TargetAdvice(
                name, resource, metric.container, percent, max(1, round(percent * before / after))
            )
            targets.append(target)
            if target.advised != percent:
                point = (
                    f"{resource.show(before * percent / 100)} a {'container' if metric.container else 'pod'}"
                )
                change = f"{resource.label} target {percent}% → {target.advised}%"
                message = f"HPA {name} needs {change} to keep scaling at {point}"
                if target.advised > 100:
                    message += "; that is more than it will request, so a full node may not supply it"
                notes.append(Note(NoteCode.HPA_TARGET, message))
    return targets, notes


def _requested(spec: PodSpec, resource: Resource, container: str | None) -> float | None:
    """What the HPA controller divides usage by, or None if it would give up."""
    if container is None and pod_level_requests(spec):
        amounts = [effective_requests(spec).get(resource)]
    else:
        counted = [each for each in spec.long_running if container in (None, each.name)]
        amounts = [each.resources.defaulted_requests.get(resource) for each in counted]
    known = [resource.amount(amount) for amount in amounts if amount is not None]
    return sum(known) if len(known) == len(amounts) else None


def leave_room_to_scale(case: Case, proposal: Proposal | None, percent: int) -> Proposal | None:
    """A limit lowered beneath the scaling point would kill or throttle a pod before its HPA acted."""
    if proposal is None or proposal.limit.value is None:
        return proposal
    point = proposal.request.value * percent / 100
    needed = case.resource.round_up(point * (1 + case.policy.headroom))
    needed = min(needed, case.current.limit or needed)
    if proposal.limit.value >= needed:
        return proposal
    why = f"room for its HPA, which scales at {case.resource.show(point)}"
    return replace(proposal, limit=Figure(needed, Rule.SCALING_POINT, why))
