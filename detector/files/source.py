"""Files as one stream of clicks in event-time order."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.clicks.batch import ClickBatch
from detector.clicks.cells import TWO_SOURCES, leaves
from detector.clicks.costs import POINT_OR_COMMA
from detector.clicks.mapping import Column, columns_named, event_columns, listed
from detector.clicks.reader import ClickReader
from detector.clicks.text import as_text, nulls
from detector.clicks.times import DAY_OR_MONTH
from detector.errors import DetectorError, UsageError
from detector.files.formats import find_format
from detector.files.opening import InputFile
from detector.files.records import Records
from detector.files.remarks import Remarks, first_problem
from detector.files.sorting import in_time_order
from detector.settings.input import InputSettings

Result = TypeVar("Result")

_MOST_COLUMNS_NOTED = 10_000
_MOST_FILE_NOTES = 10
# Doubts that the rest of the input may settle: the setting, and its two values.
_CHOICES = {
    DAY_OR_MONTH: ("date_order", "day-first", "month-first"),
    POINT_OR_COMMA: ("decimal_mark", "point", "comma"),
    TWO_SOURCES: None,
}


class OutOfOrder(DetectorError):
    """The input proved unsorted after some was yielded. Discard that and iterate again: it is sorted then."""


class ClickSource:
    """Iterate it for batches. Frames also have `row`, `file`, `line`, `unread` and `kept.<name>` columns."""

    def __init__(self, paths: Iterable[Path | str], settings: InputSettings, keep: Iterable[str]) -> None:
        self._settings, self._keep = settings, tuple(keep)
        self._reader = ClickReader(settings)
        self._scratch = _Scratch()
        self._files = [InputFile(path, self._scratch) for path in paths]
        self._formats = [
            find_format(file, settings, self._reader.mapping, self._keep) for file in self._files
        ]
        self._remarks = Remarks(time_format_given=False)
        self._settled: list[str] = []
        self._columns: dict[Column, None] = {}
        self._rows_read = self._rows_sorted = 0
        self.in_input_order = True
        """False once the input has proved unsorted."""
        if all(format.name == "empty" for format in self._formats):
            raise UsageError(
                f"{self._files[0].name}: the file is empty" if self._files else "no file to read"
            )
        for file, format in zip(self._files, self._formats, strict=True):
            if format.columns is not None:
                self._require(file, format.columns)

    @property
    def names(self) -> list[str]:
        return [file.name for file in self._files]

    @property
    def mapping(self) -> dict[str, str]:
        """Where each field has been read from so far, as `--map` would say it."""
        return self._reader.sources

    @property
    def notes(self) -> list[str]:
        """Sentences for the summary. They quote the input, so show them as plain text."""
        order = None if self.in_input_order else "The input was not in time order, so it was sorted first."
        advice = self._reader.mapping.advice(tuple(self._columns))
        on_files = [note for format in self._formats for note in format.notes]
        notes = (*on_files[:_MOST_FILE_NOTES], *self._settled, order, *self._remarks.notes(), advice)
        return [note for note in notes if note]

    @property
    def progress(self) -> float:
        """From 0 to 1. It starts again after OutOfOrder."""
        size = sum(file.size for file in self._files)
        read = sum(file.size * file.fraction_read for file in self._files) / max(1, size)
        return read if self.in_input_order else (read + self._rows_sorted / max(1, self._rows_read)) / 2

    def consume(self, consumer: Callable[["ClickSource"], Result]) -> Result:
        """Call `consumer`, which must start from nothing, and once more if the input proves unsorted."""
        with suppress(OutOfOrder):
            return consumer(self)
        return consumer(self)

    def __iter__(self) -> Iterator[ClickBatch]:
        """May raise OutOfOrder, once; and UsageError where the input is unreadable or ambiguous."""
        latest, started = np.iinfo(np.int64).min, False
        for batch in self.as_written() if self.in_input_order else ():
            times = _click_times(batch.frame)
            if len(times) and (times[0] < latest or (times[1:] < times[:-1]).any()):
                self.in_input_order = False
                if started:
                    raise OutOfOrder(f"{batch.frame['file'][0]} is not in time order")
                break
            latest, started = times[-1] if len(times) else latest, True
            yield batch
        if not self.in_input_order:
            self._rows_sorted = 0
            for batch in in_time_order(self.as_written(), self._scratch):
                self._rows_sorted += batch.frame.height
                yield batch

    def as_written(self) -> Iterator[ClickBatch]:
        """Batches in the order of the input, sorted or not."""
        self._remarks = Remarks(time_format_given=self._settings.time_format is not None)
        self._rows_read = 0
        for file in self._files:
            file.fraction_read = 0.0
        for file, format in zip(self._files, self._formats, strict=True):
            for records in format.read():
                columns = dict(leaves(records.table))
                if not format.is_json:
                    self._require(file, tuple(columns))
                frame = self._clicks(file, records, columns)
                if len(self._columns) < _MOST_COLUMNS_NOTED:
                    self._columns |= dict.fromkeys(_keys(records, columns) if format.is_json else columns)
                self._remarks.watch(frame, _click_times(frame))
                if self._remarks.hopeless:
                    self._insist_on_clicks()
                self._rows_read += frame.height
                yield ClickBatch(frame, records.events)
            file.fraction_read = 1.0
        self._insist_on_clicks()

    def _insist_on_clicks(self) -> None:
        """Left until the end where there is hope, as a JSON key may first appear in the last record."""
        if self._columns:
            self._require(self._files[0], tuple(self._columns))
        self._remarks.insist_on_clicks()

    def _require(self, file: InputFile, columns: tuple[Column, ...]) -> None:
        if complaint := self._reader.mapping.complaint(columns):
            raise UsageError(f"{file.name}: {complaint}")
        for name in self._keep:
            if not columns_named(name, columns):
                raise UsageError(f"{file.name}: no column is named `{name}` (found: {listed(columns)})")

    def _clicks(self, file: InputFile, records: Records, columns: dict[Column, pl.Series]) -> pl.DataFrame:
        count = len(records.lines)
        extra = [
            pl.Series("row", np.arange(self._rows_read, self._rows_read + count)),
            pl.Series("file", [file.name]).new_from_index(0, count),
            pl.Series("line", records.lines),
        ]
        for name in self._keep:
            found = [as_text(columns[column]) for column in columns_named(name, tuple(columns))]
            extra.append(pl.select(pl.coalesce(*found, nulls(count)).alias(f"kept.{name}")).to_series())
        frame = self._reader.read(records.table, records.faults).hstack(extra)
        for column in ("rejection", "unread"):
            for doubt, choice in _CHOICES.items() if frame[column].null_count() < count else ():
                doubtful = frame.filter(pl.col(column).str.contains(rf"^\w+ {doubt}"))
                if doubtful.height:
                    if not (choice and self._settle(*choice)):
                        raise UsageError(first_problem(doubtful, column))
                    return self._clicks(file, records, columns)
        return frame

    def _settle(self, setting: str, *values: str) -> bool:
        """Look through the input for a value that can be read in only one of two ways, and take that way."""
        options = [self._settings.model_copy(update={setting: value}) for value in values]
        readers = [ClickReader(settings) for settings in options]
        for format in self._formats:
            for records in format.read():
                frames = [reader.read(records.table, records.faults) for reader in readers]
                sound = [frame["rejection"].null_count() + frame["unread"].null_count() for frame in frames]
                if sound[0] != sound[1]:
                    best = int(np.argmax(sound))
                    self._settings, self._reader = options[best], readers[best]
                    self._settled.append(f"Read with input.{setting} = {values[best]}, as other values show.")
                    return True
        return False


def open_clicks(
    paths: Iterable[Path | str], settings: InputSettings, keep: Iterable[str] = ()
) -> ClickSource:
    """`-` is standard input. Raises UsageError for a file that cannot be opened or lacks a needed column."""
    return ClickSource(paths, settings, keep)


class _Scratch:
    """A private temporary folder, made when first needed and removed with this object."""

    def __init__(self) -> None:
        self._path: Path | None = None

    def __call__(self) -> Path:
        if self._path is None:
            self._path = Path(tempfile.mkdtemp(prefix="detector-"))
            weakref.finalize(self, shutil.rmtree, self._path, ignore_errors=True)
        return self._path


def _keys(records: Records, columns: dict[Column, pl.Series]) -> list[Column]:
    """A JSON table holds only the wanted keys, so the first few records must speak for the others."""
    first = [row for row in range(min(len(records.lines), 20)) if row not in records.faults]
    filled = [name for name, column in columns.items() if column.null_count() < len(column)]
    return [*event_columns(records.events(np.array(first, np.int64))), *filled]


def _click_times(frame: pl.DataFrame) -> NDArray[np.int64]:
    times = frame["timestamp"]
    if frame["rejection"].null_count() < frame.height or frame["skipped"].any():
        times = times.filter(frame["rejection"].is_null() & ~frame["skipped"])
    return times.to_numpy()
