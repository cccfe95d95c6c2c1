"""History as the usage of today's pods. What an earlier pod used goes to one that was not there yet."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plimsoll.model.objects import Pod
from plimsoll.model.owners import ref_of
from plimsoll.model.pods import effective_requests
from plimsoll.model.units import GIB, HOUR, Resource
from plimsoll.model.usage import ContainerId, History, Series
from plimsoll.model.workloads import Workload

Curve = NDArray[np.float32]

# Half precision is within a tenth of a percent, and lets 30,000 pods fit. Memory is therefore in GiB.
UNIT = {Resource.CPU: 1, Resource.MEMORY: GIB}
_MOST_STEPS = 4100
_SERIES_TO_JUDGE_BY = 50


@dataclass(frozen=True)
class Usage:
    start: int
    steps: Mapping[Resource, int]  # in seconds
    curves: Mapping[Resource, NDArray[np.float16]]  # by pod and step
    # Pods that have no history, and count at their requests; workloads with history and no pod to bear it.
    assumed: int
    absent: int

    def total(self, resource: Resource, pods: Sequence[int]) -> Curve:
        return np.asarray(self.curves[resource][list(pods)].sum(axis=0, dtype=np.float32))


def usage_of(pods: Sequence[Pod], workloads: Sequence[Workload], history: History) -> Usage | None:
    series = {
        r: [s for each in history.containers.values() for s in each.usage[r].values() if len(s)]
        for r in Resource
    }
    if not any(series.values()):
        return None
    start = min(int(each.times[0]) for found in series.values() for each in found) - 1
    length = max(int(each.times[-1]) for found in series.values() for each in found) - start
    steps = {r: max(_spacing(found), -(-length // _MOST_STEPS)) for r, found in series.items()}
    steps[Resource.MEMORY] = max(steps[Resource.MEMORY], HOUR)
    curves = {r: np.zeros((len(pods), -(-length // step)), np.float16) for r, step in steps.items()}
    rows, assumed, absent = {ref_of(pod): row for row, pod in enumerate(pods)}, set(), 0
    for workload in workloads:
        own = {pod.metadata.name: rows[ref] for pod in workload.pods if (ref := ref_of(pod)) in rows}
        absent += not own and any(
            ContainerId(workload.ref, c.name) in history.containers for c in workload.spec.containers
        )
        for resource, matrix in curves.items() if own else ():
            past = _by_pod(workload, history, resource, start, steps[resource], matrix.shape[1])
            lanes = _lanes(list(own), past) if past else None
            for lane, row in enumerate(own.values()):
                request = float(effective_requests(pods[row].spec).get(resource) or 0) if lanes is None else 0
                matrix[row] = np.minimum((request if lanes is None else lanes[lane]) / UNIT[resource], 6e4)
                assumed |= {row} if lanes is None else set()
    return Usage(start, steps, curves, len(assumed), absent)


def _spacing(series: Sequence[Series]) -> int:
    gaps = [np.median(np.diff(each.times)) for each in series[:_SERIES_TO_JUDGE_BY] if len(each) > 1]
    return max(int(np.median(gaps)), 1) if gaps else HOUR


def _by_pod(
    workload: Workload, history: History, resource: Resource, start: int, step: int, count: int
) -> dict[str, Curve]:
    """Each step has the mean of CPU, or the peak of memory."""
    curves: dict[str, Curve] = defaultdict(lambda: np.zeros(count, np.float32))
    for container in workload.spec.long_running:
        past = history.containers.get(ContainerId(workload.ref, container.name))
        for pod, series in past.usage[resource].items() if past else ():
            if len(series):
                at = (series.times - np.uint32(start + 1)) // np.uint32(step)
                firsts = np.flatnonzero(np.concatenate([[True], at[1:] != at[:-1]]))
                if len(firsts) == len(at):
                    curves[pod][at] += series.values
                elif resource is Resource.MEMORY:
                    curves[pod][at[firsts]] += np.maximum.reduceat(series.values, firsts)
                else:
                    curves[pod][at[firsts]] += np.add.reduceat(series.values, firsts) / np.diff(
                        firsts, append=len(at)
                    )
    return curves


def _lanes(names: list[str], past: dict[str, Curve]) -> Curve:
    """One for each of today's pods. History that names no pod is taken for that of each."""
    lanes = np.zeros((len(names), len(next(iter(past.values())))), np.float32) + past.pop("", 0)
    for lane, name in enumerate(names):
        lanes[lane] += past.pop(name, 0)
    for _, curve in sorted(past.items()):
        busy = np.flatnonzero(curve)
        if not len(busy):
            continue
        span = slice(busy[0], busy[-1] + 1)
        lane = lanes[int(np.count_nonzero(lanes[:, span], axis=1).argmin())]
        # At a rollout one step holds the end of one pod and the start of the next, which did not add up.
        ends = [busy[0], busy[-1]]
        at_ends = np.maximum(lane[ends], curve[ends])
        lane += curve
        lane[ends] = at_ends
    lanes[~lanes.any(axis=1)] = lanes[int(lanes.sum(axis=1).argmax())]
    return lanes
