"""Choosing just enough pods to evict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from plimsoll.guard.counting import Verdict
from plimsoll.guard.residents import Resident
from plimsoll.guard.state import Eviction, Leaving, State
from plimsoll.guard.victims import SLACK, Round, resource_of
from plimsoll.model.units import MINUTE, Resource

SECONDS_AFTER_REFUSAL = 30
# With no grace, a pod leaves the API before its processes have ended.
_SECONDS_TO_DIE = 10
# One that outlasts its grace period by this much is stuck, and promises nothing.
_MOST_OVERDUE = 2 * MINUTE


def evicted(state: State, eviction: Eviction, now: float) -> State:
    return replace(state, leaving={**state.leaving, eviction.pod.uid: Leaving(eviction.usage, now)})


def refused(state: State, eviction: Eviction, now: float) -> State:
    return replace(state, refused={**state.refused, eviction.pod.uid: now})


def leaving_now(before: Mapping[str, Leaving], this: Round) -> tuple[dict[str, Leaving], dict[str, Leaving]]:
    """Those that count in this round, and those to remember. One that has just gone is still in the rates."""
    kept = {
        uid: each
        for uid, each in before.items()
        if each.evicted_at is not None and this.now < each.evicted_at + _SECONDS_TO_DIE
    }
    for pod in this.scene.residents:
        if pod.ends is not None and this.now < pod.ends + _MOST_OVERDUE and (usage := this.usage(pod)):
            kept[pod.uid] = Leaving(usage, kept[pod.uid].evicted_at if pod.uid in kept else None)
    return {**before, **kept}, kept


def freed(leaving: Mapping[str, Leaving], resource: Resource) -> float:
    return sum(each.usage.get(resource, 0) for each in leaving.values())


def choose(
    firing: Sequence[Verdict], leaving: Mapping[str, Leaving], spared: Mapping[str, float], this: Round
) -> tuple[list[Eviction], dict[str, Leaving]]:
    """And who is leaving once they are evicted. A pod that was not measured is never chosen."""
    verdicts, leaving = this.by_urgency(each for each in firing if each.rule.evicts), dict(leaving)
    room = this.limits.most_evictions - sum(each.evicted_at == this.now for each in leaving.values())
    chosen: list[Eviction] = []
    for verdict in verdicts:
        resource, candidates = resource_of(verdict.rule), this.scene.candidates[verdict.rule]
        gap = this.gap(verdict, resource)
        for pod in this.in_order(candidates, resource):
            if gap is None:
                # Nobody knows how much a pod relieves this metric, so one goes at a time.
                is_enough = any(this.scene.by_uid.get(uid) in (None, *candidates) for uid in leaving)
            else:
                is_enough = freed(leaving, resource) >= gap - SLACK
            if is_enough or len(chosen) >= room:
                break
            usage = this.usage(pod)
            if usage.get(resource) and pod.ends is None and pod.uid not in leaving and pod.uid not in spared:
                chosen.append(
                    Eviction(pod, _grace(pod, verdicts, this), usage, verdict.rule.key, verdict.numbers)
                )
                leaving[pod.uid] = Leaving(usage, this.now)
    return chosen, leaving


def _grace(pod: Resident, verdicts: Sequence[Verdict], this: Round) -> int | None:
    specs = (each.rule.action.eviction for each in verdicts if pod in this.scene.candidates[each.rule])
    stated = (spec.termination_grace_period_seconds for spec in specs if spec)
    return min((each for each in stated if each is not None), default=None)
