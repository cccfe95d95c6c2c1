"""A state as bytes."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from plimsoll.errors import PlimsollError
from plimsoll.model.units import HOUR, Resource
from plimsoll.sizing.recommender.state import Hours, State, start
from plimsoll.sizing.risk import Horizon, Risk
from plimsoll.sizing.samples import Samples

VERSION = 1
_WAITING_TYPES = "<i4", "<u4", "<f8"


class Versioned(msgspec.Struct):
    version: int


Saved = TypeVar("Saved", bound=Versioned)


def unpack(packed: bytes, shape: type[Saved], version: int) -> Saved:
    """The version is read first, so that a later format is not taken for damage."""
    if (found := msgspec.msgpack.decode(packed, type=Versioned).version) != version:
        raise PlimsollError(f"the checkpoint is of version {found}, and this Plimsoll reads {version}")
    return msgspec.msgpack.decode(packed, type=shape)


@contextmanager
def naming_damage() -> Iterator[None]:
    try:
        yield
    except (zlib.error, msgspec.DecodeError, ValueError):
        raise PlimsollError("the checkpoint is truncated or damaged") from None


class _Checkpoint(Versioned):
    resource: Resource
    horizon: Horizon
    risk: Risk
    origin: int
    end: int
    containers: int
    arrays: list[bytes]
    waiting: tuple[bytes, bytes, bytes]


def save(state: State) -> bytes:
    waiting = state.waiting
    rows, times, values = (
        column.astype(kind).tobytes()
        for column, kind in zip((waiting.rows, waiting.times, waiting.values), _WAITING_TYPES, strict=True)
    )
    arrays = [array.astype(array.dtype.newbyteorder("<")).tobytes() for array in _arrays(state)]
    settings = state.resource, state.horizon, state.risk, state.origin, state.end
    checkpoint = _Checkpoint(VERSION, *settings, len(state), arrays, (rows, times, values))
    return zlib.compress(msgspec.msgpack.encode(checkpoint))


def restore(data: bytes) -> State:
    with naming_damage():
        saved = unpack(zlib.decompress(data), _Checkpoint, VERSION)
        if not (0 <= saved.origin <= saved.end < 2**32 and (saved.end - saved.origin) % HOUR == 0):
            raise ValueError("its times are impossible")
        blank = start(saved.resource, saved.horizon, saved.risk, 0, saved.origin)
        levels, counts, means, trials, exceeded, exposure, days = (
            np.frombuffer(raw, like.dtype.newbyteorder("<")).reshape(saved.containers, *like.shape[1:])
            for raw, like in zip(saved.arrays, _arrays(blank), strict=True)
        )
        waiting = Samples(*map(np.frombuffer, saved.waiting, _WAITING_TYPES))
    return replace(
        blank,
        end=saved.end,
        hours=Hours(levels, counts, means),
        waiting=waiting,
        trials=trials,
        exceeded=exceeded,
        exposure=exposure,
        days=days,
    )


def _arrays(state: State) -> list[NDArray[Any]]:
    hours = state.hours
    return [hours.levels, hours.counts, hours.means, state.trials, state.exceeded, state.exposure, state.days]
