"""The recommender's work on many records at once, which is how it is fast."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from plimsoll.model.units import DAY, HOUR, Resource
from plimsoll.model.usage import TIME_TYPE, History, Series
from plimsoll.model.workloads import Workload
from plimsoll.sizing.advice import Size
from plimsoll.sizing.evidence import weigh
from plimsoll.sizing.recommender.calibration import Calibration, calibrate
from plimsoll.sizing.recommender.decision import decide
from plimsoll.sizing.recommender.levels import AMOUNTS
from plimsoll.sizing.recommender.state import HOURS, Hours, State, digest
from plimsoll.sizing.recommender.trials import advance
from plimsoll.sizing.samples import Samples
from plimsoll.sizing.tracking.record import Blanks, Estimate, Record, Track

# The open hour, and the two before it.
_LATELY = 3


def close_hours(records: Sequence[Record], until: int) -> None:
    """`until` is on the hour."""
    behind = [record for record in records if record.end < until]
    for tracks in _alike(track for record in behind for track in record.tracks.values()):
        state = advance(stacked(tracks), until)
        waiting = state.waiting
        cuts = waiting.rows.searchsorted(np.arange(len(tracks) + 1)).tolist()
        for row, (track, (first, last)) in enumerate(zip(tracks, pairwise(cuts), strict=True)):
            track.state = row_of(state, row, track.state.waiting)
            track.times = array("I", waiting.times[first:last].tobytes())
            track.values = array("d", waiting.values[first:last].astype(np.float64).tobytes())
    for record in behind:
        record.end = until
        record.forget_the_old()


def calibrations(records: Iterable[Record], blanks: Blanks) -> dict[Resource, Calibration]:
    """One price for the whole fleet."""
    states = {resource: [blank] for resource, blank in blanks.items()}
    for record in records:
        for track in record.tracks.values():
            states[track.state.resource].append(track.state)
    return {resource: calibrate(with_tallies(blanks[resource], each)) for resource, each in states.items()}


def estimate(
    records: Sequence[tuple[Record, Workload]], prices: Mapping[Resource, Calibration], now: int
) -> None:
    """For each track whose estimate is missing or out of date, from its closed hours and its tail."""
    due = {
        track: workload
        for record, workload in records
        for track in record.tracks.values()
        if track.estimate is None or track.decided_for != record.end
    }
    for tracks in _alike(due):
        closed, resource = stacked(tracks), tracks[0].state.resource
        state = with_open_hours(closed, now)
        held = np.array([track.wanted for track in tracks])
        requests = decide(state, held, prices[resource]).requests.tolist()
        tops = AMOUNTS[resource][state.hours.levels[:, :, -1]]
        ends = (state.end - HOUR * np.arange(HOURS)[::-1]).astype(TIME_TYPE)
        for track, request, counts, top in zip(tracks, requests, state.hours.counts, tops, strict=True):
            if track.decided_for != closed.end:
                track.wanted, track.decided_for = request, closed.end
            seen = counts > 0
            hourly = {"": Series(ends[seen], top[seen])} if seen.any() else {}
            evidence, doubt = weigh(resource, hourly, Size(None, None), due[track], History(0, now))
            if evidence:
                track.estimate = Estimate(
                    track.wanted,
                    evidence.demand,
                    evidence.peak,
                    float(top[-DAY // HOUR :].max()),
                    int(counts.sum()),
                    doubt,
                    holds=track.is_restored or not seen[-_LATELY:].any(),
                )
            track.is_restored = False


def _alike(tracks: Iterable[Track]) -> Iterator[list[Track]]:
    groups = defaultdict(list)
    for track in tracks:
        groups[track.state.resource, track.state.end].append(track)
    yield from groups.values()


def stacked(tracks: Sequence[Track]) -> State:
    tail = Samples(
        np.arange(len(tracks), dtype=np.int32).repeat([len(track.times) for track in tracks]),
        np.frombuffer(b"".join(track.times for track in tracks), np.uint32),
        np.frombuffer(b"".join(track.values for track in tracks), np.float64),
    )
    return replace(joined([track.state for track in tracks]), waiting=tail)


def joined(states: Sequence[State]) -> State:
    """Of states that have the same end, and nothing waiting."""
    return replace(
        with_tallies(states[0], states),
        hours=Hours.join([state.hours for state in states], axis=0),
        trials=np.concatenate([state.trials for state in states]),
    )


def with_tallies(like: State, states: Sequence[State]) -> State:
    return replace(
        like,
        exceeded=np.concatenate([state.exceeded for state in states]),
        exposure=np.concatenate([state.exposure for state in states]),
        days=np.concatenate([state.days for state in states]),
    )


def row_of(state: State, row: int, waiting: Samples) -> State:
    # A list makes copies, where a view would keep the whole batch alive.
    rows = [row]
    return replace(
        state,
        hours=state.hours[rows],
        waiting=waiting,
        trials=state.trials[rows],
        exceeded=state.exceeded[rows],
        exposure=state.exposure[rows],
        days=state.days[rows],
    )


def with_open_hours(state: State, now: int) -> State:
    """As if the hour under way had ended, but without trials, so that a new workload need not wait."""
    count = min(max(now - state.end, 0) // HOUR + 1, HOURS)
    end = state.end + count * HOUR
    opened = digest(state.resource, state.waiting[state.waiting.times < end], len(state), state.end, count)
    return replace(state, end=end, hours=Hours.join([state.hours[:, count:], opened], axis=1))
