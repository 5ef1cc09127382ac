"""Whether some server's clock is wrong, which shows in a log as it was written, and not once it is sorted."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from detector.clicks.batch import ClickBatch
from detector.compiled import kernel
from detector.features.state import Rows
from detector.features.watermark import MAX_STEP, WATERMARK, follow, misdated_notice
from detector.files.remarks import readable_times


class ClockCheck:
    def __init__(self) -> None:
        self._marks = np.zeros(1, WATERMARK)
        self._clicks = self._on_time = 0

    def watched(self, batches: Iterable[ClickBatch]) -> Iterator[ClickBatch]:
        """The same batches, which must be in the order of the input."""
        for batch in batches:
            times = np.array(readable_times(batch.frame))
            self._clicks += len(times)
            self._on_time += _count_on_time(self._marks, times)
            yield batch

    @property
    def notes(self) -> list[str]:
        count, seconds = int(self._marks["outvoted"][0]), float(self._marks["outvoted_by"][0])
        # An export in some other order than time's says nothing about clocks.
        if not count or 2 * self._on_time <= self._clicks:
            return []
        return [f"{misdated_notice(count, seconds)} They were judged at the times that they give."]


@kernel
def _count_on_time(marks: Rows, timestamps_us: NDArray[np.int64]) -> int:
    mark, count = marks[0], 0
    for time in timestamps_us / 1e6:
        count += follow(mark, time) and time >= mark.now - MAX_STEP
    return count
