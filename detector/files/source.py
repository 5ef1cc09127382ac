"""Files as one stream of clicks in event-time order."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from detector.errors import DetectorError, UsageError
from detector.events.batch import ClickBatch
from detector.events.kinds import CLICK
from detector.files.clock_check import ClockCheck
from detector.files.events import EventFiles
from detector.files.remarks import readable_times
from detector.files.sorting import in_time_order
from detector.settings.input import InputSettings

Result = TypeVar("Result")


class OutOfOrder(DetectorError):
    """The input proved unsorted after some was yielded. Discard that and iterate again: it is sorted then."""


class ClickSource(EventFiles):
    """Iterate it for batches. Frames also have `row`, `file`, `line`, `unread` and `kept.<name>` columns."""

    def __init__(
        self,
        paths: Iterable[Path | str],
        settings: InputSettings,
        keep: Iterable[str],
        keep_if_present: Iterable[str],
    ) -> None:
        super().__init__(paths, settings, CLICK, keep, keep_if_present)
        self._rows_sorted, self._clocks = 0, ClockCheck()
        self.in_input_order = True
        """False once the input has proved unsorted."""
        if self.all_empty:
            raise UsageError(f"{self.names[0]}: the file is empty" if self.names else "no file to read")

    @property
    def notes(self) -> list[str]:
        order = [] if self.in_input_order else ["The input was not in time order, so it was sorted first."]
        return [*order, *self._clocks.notes, *super().notes]

    @property
    def progress(self) -> float:
        """From 0 to 1. It starts again after OutOfOrder."""
        read = super().progress
        return read if self.in_input_order else (read + self._rows_sorted / max(1, self.rows_read)) / 2

    def consume(self, consumer: Callable[["ClickSource"], Result]) -> Result:
        """Call `consumer`, which must start from nothing, and once more if the input proves unsorted."""
        with suppress(OutOfOrder):
            return consumer(self)
        return consumer(self)

    def __iter__(self) -> Iterator[ClickBatch]:
        """May raise OutOfOrder, once; and UsageError where the input is unreadable or ambiguous."""
        latest, started = np.iinfo(np.int64).min, False
        for batch in self.as_written() if self.in_input_order else ():
            times = readable_times(batch.frame)
            if len(times) and (times[0] < latest or (times[1:] < times[:-1]).any()):
                self.in_input_order = False
                if started:
                    raise OutOfOrder(f"{batch.frame['file'][0]} is not in time order")
                break
            latest, started = times[-1] if len(times) else latest, True
            yield batch
        if not self.in_input_order:
            self._rows_sorted, self._clocks = 0, ClockCheck()
            for batch in in_time_order(self._clocks.watched(self.as_written()), self.scratch):
                self._rows_sorted += batch.frame.height
                yield self._clocks.mended(batch)


def open_clicks(
    paths: Iterable[Path | str],
    settings: InputSettings,
    keep: Iterable[str] = (),
    keep_if_present: Iterable[str] = (),
) -> ClickSource:
    """`-` is standard input. Raises UsageError for a file that cannot be opened or lacks a needed column.

    Names in `keep` are needed; those in `keep_if_present` are null where a file lacks them.
    """
    return ClickSource(paths, settings, keep, keep_if_present)
