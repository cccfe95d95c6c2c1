"""What a container's history shows, and whether it is enough to shrink on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plimsoll.model.units import DAY, HOUR, KIB, MIB, Resource, counted, show_duration
from plimsoll.model.usage import History, Series
from plimsoll.model.workloads import Workload
from plimsoll.sizing.advice import Doubt, Evidence, Reason, Size
from plimsoll.sizing.recommender.recipes import WINDOW
from plimsoll.sizing.samples import quantile

ENOUGH_HISTORY = 7 * DAY
# Scrapes get lost, and a week of history should not fail for a few hours of them.
_ENOUGH_COVERAGE = 0.9
_ENOUGH_DAYS_WITH_RUNS = 3
_STALE_AFTER = DAY
# Even a sleeping shell uses more. Less than this is a file in the wrong unit, or a broken exporter.
_LEAST_MEMORY = 64 * KIB
_MOST_CORES = 1024
# Believed, unless wildly out of proportion to what the container is given.
_LITTLE_MEMORY = 16 * MIB
_MANY_CORES = 32


def weigh(
    resource: Resource, pods: Mapping[str, Series], current: Size, workload: Workload, history: History
) -> tuple[Evidence | None, Doubt | None]:
    if not pods:
        return None, Doubt(Reason.NO_HISTORY, f"no {resource.label} samples")
    every_time = np.concatenate([series.times for series in pods.values()]).astype(np.int64)
    times = _distinct(every_time)
    values = np.concatenate([series.values for series in pods.values()])
    peak_pod = max(sorted(pods), key=lambda pod: pods[pod].values.max())
    starts = _run_starts(pods) if workload.runs_to_completion else None
    span = _span(times)
    p95 = _tidy(resource, quantile(values, 0.95))
    demand, demand_name = p95, "p95"
    # Memory cannot be throttled, so a peak that comes every night matters however short it is.
    if resource is Resource.MEMORY and (daily := _usual_daily_peak(every_time, values)) > p95:
        demand, demand_name = _tidy(resource, daily), "usual daily peak"
    evidence = Evidence(
        samples=len(values),
        pods=len(pods),
        first=int(times[0]),
        last=int(times[-1]),
        covered_seconds=min(len(_distinct(times // HOUR)) * HOUR, span),
        runs=None if starts is None else len(starts),
        is_enough_lately=_is_enough_lately(times, starts, history.end),
        p95=p95,
        demand=demand,
        demand_name=demand_name,
        peak=_tidy(resource, float(values.max())),
        peak_time=int(pods[peak_pod].times[pods[peak_pod].values.argmax()]),
        peak_pod=peak_pod,
    )

    if wrong := _implausibility(resource, evidence, current):
        return evidence, Doubt(Reason.IMPLAUSIBLE_HISTORY, f"{wrong}; is the unit right?")
    if not history.complete:
        return evidence, Doubt(Reason.PARTIAL_HISTORY, "the server left out part of the history")
    if thin := _thinness(evidence, span, starts):
        return evidence, Doubt(Reason.THIN_HISTORY, thin)
    # A job's pauses may be long, but not longer than all that is known of it.
    longest_silence = _STALE_AFTER if starts is None else max(span, _STALE_AFTER)
    should_be_reporting = workload.replicas > 0 or starts is not None
    if should_be_reporting and (age := history.end - evidence.last) > longest_silence:
        return evidence, Doubt(Reason.STALE_HISTORY, f"the last sample is {show_duration(age)} old")
    return evidence, None


def _implausibility(resource: Resource, evidence: Evidence, current: Size) -> str | None:
    """Kibibytes read as bytes, and millicores or a counter read as cores, look like this."""
    given = max(current.request or 0, current.limit or 0)
    if resource is Resource.CPU:
        is_wrong = evidence.p95 > _MOST_CORES or (given and evidence.p95 > max(100 * given, _MANY_CORES))
        return f"a p95 of {evidence.p95:,.0f} cores is too much for this container" if is_wrong else None
    is_wrong = evidence.peak < max(_LEAST_MEMORY, min(given / 1000, _LITTLE_MEMORY))
    return f"a peak of {evidence.peak:,.0f} bytes is too little for this container" if is_wrong else None


def _is_enough_lately(times: NDArray[np.int64], run_starts: NDArray[np.int64] | None, end: int) -> bool:
    lately = times if run_starts is None else run_starts
    lately = lately[lately > end - WINDOW]
    if run_starts is not None:
        return len(set((lately // DAY).tolist())) >= _ENOUGH_DAYS_WITH_RUNS
    hours = np.count_nonzero(np.diff(lately // HOUR)) + 1
    return bool(hours * HOUR >= _ENOUGH_COVERAGE * ENOUGH_HISTORY)


def _tidy(resource: Resource, amount: float) -> float:
    """Without the noise of single precision, and in whole bytes."""
    return float(f"{amount:.7g}") if resource is Resource.CPU else int(np.ceil(amount))


def _distinct(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Several times faster than `np.unique` on runs that are already in order."""
    ordered = np.sort(numbers, kind="stable")
    return ordered.compress(np.concatenate([[True], ordered[1:] != ordered[:-1]]))


def _usual_daily_peak(times: NDArray[np.int64], values: NDArray[np.floating[Any]]) -> float:
    """The peak that nine days in ten stay under."""
    days = (times.max() - times) // DAY
    peaks = np.full(days.max() + 1, -1.0)
    np.maximum.at(peaks, days, values)
    return quantile(peaks[peaks >= 0], 0.9)


def _span(times: NDArray[np.int64]) -> int:
    """First to last, plus the one interval that the last stands for."""
    return int(times[-1] - times[0] + quantile(np.diff(times), 0.5)) if len(times) > 1 else 0


def _run_starts(pods: Mapping[str, Series]) -> NDArray[np.int64]:
    """A run starts with a pod, or after a break for a source that does not name pods."""
    starts = [
        series.times[np.concatenate([[True], np.diff(series.times) > HOUR])] for series in pods.values()
    ]
    return np.sort(np.concatenate(starts)).astype(np.int64)


def _thinness(evidence: Evidence, span: int, run_starts: NDArray[np.int64] | None) -> str | None:
    # Memory comes in hourly peaks, so a span is only known to within an hour.
    week, needed = ENOUGH_HISTORY - HOUR, show_duration(ENOUGH_HISTORY)
    if span >= week and evidence.covered_seconds >= _ENOUGH_COVERAGE * ENOUGH_HISTORY:
        return None
    if run_starts is None:
        return f"{show_duration(evidence.covered_seconds)} of history, and shrinking needs {needed}"

    # Seven daily runs span six days: the last stands for the pause after it too.
    observed = evidence.last - evidence.first
    pauses = np.diff(run_starts)
    pause = np.median(pauses[pauses > HOUR]) if (pauses > HOUR).any() else HOUR
    if observed + pause >= week and len(_distinct(run_starts // DAY)) >= _ENOUGH_DAYS_WITH_RUNS:
        return None
    return (
        f"{counted(len(run_starts), 'run')} in {show_duration(observed)}, and shrinking needs "
        f"runs on {_ENOUGH_DAYS_WITH_RUNS} days over a period of {needed}"
    )
