"""Chance without memory. A trait is a hash of its owner's key, so a billion devices need no table."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Floats = NDArray[np.float64]
Indexes = NDArray[np.int64]
Part = NDArray[Any] | int | str


def key(*parts: Part) -> Keys:
    """Hash whole numbers, arrays of them and names together, with SplitMix64's finaliser."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        number = zlib.crc32(part.encode()) if isinstance(part, str) else part
        state = state + np.asarray(number).astype(np.uint64, copy=False) + np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> 30
        state *= 0xBF58476D1CE4E5B9
        state ^= state >> 27
        state *= 0x94D049BB133111EB
        state ^= state >> 31
    return state


def unit(*parts: Part) -> Floats:
    """A number in [0, 1) that the same parts always give again."""
    return np.asarray((key(*parts) >> 11).view(np.int64) * 2.0**-53, np.float64)


def below(limit: NDArray[Any] | int, *parts: Part) -> Indexes:
    """A whole number in [0, limit) that the same parts always give again."""
    return np.asarray(unit(*parts) * limit, np.int64)


def factor(sigma: float, *parts: Part) -> Floats:
    """A multiplier around 1, close to log-normal, that the same parts always give again."""
    draw = 0.01 + 0.98 * unit(*parts)
    return np.asarray((draw / (1 - draw)) ** (0.6 * sigma))


def era(time: Floats, length_s: float, owner: NDArray[Any]) -> Indexes:
    """Counts spells of `length_s`, which turn over at a different moment for each owner."""
    return np.asarray(np.floor(time / length_s + unit("era", owner)), np.int64)


def spread(rng: np.random.Generator, low: float, high: float) -> float:
    """A size between the two, with every order of magnitude as likely."""
    return float(low * (high / low) ** rng.random())


class Weights:
    """Weighted choice, from one row of weights or from one of several."""

    def __init__(self, weights: Any) -> None:
        sums = np.cumsum(np.atleast_2d(weights), axis=1)
        self._width = sums.shape[1]
        self._edges = (sums / sums[:, -1:] + np.arange(len(sums))[:, None]).ravel()

    def pick(self, draw: Floats, row: Indexes | int = 0) -> Indexes:
        # Shrunk, so that adding the row cannot round a draw up into the next one.
        found = np.searchsorted(self._edges, row + draw * (1 - 1e-9), side="right")
        return np.asarray(found % self._width)
