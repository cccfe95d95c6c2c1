"""The safety rules and limit policies. Each rule names a lower bound, and the highest bound wins."""

from dataclasses import dataclass

from plimsoll.model.units import Resource
from plimsoll.model.usage import OomKill
from plimsoll.sizing.advice import Doubt, Evidence, Figure, Proposal, Reason, Rule, Size, Unlimited
from plimsoll.sizing.policy import LimitPolicy, ResourcePolicy
from plimsoll.sizing.recommender.recipes import MINIMUM

MARGIN = 0.15
LEAST_RAISE_AFTER_OOM = 0.25
NOT_WORTH_CHANGING = 0.1
NEAR_LIMIT = 0.9
# Fewer than an hour's worth may be nothing but start-up.
CPU_SAMPLES_TO_GROW = 10
_TOO_LITTLE_KNOWN = "not lowered on this history"


@dataclass(frozen=True)
class Case:
    """Everything that the advice for one resource of one container rests on."""

    resource: Resource
    current: Size
    has_manifest: bool
    evidence: Evidence | None
    doubt: Doubt | None
    kills: tuple[OomKill, ...]
    policy: ResourcePolicy
    # What the strategy asks for, if it has anything to go on.
    wanted: Figure | None = None

    @property
    def killing_limit(self) -> float:
        """The highest limit that killed, or 0. Where a kill's limit is unknown, today's is assumed."""
        assumed = self.current.limit or 0
        return max((assumed if kill.limit is None else kill.limit for kill in self.kills), default=0)

    @property
    def killed_without_limit(self) -> bool:
        """Its node or pod ran out, so nothing shows how much it wanted."""
        return any(kill.limit == 0 or not (kill.limit or self.current.limit) for kill in self.kills)

    @property
    def usable(self) -> Evidence | None:
        """The evidence, if it is good enough to grow on."""
        if self.evidence is None or (self.doubt and self.doubt.reason is Reason.IMPLAUSIBLE_HISTORY):
            return None
        too_few = self.resource is Resource.CPU and self.evidence.samples < CPU_SAMPLES_TO_GROW
        return None if self.doubt and too_few else self.evidence

    @property
    def limit_policy(self) -> LimitPolicy:
        """In doubt a limit is neither set, scaled nor removed."""
        is_blind = self.killed_without_limit and self.policy.limit is not LimitPolicy.NONE
        return LimitPolicy.KEEP if self.doubt or is_blind else self.policy.limit

    @property
    def ratio(self) -> float | None:
        request, limit = self.current
        return limit / request if self.limit_policy is LimitPolicy.RATIO and request and limit else None


def propose(case: Case) -> Proposal | None:
    """None if history is in doubt and nothing has to grow."""
    if case.doubt and case.current.request is None and not case.has_manifest:
        return None  # Any figure might be less than it has.
    request = _request(case)
    if request is None:
        return None
    proposal = Proposal(request, _limit(case, request.value))
    return None if case.doubt and proposal.size == case.current else proposal


def _request(case: Case) -> Figure | None:
    resource, current = case.resource, case.current.request
    floors = []
    if case.doubt and current is not None:
        floors.append(Figure(current, Rule.NEVER_SHRINK, _TOO_LITTLE_KNOWN))
    if case.kills and current:
        reached = min(current, case.killing_limit or current)
        floors.append(Figure(reached, Rule.OOM_KILL, "size that it had when OOM-killed"))
    if case.ratio and (safe := _safe_limits(case)):
        needed = _highest(safe).value / case.ratio
        value = resource.round_up(needed)
        if current and needed <= current < value:
            value = current  # Rounding alone is no reason to raise it.
        floors.append(Figure(value, Rule.RATIO, "size that keeps today's ratio to a safe limit"))

    if not case.usable or (case.doubt and case.doubt.reason is Reason.DECLINED):
        return _highest(floors) if floors else None
    # A limit that demand presses against may be hiding more of it.
    is_pressed = case.current.limit and case.usable.demand >= NEAR_LIMIT * case.current.limit
    rests_on_older_days = not (case.doubt or case.usable.is_enough_lately)
    if is_pressed or rests_on_older_days or not case.wanted:
        floors.append(_demand_with_margin(resource, case.usable))
    if case.wanted:
        floors.append(case.wanted)
    floors.append(_minimum(resource, current))
    request = _highest(floors)
    return request if request is case.wanted else _held(request, current, floors)


def _demand_with_margin(resource: Resource, evidence: Evidence) -> Figure:
    why = f"{evidence.demand_name} of {resource.show(evidence.demand)} plus {MARGIN:.0%}"
    return Figure(resource.round_up(evidence.demand * (1 + MARGIN)), Rule.PERCENTILE, why)


def _limit(case: Case, request: float) -> Figure | Unlimited:
    policy, current = case.limit_policy, case.current.limit
    if policy is LimitPolicy.NONE:
        return Unlimited(Rule.NO_LIMIT, "the policy is to have none")
    floors = [*_safe_limits(case), Figure(request, Rule.REQUEST, "request, which a limit cannot be below")]
    if policy is LimitPolicy.HEADROOM and case.usable:
        floors.insert(0, _peak_with_headroom(case, case.usable))
        return _held(_highest([*floors, _minimum(case.resource, current)]), current, floors)

    rule, why = (Rule.NEVER_SHRINK, _TOO_LITTLE_KNOWN) if case.doubt else (Rule.KEEP, "kept as it is")
    if case.killed_without_limit:
        rule, why = Rule.OOM_KILL, "not lowered after a kill with no limit"
    if not current:
        return Unlimited(rule, "left unset")
    if case.ratio and request != case.current.request:
        scaled = case.resource.round_up(request * case.ratio)
        return _highest([Figure(scaled, Rule.RATIO, f"{case.ratio:.3g} times the request, as now"), *floors])
    return _highest([Figure(current, rule, why), *floors])


def _safe_limits(case: Case) -> list[Figure]:
    """What no memory limit may go below, whatever the policy."""
    if case.resource is not Resource.MEMORY:
        return []
    floors = [_peak_with_headroom(case, case.evidence)] if case.evidence else []
    if killed := case.killing_limit:
        raised_by = max(case.policy.headroom, LEAST_RAISE_AFTER_OOM)
        why = f"OOM-killing limit of {case.resource.show(killed)} plus {raised_by:.0%}"
        floors.append(Figure(case.resource.round_up(killed * (1 + raised_by)), Rule.OOM_KILL, why))
    return floors


def _peak_with_headroom(case: Case, evidence: Evidence) -> Figure:
    why = f"peak of {case.resource.show(evidence.peak)} plus {case.policy.headroom:.0%}"
    return Figure(case.resource.round_up(evidence.peak * (1 + case.policy.headroom)), Rule.PEAK, why)


def _minimum(resource: Resource, current: float | None) -> Figure:
    """Stops advice from going lower, but never raises what already is."""
    least = min(MINIMUM[resource], current or MINIMUM[resource])
    return Figure(least, Rule.MINIMUM, f"minimum of {resource.show(least)}")


def _highest(figures: list[Figure]) -> Figure:
    return max(figures, key=lambda figure: figure.value)


def _held(figure: Figure, current: float | None, floors: list[Figure]) -> Figure:
    """Today's value, if it is safe and lowering it would not be worth a rollout."""
    if not current or current == figure.value or current < _highest(floors).value:
        return figure
    if figure.value < (1 - NOT_WORTH_CHANGING) * current:
        return figure
    return Figure(current, Rule.CLOSE_ENOUGH, f"already close to the {figure.why}")
