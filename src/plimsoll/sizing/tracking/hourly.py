"""The hourly recommender, on the hours that the daily one has kept. A restart redoes its trials."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from plimsoll.model.units import HOUR, Resource
from plimsoll.sizing.recommender.calibration import calibrate
from plimsoll.sizing.recommender.decision import decide
from plimsoll.sizing.recommender.recipes import WINDOW
from plimsoll.sizing.recommender.state import HOURS, State, start
from plimsoll.sizing.recommender.trials import through
from plimsoll.sizing.risk import Horizon, Risk
from plimsoll.sizing.tracking.batches import joined, row_of, with_open_hours, with_tallies

Key = TypeVar("Key", bound=Hashable)


class Hourly(NamedTuple, Generic[Key]):
    states: Mapping[Key, State]
    requests: Mapping[Key, float]  # in cores


def for_the_hour(before: Hourly[Key], daily: Mapping[Key, State], risk: Risk, now: int) -> Hourly[Key]:
    """`daily` are of one container each, with the samples since its closed hours as `waiting`."""
    groups = defaultdict(list)
    states: dict[Key, State] = {}
    for key, each in daily.items():
        known = before.states.get(key)
        since = known.end if known and each.end - WINDOW < known.end <= each.end else None
        groups[each.end, since].append(key)
    for (end, since), keys in groups.items():
        blank = start(Resource.CPU, Horizon.HOUR, risk, len(keys), end - WINDOW)
        state = blank if since is None else joined([before.states[key] for key in keys])
        if due := (end - state.end) // HOUR:
            state = through(state, joined([daily[key] for key in keys]).hours[:, HOURS - due :])
        states |= {key: row_of(state, row, blank.waiting) for row, key in enumerate(keys)}
    if not states:
        return Hourly({}, {})

    price = calibrate(with_tallies(next(iter(states.values())), list(states.values())))
    requests: dict[Key, float] = {}
    for key, state in states.items():
        # As in the backtest, it decides on the hour, from everything before.
        if (hour := now // HOUR * HOUR) > state.end:
            state = with_open_hours(replace(state, waiting=daily[key].waiting), hour - 1)
        (request,) = decide(state, np.array([before.requests.get(key, np.nan)]), price).requests.tolist()
        if request > 0:
            requests[key] = request
    return Hourly(states, requests)
