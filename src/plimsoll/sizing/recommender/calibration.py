"""The price of risk at which a fleet's own past would have met the stated risk."""

from dataclasses import dataclass

import numpy as np

from plimsoll.model.units import Resource
from plimsoll.model.usage import Floats
from plimsoll.sizing.recommender.state import MEASURES, PRICES, State

_OFTEN, _BY_SIZE, _DEMAND = range(MEASURES)
# Each measure aims this far inside its target, because the future is never quite the past.
_AIM = 0.95
# Against the stated risk, the prior weighs as much as this many container-days of trials.
_PRIOR_DAYS = 20
# It gives way sooner to a past that was worse than it expects.
_PRIOR_DAYS_WHEN_WORSE = 5
# Where VPA risks nothing, do not chase it below these shares of the stated risk. One for each measure.
_LEAST_SHARES = np.array([0.2, 0.2, 0.02])
# Some exceedances no price would have prevented, and they must not drive it up without end.
_MOST_TIMES_PRIOR = 20


@dataclass(frozen=True)
class Calibration:
    price: float
    container_days: float
    # What trials at this price met with, or None if there have been none.
    past_risk: float | None


def calibrate(state: State) -> Calibration:
    prior = state.recipe.prior / state.risk.share
    exposure = state.exposure.sum(axis=0)
    if not exposure.all():
        return Calibration(prior, 0, None)
    rates = state.exceeded.sum(axis=0) / exposure
    ours = rates[:-1]

    # A measure that a few large containers dominate rests on only their days.
    days = exposure**2 / (state.exposure**2 / np.maximum(state.days, 1e-9)[:, None]).sum(axis=0)

    def strain(measure: int, target: float, prior_days: float) -> Floats:
        """For each price, risk ÷ target. The prior adds days on which that was 1 at its own price."""
        seen = days[measure] * ours[:, measure] / (_AIM * target)
        return np.asarray((seen + prior_days * prior / PRICES) / (days[measure] + prior_days))

    share, times_vpa = state.risk.share, state.risk.times_vpa
    strains = [strain(_OFTEN, share, weight) for weight in (_PRIOR_DAYS, _PRIOR_DAYS_WHEN_WORSE)]
    if times_vpa is None:
        strains.append(strain(_BY_SIZE, share, _PRIOR_DAYS))
    else:
        # A ratio of two noisy risks needs more days before it is believed.
        targets = np.maximum(times_vpa * rates[-1], share * _LEAST_SHARES)
        strains += [strain(m, min(targets[m], share), state.recipe.prior_days) for m in (_OFTEN, _BY_SIZE)]
        if state.resource is Resource.CPU:
            strains.append(strain(_DEMAND, targets[_DEMAND], state.recipe.prior_days))
    # The worst measure decides, and no price counts as safer than one above it.
    worst = np.maximum.accumulate(np.max(strains, axis=0)[::-1])
    price = min(np.exp(np.interp(0, np.log(worst), np.log(PRICES[::-1]))), _MOST_TIMES_PRIOR * prior)
    past_risk = np.interp(np.log(price), np.log(PRICES), ours[:, _OFTEN])
    return Calibration(float(price), float(state.days.sum()), float(past_risk))
