"""The recommender's constants, for each resource and horizon. docs/method.md says how they were chosen."""

from dataclasses import dataclass
from typing import NamedTuple

from plimsoll.model.units import DAY, HOUR, MIB, Resource
from plimsoll.sizing.risk import Horizon

WEEK = 7 * DAY
WINDOW = 14 * DAY
MINIMUM = {Resource.CPU: 0.01, Resource.MEMORY: 32 * MIB}


class View(NamedTuple):
    """One way to weigh the past. With a `season`, only the times that far before the coming period count."""

    share: float
    half_life: float
    season: int | None = None


@dataclass(frozen=True)
class Recipe:
    views: tuple[View, ...]
    # The scale, in log space, of the blur that stands for what the past has not shown.
    blur: float
    # The cost of demand above the request, beside that of exceeding it at all.
    excess_cost: float
    # The share of a request that a change has to gain.
    worth_changing: float
    # No container is forecast more than this many times the stated risk, whatever covering it costs.
    most_times_risk: float
    # Divided by the stated risk, the price that a fleet starts from.
    prior: float
    # How many container-days of trials the prior weighs against a comparison with VPA.
    prior_days: float
    # Whether every container must keep the stated risk over the whole window, with all days weighed alike.
    covers_recurring: bool = False


RECIPES = {
    (Resource.CPU, Horizon.HOUR): Recipe(
        (View(0.85, 0.3 * HOUR), View(0.15, 5 * DAY, DAY)),
        blur=0.012,
        excess_cost=1,
        worth_changing=0.07,
        most_times_risk=5,
        prior=0.18,
        prior_days=50,
    ),
    (Resource.CPU, Horizon.DAY): Recipe(
        (View(0.65, 4 * HOUR), View(0.2, 14 * DAY), View(0.15, 14 * DAY, WEEK)),
        blur=0.005,
        excess_cost=1,
        worth_changing=0.07,
        most_times_risk=4,
        prior=0.25,
        prior_days=400,
    ),
    (Resource.CPU, Horizon.WEEK): Recipe(
        (View(0.4, DAY), View(0.6, 14 * DAY)),
        blur=0.008,
        excess_cost=1,
        worth_changing=0.1,
        most_times_risk=2,
        prior=0.5,
        prior_days=400,
    ),
    (Resource.MEMORY, Horizon.DAY): Recipe(
        (View(0.45, DAY), View(0.45, 4 * DAY), View(0.1, 4 * DAY, WEEK)),
        blur=0.015,
        excess_cost=0,
        worth_changing=0.1,
        most_times_risk=3,
        prior=2.5,
        prior_days=400,
    ),
    (Resource.MEMORY, Horizon.WEEK): Recipe(
        (View(0.3, DAY), View(0.7, 14 * DAY)),
        blur=0.015,
        excess_cost=0,
        worth_changing=0.1,
        most_times_risk=2,
        prior=4,
        prior_days=400,
        covers_recurring=True,
    ),
}

# Below this size safety costs little, so its price is raised by (this size ÷ the container's) ** power.
SMALL = {Resource.CPU: (0.5, 0.25), Resource.MEMORY: (512 * MIB, 0.4)}
