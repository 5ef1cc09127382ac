"""What is decided for each column before trees grow: which trees may cut it, and over what range."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.forest.rows import Rows, Table, as_rows

_LARGEST = np.finfo(np.float64).max
_SMALLEST = np.finfo(np.float64).smallest_normal
_NORMAL_KURTOSIS = 3
_CLEARLY = 5
"""Standard errors. Fewer would let in several of some hundreds of normal columns by chance."""


class Subspaces(NamedTuple):
    """A tree may cut the first `sizes[tree]` of `columns[tree]`."""

    columns: NDArray[np.uint64]
    sizes: NDArray[np.int64]


def cut_box(rows: Rows, cut_range: object, cut_margin: float | None) -> NDArray[np.float64]:
    """Each column's lowest and highest cut: its range, widened by the margin and to hold `cut_range`."""
    low, high = _extremes(rows)
    if cut_margin is not None:
        with np.errstate(over="ignore"):
            span = np.where(high > low, high - low, np.maximum(np.abs(low), 1))
            margin = np.minimum(span, _LARGEST) * cut_margin
            low, high = np.maximum(low - margin, -_LARGEST), np.minimum(high + margin, _LARGEST)
    if cut_range is not None:
        lowest, highest = np.asarray(cut_range, np.float64)
        low, high = np.minimum(low, lowest), np.maximum(high, highest)
    return np.stack([low, high], axis=1, dtype=np.float64)


def _extremes(rows: Rows) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    # numpy reduces a narrow array slowly, so lay its rows side by side first.
    abreast = math.isqrt(len(rows))
    whole = len(rows) - len(rows) % abreast
    wide = rows[:whole].reshape(-1, abreast * rows.shape[1])
    partial = np.concatenate([wide.min(axis=0), wide.max(axis=0), rows[whole:].ravel()], dtype=np.float64)
    by_column = partial.reshape(-1, rows.shape[1]).T.copy()
    return by_column.min(axis=1), by_column.max(axis=1)


def by_kurtosis(table: Table, samples: NDArray[np.uint64], count: int | None) -> Subspaces:
    """For each sample of the rows, the `count` columns whose kurtosis in it is highest.

    With no count, those whose tails are clearly heavier than a normal distribution's, or all if none's are.
    """
    width = table.shape[1]
    kurtoses = np.empty((len(samples), width))
    for sample, out in zip(samples, kurtoses, strict=True):
        _kurtoses(as_rows(table[sample]), np.zeros((5, width)), out)
    order = np.argsort(-kurtoses, axis=1, kind="stable").astype(np.uint64)
    if count is not None:
        return Subspaces(order, np.full(len(samples), count))
    standard_error = math.sqrt(24 / samples.shape[1])
    heavy = (kurtoses > _NORMAL_KURTOSIS + _CLEARLY * standard_error).sum(axis=1)
    return Subspaces(order, np.where(heavy, heavy, width))


@kernel
def _kurtoses(rows: Rows, notes: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    """Each column's fourth standardised moment, or 0 for a constant one. `notes` arrives zeroed."""
    count, width = rows.shape
    reach, scale, mean, second, fourth = notes[0], notes[1], notes[2], notes[3], notes[4]
    # Halved distances from the first row, scaled to at most 1, so that no power overflows or vanishes.
    for row in range(count):
        for column in range(width):
            distance = rows[row, column] / 2.0 - rows[0, column] / 2.0
            reach[column] = abs(distance) if abs(distance) > reach[column] else reach[column]
            mean[column] += distance / count
    for column in range(width):
        scale[column] = 1 / reach[column] if reach[column] > _SMALLEST else 0.0
    for row in range(count):
        for column in range(width):
            distance = rows[row, column] / 2.0 - rows[0, column] / 2.0
            square = ((distance - mean[column]) * scale[column]) ** 2
            second[column] += square
            fourth[column] += square * square
    for column in range(width):
        out[column] = count * fourth[column] / second[column] ** 2 if second[column] else 0.0
