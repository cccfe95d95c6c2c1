"""What containers used over time."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import ArrayLike, NDArray

from plimsoll.model.owners import Ref
from plimsoll.model.units import Resource

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

TIME_TYPE = np.dtype("<u4")
LATEST_TIME = 4_000_000_000  # in 2096, which leaves room to look ahead within that type
AMOUNT_BOUND = 2.0**63
# A usage file may start at 0, and its history a second earlier.
UnixTime = Annotated[int, Meta(ge=-1, le=LATEST_TIME)]
# A memory peak must survive to the byte. CPU has twelve times the samples, and needs no such precision.
VALUE_TYPES: dict[Resource, np.dtype[Any]] = {Resource.CPU: np.dtype("<f4"), Resource.MEMORY: np.dtype("<f8")}


@dataclass(frozen=True, slots=True, eq=False)
class Series:
    """Samples in cores or bytes, at Unix times that strictly increase. A gap is a missing sample."""

    times: NDArray[np.uint32]
    values: NDArray[np.floating[Any]]

    @classmethod
    def of(cls, resource: Resource, times: ArrayLike, values: ArrayLike) -> "Series":
        """From readings in any order. Impossible ones are dropped, and the highest at each time is kept."""
        amounts = np.asarray(values, dtype=np.float64)
        possible = (amounts >= 0) & (amounts < AMOUNT_BOUND)
        return _tidy(
            np.asarray(times)[possible].astype(TIME_TYPE), amounts[possible].astype(VALUE_TYPES[resource])
        )

    @classmethod
    def merge(cls, parts: list["Series"]) -> "Series":
        if len(parts) == 1:
            return parts[0]
        return _tidy(np.concatenate([p.times for p in parts]), np.concatenate([p.values for p in parts]))

    def between(self, start: int, end: int) -> "Series":
        """The samples after `start`, up to and including `end`."""
        # Bounds of another type would make NumPy convert every time.
        bounds = np.array([min(max(time, 0), 2**32 - 1) for time in (start, end)], TIME_TYPE)
        first, last = self.times.searchsorted(bounds, side="right")
        return Series(self.times[first:last], self.values[first:last])

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        # `asyncio.run` takes the repr of its result, and printing every array would take seconds.
        return f"<Series of {len(self)}>"


def _tidy(times: NDArray[np.uint32], values: NDArray[np.floating[Any]]) -> Series:
    if (times[1:] > times[:-1]).all():
        return Series(times, values)
    order = np.argsort(times, kind="stable")
    distinct, starts = np.unique(times[order], return_index=True)
    return Series(distinct, np.maximum.reduceat(values[order], starts))


class OomKill(Struct, frozen=True):
    time: UnixTime
    pod: str
    limit: int | None  # bytes; 0 if the container had no limit, None if that is unknown


class ContainerId(NamedTuple):
    workload: Ref
    container: str


@dataclass
class ContainerHistory:
    """One container of a workload, over all the pods that ran it."""

    usage: dict[Resource, dict[str, Series]] = field(default_factory=lambda: {r: {} for r in Resource})
    kills: list[OomKill] = field(default_factory=list)
    # From a usage file, which has no manifest to read them from.
    requests: dict[Resource, float] = field(default_factory=dict)

    def between(self, start: int, end: int) -> "ContainerHistory":
        usage = {
            resource: {pod: kept for pod, series in pods.items() if (kept := series.between(start, end))}
            for resource, pods in self.usage.items()
        }
        return replace(self, usage=usage, kills=[kill for kill in self.kills if kill.time > start])


@dataclass(frozen=True)
class History:
    """Usage after `start`, up to and including `end`."""

    start: int
    end: int
    containers: dict[ContainerId, ContainerHistory] = field(default_factory=dict)
    source: str | None = None
    # False if the server admitted that an answer lacked data, which might have held a peak.
    complete: bool = True

    @property
    def has_samples(self) -> bool:
        return any(any(pods.values()) for each in self.containers.values() for pods in each.usage.values())

    def last(self, seconds: int) -> "History":
        start = max(self.start, self.end - seconds)
        containers = {key: history.between(start, self.end) for key, history in self.containers.items()}
        return replace(self, start=start, containers=containers)

    def only(self, workloads: Iterable[Ref]) -> "History":
        wanted = set(workloads)
        return replace(self, containers={k: h for k, h in self.containers.items() if k.workload in wanted})
