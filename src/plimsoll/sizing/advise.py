"""Advice for whole workloads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from plimsoll.model.objects import Node, Quantities
from plimsoll.model.owners import Ref
from plimsoll.model.units import Resource
from plimsoll.model.usage import History
from plimsoll.model.workloads import Workload
from plimsoll.sizing.advice import ContainerAdvice, Proposal, ResourceAdvice, WorkloadAdvice
from plimsoll.sizing.autoscaling import advise_targets, leave_room_to_scale
from plimsoll.sizing.evidence import weigh
from plimsoll.sizing.members import Member, members_of
from plimsoll.sizing.policy import ResourcePolicy
from plimsoll.sizing.recommender.calibration import Calibration
from plimsoll.sizing.requests import with_wanted_requests
from plimsoll.sizing.risk import Sizing
from plimsoll.sizing.rules import Case, propose
from plimsoll.sizing.verdict import judge
from plimsoll.sizing.workload_advice import advised_spec, distinct_node_sizes, workload_advice

Policies = Mapping[Resource, ResourcePolicy]
_Cases = dict[tuple[str, Resource], Case]
_Proposals = Mapping[tuple[str, Resource], Proposal | None]


@dataclass(frozen=True)
class Advice:
    workloads: list[WorkloadAdvice]
    calibrations: dict[Resource, Calibration]  # empty for a peer


def advise(
    workloads: Sequence[Workload], history: History, nodes: Sequence[Node], policies: Policies, sizing: Sizing
) -> Advice:
    members = members_of(workloads, history)
    cases: dict[Ref, _Cases] = defaultdict(dict)
    calibrations: dict[Resource, Calibration] = {}
    for resource in Resource:
        known = [(member, _case(member, resource, history, policies[resource])) for member in members]
        sized, calibration = with_wanted_requests(known, resource, sizing, history.end)
        if calibration:
            calibrations[resource] = calibration
        for member, case in zip(members, sized, strict=True):
            cases[member.workload.ref][member.name, resource] = case
    node_sizes = distinct_node_sizes(nodes)
    return Advice([_advise_workload(each, cases[each.ref], node_sizes) for each in workloads], calibrations)


def _advise_workload(workload: Workload, cases: _Cases, node_sizes: Sequence[Quantities]) -> WorkloadAdvice:
    proposals = {key: propose(case) for key, case in cases.items()}
    targets, _ = advise_targets(workload, advised_spec(workload, _containers(workload, cases, proposals)))
    for target in targets:
        for (name, resource), case in cases.items():
            if resource is target.resource and target.container in (None, name):
                proposals[name, resource] = leave_room_to_scale(
                    case, proposals[name, resource], target.advised
                )
    return workload_advice(workload, _containers(workload, cases, proposals), node_sizes, ())


def _containers(workload: Workload, cases: _Cases, proposals: _Proposals) -> tuple[ContainerAdvice, ...]:
    return tuple(
        ContainerAdvice(
            container.name,
            container in workload.spec.sidecars,
            {r: _resource_advice(cases[container.name, r], proposals[container.name, r]) for r in Resource},
            cases[container.name, Resource.MEMORY].kills,
        )
        for container in workload.spec.long_running
    )


def _case(member: Member, resource: Resource, history: History, policy: ResourcePolicy) -> Case:
    current, workload = member.sizes[resource], member.workload
    evidence, doubt = weigh(resource, member.past.usage[resource], current, workload, history)
    return Case(resource, current, workload.has_manifest, evidence, doubt, member.kills(resource), policy)


def _resource_advice(case: Case, proposal: Proposal | None) -> ResourceAdvice:
    return ResourceAdvice(
        case.resource, case.current, case.evidence, case.doubt, proposal, *judge(case, proposal)
    )
