"""Whether some server's clock is wrong, which shows in a log as it was written, and not once it is sorted."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.events.batch import ClickBatch, readable_rows
from detector.state.arrays import Rows
from detector.state.clock import from_two_clocks
from detector.state.watermark import MAX_STEP, WATERMARK, follow, misdated_notice
from detector.units import MICROS

_TWO_CLOCKS = "clock.two_clocks"
# People take varied times to click, so in a log of clicks far more impressions than this are out of order.
_LEAST_DISORDER = 0.001


class ClockCheck:
    def __init__(self) -> None:
        self._marks = np.zeros(1, WATERMARK)
        self._clicks = self._on_time = 0
        self._impressions = self._impressions_out_of_order = 0
        self._dropped = 0

    def watched(self, batches: Iterable[ClickBatch]) -> Iterator[ClickBatch]:
        """The same batches, which must be in the order of the input, marked for `mended`."""
        for batch in batches:
            readable = readable_rows(batch.frame)
            clicks = batch.frame.select("timestamp", "impression_time").filter(readable)
            times, impressions = (column.to_numpy() / MICROS for column in clicks)
            two_clocks = np.zeros(len(times), np.bool_)
            self._clicks += len(times)
            self._on_time += _follow_clicks(self._marks, times, impressions, two_clocks)
            known = impressions[~np.isnan(impressions)]
            self._impressions += len(known)
            self._impressions_out_of_order += int(np.count_nonzero(known[1:] < known[:-1]))
            marked = np.zeros(len(readable), np.bool_)
            marked[readable] = two_clocks
            yield replace(batch, frame=batch.frame.with_columns(pl.Series(_TWO_CLOCKS, marked)))

    def mended(self, batch: ClickBatch) -> ClickBatch:
        """Without the impression times that another clock gave than the click's. Watch all batches first.

        Once sorted, such a click would seem to have come hours after its impression, or before it.
        """
        frame, marked = batch.frame.drop(_TWO_CLOCKS), batch.frame[_TWO_CLOCKS]
        # In a log of impressions, it is the late clicks that stand out, and rightly.
        by_impression = self._impressions_out_of_order < _LEAST_DISORDER * self._impressions
        if self._in_time_order and not by_impression and marked.any():
            self._dropped += int(marked.sum())
            frame = frame.with_columns(frame["impression_time"].set(marked, None))
        return replace(batch, frame=frame)

    @property
    def notes(self) -> list[str]:
        count, seconds = int(self._marks["outvoted"][0]), float(self._marks["outvoted_by"][0])
        notes = []
        if count and self._in_time_order:
            notes.append(f"{misdated_notice(count, seconds)} They were judged at the times that they give.")
        if self._dropped:
            notes.append(
                f"Left out {self._dropped:,} of {self._impressions:,} impression times, which were on time "
                "while their clicks were not."
            )
        return notes

    @property
    def _in_time_order(self) -> bool:
        """An export in some other order than time's says nothing about clocks."""
        return 2 * self._on_time > self._clicks


_from_two_clocks = inlined(from_two_clocks)


@kernel
def _follow_clicks(
    marks: Rows, times: NDArray[np.float64], impressions: NDArray[np.float64], two_clocks: NDArray[np.bool_]
) -> int:
    """Returns how many were on time."""
    mark, count = marks[0], 0
    for i in range(len(times)):
        count += follow(mark, times[i]) and times[i] >= mark.now - MAX_STEP
        two_clocks[i] = _from_two_clocks(impressions[i], times[i], mark.now)
    return count
