"""The reason code and message for one resource of one container."""

from plimsoll.model.units import Resource
from plimsoll.sizing.advice import Proposal, Reason, Rule
from plimsoll.sizing.rules import NEAR_LIMIT, Case


def judge(case: Case, proposal: Proposal | None) -> tuple[Reason, str]:
    if proposal is None and case.doubt and not _still_being_killed(case):
        return case.doubt
    return _finding(case, proposal)


def _still_being_killed(case: Case) -> bool:
    """False once the limit has been raised past, or freed from, the one that killed."""
    limit = case.current.limit
    if not case.kills:
        return False
    return limit <= case.killing_limit if limit else not all(kill.limit for kill in case.kills)


def _finding(case: Case, proposal: Proposal | None) -> tuple[Reason, str]:
    show, label = case.resource.show, case.resource.label
    request, limit = case.current
    evidence = case.usable
    if _still_being_killed(case) or proposal is None:
        where = (
            f"at a limit of {show(case.killing_limit)}"
            if limit
            else "with no limit, so its node or pod ran out"
        )
        return Reason.OOM_KILLED, f"killed {where}"

    if evidence and limit:
        name, level = ("peak", evidence.peak) if case.resource is Resource.MEMORY else ("p95", evidence.p95)
        if level >= NEAR_LIMIT * limit:
            return Reason.NEAR_LIMIT, f"{name} of {show(level)} {label} is {level / limit:.0%} of the limit"

    if evidence:
        used = f"{evidence.demand_name} of {show(evidence.demand)} {label}"
        if request is None and not case.has_manifest:
            return Reason.UNKNOWN_REQUEST, f"{used}; the file does not give today's request"
        if not request:
            return Reason.NO_REQUEST, f"{used}, and nothing is requested"
        share = f"{used} is {evidence.demand / request:.0%} of the request"
        if proposal.request.value < request:
            return Reason.OVERSIZED, share
        if proposal.request.value > request and evidence.demand > request:
            return Reason.UNDERSIZED, share
        if proposal.request.value > request and proposal.request.rule is not Rule.RATIO:
            return Reason.TIGHT, share
        if proposal.request.value == request and (proposal.limit.value == limit or not case.has_manifest):
            return Reason.RIGHT_SIZED, share

    change = "goes" if proposal.limit.value is None else f"becomes {show(proposal.limit.value)}"
    return Reason.LIMIT_ONLY, f"the {label} limit {change}: {proposal.limit.why}"
