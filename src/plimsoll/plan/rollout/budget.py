"""How much may change in the whole cluster, and when everything stops."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from plimsoll.model.slim import Slim
from plimsoll.model.units import DAY, HOUR, MINUTE

_LEAST_ROLLBACKS, _SHARE_ROLLED_BACK = 3, 0.2
_LEAST_FALLS, _SHARE_FALLING, _TOGETHER = 10, 0.25, 15 * MINUTE
_SECONDS_CROWDED = 7 * DAY

# By the Unix time at which a minute began.
Tally = dict[int, int]


class Allowance(NamedTuple):
    """Pod changes in an hour."""

    least: int
    share: float  # of all pods, if that is more

    def of(self, pods: int) -> int:
        return max(self.least, int(self.share * pods))


class Spending(Slim, frozen=True):
    changes: Tally = {}
    hourly_changes: Tally = {}
    rollouts: Tally = {}
    rollbacks: Tally = {}
    falls: Tally = {}
    # Nodes on which hourly CPU could not grow, and when.
    crowded: dict[str, float] = {}

    def is_crowded(self, node: str, now: float) -> bool:
        return node in self.crowded and now < self.crowded[node] + _SECONDS_CROWDED

    def plus(self, now: float, crowded: Mapping[str, float] | None = None, **counts: int) -> "Spending":
        """Without what no longer counts."""
        minute, tallies = int(now) // MINUTE * MINUTE, {}
        for name in "changes", "hourly_changes", "rollouts", "rollbacks", "falls":
            tally = tallies[name] = {at: n for at, n in getattr(self, name).items() if _counts(at, now, HOUR)}
            if counts.get(name):
                tally[minute] = tally.get(minute, 0) + counts[name]
        nodes = {node: at for node, at in self.crowded.items() if self.is_crowded(node, now)}
        return Spending(**tallies, crowded=nodes | dict(crowded or {}))


def _counts(minute: int, now: float, seconds: int) -> bool:
    return now < minute + MINUTE + seconds


def recent(tally: Tally, now: float, seconds: int = HOUR) -> int:
    return sum(count for minute, count in tally.items() if _counts(minute, now, seconds))


def tripped(spending: Spending, workloads: int, now: float) -> tuple[Spending, str | None]:
    """Why the breaker halts, if it does. Its counts start again, so that resuming does not halt at once."""
    rollbacks, falls = recent(spending.rollbacks, now), recent(spending.falls, now, _TOGETHER)
    why = None
    if rollbacks >= max(_LEAST_ROLLBACKS, _SHARE_ROLLED_BACK * recent(spending.rollouts, now)):
        why = f"{rollbacks} rollouts were rolled back within an hour"
    elif falls >= max(_LEAST_FALLS, _SHARE_FALLING * workloads):
        why = f"{falls} of {workloads} recommendations fell steeply within {_TOGETHER // MINUTE} minutes"
    return replace(spending, rollbacks={}, falls={}) if why else spending, why
