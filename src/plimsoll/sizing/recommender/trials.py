"""Learning from the past: every price gets a trial request, which is scored on the usage that follows."""

from dataclasses import replace

import numpy as np

from plimsoll.model.units import DAY, HOUR, Resource
from plimsoll.model.usage import Floats
from plimsoll.sizing.peers import vpa
from plimsoll.sizing.recommender.forecast import histogram, mean_usage, options, periods
from plimsoll.sizing.recommender.levels import AMOUNTS, LEVELS, STEP, Levels, covered_by, covering
from plimsoll.sizing.recommender.recipes import MINIMUM, WEEK, WINDOW, View
from plimsoll.sizing.recommender.state import HOURS, PRICES, Hours, State, digest

_TALLY_HALF_LIFE = WEEK
# With less history than this, a trial would say little about the advice that is given later.
_HISTORY_FOR_A_TRIAL = 2 * DAY


def advance(state: State, now: int) -> State:
    """Close every hour that has ended by `now`."""
    while (due := min(now - state.end, WINDOW) // HOUR) > 0:
        is_due = state.waiting.times < state.end + due * HOUR
        closing = state.waiting if is_due.all() else state.waiting[is_due]
        closed = digest(state.resource, closing, len(state), state.end, due)
        state = through(replace(state, waiting=state.waiting[~is_due]), closed)
    return state


def through(state: State, closed: Hours) -> State:
    """With the hours that follow its end, and their trials."""
    since, due, hours = state.end, closed.counts.shape[1], Hours.join([state.hours, closed], axis=1)
    for hour in range(1, due + 1):
        is_step = (since + hour * HOUR - state.origin) % state.step == 0
        if is_step or hour == due:
            state = replace(state, end=since + hour * HOUR, hours=hours[:, hour : hour + HOURS])
        if is_step:
            state = _with_new_trials(_scored(state))
    return state


def _scored(state: State) -> State:
    """Tally the last step by three measures: how often over, the same by size, and demand above."""
    levels, counts, _ = periods(state.resource, state.hours[:, -(state.step // HOUR) :])
    weights = np.broadcast_to(counts[:, :, None] / levels.shape[2], levels.shape).astype(np.float64)
    amounts = AMOUNTS[state.resource] * np.exp(-STEP / 2)
    often, demand = _above(levels, state.trials, weights, weights * amounts[levels])
    running = state.trials[:, :, :1] > 0
    excess = np.maximum(demand - often * AMOUNTS[state.resource][state.trials], 0)

    size, total = mean_usage(state.hours), weights.sum(axis=(1, 2))
    exceeded = np.stack([often, often * size[:, None, None], excess], axis=-1) * running[..., None]
    exposure = np.stack([total, total * size, (weights * amounts[levels]).sum(axis=(1, 2))], axis=-1)
    was_tried = running.any(axis=(1, 2)) & (total > 0)
    kept = 2 ** (-state.step / _TALLY_HALF_LIFE)
    return replace(
        state,
        exceeded=kept * state.exceeded + exceeded.mean(axis=1),
        exposure=kept * state.exposure + exposure * running.mean(axis=1),
        days=kept * state.days + was_tried * state.step / DAY,
    )


def _above(levels: Levels, trials: Levels, *quantities: Floats) -> list[Floats]:
    """For each trial, each quantity summed over its container's samples that lie above it."""
    count, each = len(levels), levels.shape[1] * levels.shape[2]
    rows = np.arange(count)[:, None]
    flat = levels.reshape(count, each)
    order = flat.argsort(axis=1, kind="stable")
    keys = (flat[rows, order] + rows * LEVELS).ravel()
    wanted = trials.reshape(count, trials.shape[1] * trials.shape[2]) + rows * LEVELS
    covered = np.searchsorted(keys, wanted, side="right") - rows * each
    sums = (np.pad(q.reshape(count, each)[rows, order].cumsum(axis=1), ((0, 0), (1, 0))) for q in quantities)
    return [(below[:, -1:] - below[rows, covered]).reshape(trials.shape) for below in sums]


def _with_new_trials(state: State) -> State:
    # A request is reviewed when its horizon has passed, so it is the oldest trial that may be held.
    previous = state.trials[:, -1]
    new = np.zeros_like(previous)
    is_known = state.hours.counts[:, : HOURS - _HISTORY_FOR_A_TRIAL // HOUR + 1].any(axis=1)
    if is_known.any():
        least = covering(state.resource, np.full(len(state), MINIMUM[state.resource]))
        for group in options(state, least):
            new[group.rows, :-1] = group.choose(PRICES, previous[group.rows, :-1])
        # VPA's updater leaves a pod alone for hours, so its rule is tried once a day at every horizon.
        is_new_day = (state.end - state.origin) % DAY == 0
        new[:, -1] = _vpa_rule(state) if is_new_day else previous[:, -1]
        new[~is_known | (new[:, -1] == 0)] = 0
    return replace(state, trials=np.concatenate([new[:, None], state.trials[:, :-1]], axis=1))


def _vpa_rule(state: State) -> Levels:
    resource: Resource = state.resource
    below = histogram(resource, state.hours, (View(1, vpa.HALF_LIFE),)).cumsum(axis=1)
    percentile = AMOUNTS[resource][(below >= vpa.TARGET_PERCENTILE).argmax(axis=1)] * np.exp(-STEP / 2)
    return covered_by(resource, vpa.target_for(resource, percentile) * np.exp(STEP / 2))
