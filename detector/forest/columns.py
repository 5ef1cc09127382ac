"""What is decided for each column before trees grow: which trees may cut it, and over what range."""

import math

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.forest.rows import Rows

_LARGEST = np.finfo(np.float64).max
_NORMAL_KURTOSIS = 3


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
    partial = partial.reshape(-1, rows.shape[1])
    return partial.min(axis=0), partial.max(axis=0)
