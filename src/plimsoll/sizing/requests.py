"""The requests that a strategy asks for today, before any safety rule."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plimsoll.model.units import HOUR, Resource
from plimsoll.sizing.advice import Doubt, Figure, Reason, Rule
from plimsoll.sizing.members import Member
from plimsoll.sizing.peers import krr
from plimsoll.sizing.recommender.calibration import Calibration
from plimsoll.sizing.recommender.recipes import MINIMUM
from plimsoll.sizing.risk import Sizing, Strategy, show_risk
from plimsoll.sizing.rules import Case
from plimsoll.sizing.strategies import walk_krr, walk_plimsoll, walk_vpa


def with_wanted_requests(
    known: Sequence[tuple[Member, Case]], resource: Resource, sizing: Sizing, end: int
) -> tuple[list[Case], Calibration | None]:
    cases = [case for _, case in known]
    # History in the wrong unit must not set the price for everyone else.
    chosen = [index for index, case in enumerate(cases) if case.usable]
    if not chosen:
        return cases, None
    members = [known[index][0] for index in chosen]
    # On the hour, so that two scans in a row agree.
    now = [(end // HOUR + 1) * HOUR]

    if sizing.strategy is Strategy.PLIMSOLL:
        held = np.array([member.sizes[resource].request for member in members], np.float64)
        (decision,) = walk_plimsoll(members, resource, now, sizing, held)
        for index, request, chance in zip(chosen, decision.requests, decision.chances, strict=True):
            if not np.isnan(request):
                cases[index] = replace(cases[index], wanted=_ours(cases[index], request, chance, sizing))
        return cases, decision.calibration

    is_vpa = sizing.strategy is Strategy.VPA
    (requests,) = (walk_vpa if is_vpa else walk_krr)(members, resource, now)
    for index, member, request in zip(chosen, members, requests.tolist(), strict=True):
        if np.isnan(request):
            cases[index] = replace(cases[index], doubt=_why_krr_declines(member, resource))
        else:
            why = f"request from {sizing.strategy.label}"
            figure = Figure(resource.round_up(request), Rule.VPA if is_vpa else Rule.KRR, why)
            cases[index] = replace(cases[index], wanted=figure)
    return cases, None


def _ours(case: Case, request: float, chance: float, sizing: Sizing) -> Figure:
    resource = case.resource
    forecast = f"forecast to be exceeded {show_risk(resource, chance)}"
    if request == case.current.request:
        return Figure(case.current.request, Rule.CLOSE_ENOUGH, f"not worth changing, and {forecast}")
    if request == MINIMUM[resource]:
        return Figure(MINIMUM[resource], Rule.MINIMUM, f"minimum of {resource.show(request)}")
    why = f"sized for {sizing.horizon.of(resource).label}, and {forecast}"
    return Figure(resource.round_up(request), Rule.RISK, why)


def _why_krr_declines(member: Member, resource: Resource) -> Doubt:
    is_scaled = krr.is_left_to_hpa(member.workload, resource)
    cause = f"an HPA scales on {resource.label}" if is_scaled else "there are under 100 points in 14 days"
    return Doubt(Reason.DECLINED, f"KRR gives no figure when {cause}")
