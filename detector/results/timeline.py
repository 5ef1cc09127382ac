"""Clicks over time, in buckets that widen as the period grows."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.billing.sums import Sums
from detector.messages.counting import Kind
from detector.units import MICROS

# Each divides the next, so buckets merge exactly.
_WIDTHS_S = [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200]
_WIDTHS_S += [86_400 * days for days in (1, *(7 * 2**doublings for doublings in range(24)))]
_MOST_ROWS = 150_000
_MOST_BARS = 180
_STRAY_SHARE = 0.02


@dataclass(frozen=True)
class Bars:
    start_us: int
    width_us: int
    clicks: NDArray[np.int64]
    """By bar and `Kind`."""
    first_us: int
    last_us: int
    """The period that the bars show."""
    strays: int
    """Clicks dated so far from the rest that showing them would flatten the chart."""


class Timeline:
    def __init__(self) -> None:
        self._width_us = MICROS
        schema = pl.Schema({"timestamp": pl.Int64, "kind": pl.UInt8, "clicks": pl.Int64})
        self._sums = Sums(schema, ["timestamp", "kind"], pl.sum("clicks"))

    def add(self, rows: pl.DataFrame, resolution_us: int = MICROS) -> None:
        """Rows have `timestamp`, `kind` and `clicks`, which fell within `resolution_us` of that time."""
        if resolution_us > self._width_us:
            self._widen(resolution_us)
        self._sums.add(rows.group_by(self._bucket(), "kind").agg(pl.sum("clicks")))
        while self._sums.rows > 2 * _MOST_ROWS and len(self._sums.table()) > _MOST_ROWS:
            self._widen(self._width_us + 1)

    def bars(self) -> Bars | None:
        table = self._sums.table().filter(pl.col("clicks") > 0).sort("timestamp")
        if table.is_empty():
            return None
        times, kinds, clicks = (column.to_numpy() for column in table)
        running = clicks.cumsum()
        tail = min(max(1, int(running[-1] * _STRAY_SHARE)), (running[-1] - 1) // 4)
        low, high = times[np.searchsorted(running, [tail + 1, running[-1] - tail])]
        margin = 2 * (high - low + self._width_us)
        shown = (times >= low - margin) & (times <= high + margin)
        first, last = int(times[shown][0]), int(times[shown][-1]) + self._width_us - 1
        width = _width_of_at_least(max(self._width_us, (last - first) // _MOST_BARS))
        counts = np.zeros((last // width - first // width + 1, len(Kind)), np.int64)
        np.add.at(counts, (times[shown] // width - first // width, kinds[shown]), clicks[shown])
        return Bars(first // width * width, width, counts, first, last, int(clicks[~shown].sum()))

    def _bucket(self) -> pl.Expr:
        return pl.col("timestamp") // self._width_us * self._width_us

    def _widen(self, at_least_us: int) -> None:
        self._width_us = _width_of_at_least(at_least_us)
        self._sums.change(lambda table: table.with_columns(self._bucket()))


def _width_of_at_least(width_us: int) -> int:
    return next(seconds * MICROS for seconds in _WIDTHS_S if seconds * MICROS >= width_us)
