"""Amounts on a logarithmic scale with steps of 1%. Level 0 stands for no sample."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from plimsoll.model.units import MIB, Resource
from plimsoll.model.usage import Floats

Levels = NDArray[np.int16]

STEP = 0.01
# 2,047 is far beyond any machine. The rest of the scale leaves room for requests above it.
HIGHEST_SAMPLE = 2**11 - 1
LEVELS = 2**12
_UNITS = {Resource.CPU: 0.0005, Resource.MEMORY: MIB / 2}
AMOUNTS: dict[Resource, Floats] = {r: unit * np.exp(STEP * np.arange(LEVELS)) for r, unit in _UNITS.items()}


def covering(resource: Resource, amounts: NDArray[Any]) -> Levels:
    """The lowest level at or above each amount."""
    # In place, since every sample comes through here.
    steps: Floats = np.divide(amounts, _UNITS[resource], dtype=np.float64)
    np.log(np.maximum(steps, 1, out=steps), out=steps)
    steps /= STEP
    return np.ceil(steps, out=steps).clip(1, HIGHEST_SAMPLE, out=steps).astype(np.int16)


def covered_by(resource: Resource, requests: Floats) -> Levels:
    """The highest level at or below each request, or 0 for NaN."""
    above = np.searchsorted(AMOUNTS[resource], np.nan_to_num(requests), side="right")
    return np.maximum(above - 1, 0).astype(np.int16)
