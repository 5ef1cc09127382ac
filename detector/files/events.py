"""Files of any format as frames of one kind of event, in the order written."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from detector.errors import UsageError
from detector.events.batch import ClickBatch
from detector.events.cells import TWO_SOURCES, leaves
from detector.events.costs import POINT_OR_COMMA
from detector.events.currencies import NO_RATE, RATES_ADVICE, OneCurrency, no_rate
from detector.events.kept import kept_columns
from detector.events.kinds import EventKind
from detector.events.mapping import Column, columns_named, event_columns, listed
from detector.events.reader import NO_TIMESTAMP, EventReader
from detector.events.times import DAY_OR_MONTH
from detector.files.formats import find_format
from detector.files.opening import InputFile
from detector.files.records import Records
from detector.files.remarks import Remarks, first_problem
from detector.settings.input import InputSettings

_MOST_COLUMNS_NOTED = 10_000
_MOST_FILE_NOTES = 10
# Doubts that the rest of the input may settle: the setting, and its two values.
_CHOICES = {
    DAY_OR_MONTH: ("date_order", "day-first", "month-first"),
    POINT_OR_COMMA: ("decimal_mark", "point", "comma"),
    TWO_SOURCES: None,
}


class EventFiles:
    """Frames have the reader's columns, and `row`, `file`, `line` and `kept.<name>`."""

    def __init__(
        self,
        paths: Iterable[Path | str],
        settings: InputSettings,
        kind: EventKind,
        keep: Iterable[str] = (),
        keep_if_present: Iterable[str] = (),
    ) -> None:
        self._settings, self._kind, self._needed = settings, kind, tuple(keep)
        self._keep = tuple(dict.fromkeys((*self._needed, *keep_if_present)))
        self._reader = EventReader(settings, kind)
        self._currency = OneCurrency()
        self.scratch = _Scratch()
        self._files = [InputFile(path, self.scratch) for path in paths]
        self._formats = [
            find_format(file, settings, self._reader.mapping, self._keep) for file in self._files
        ]
        self._remarks = Remarks(kind, time_format_given=False)
        self._settled: list[str] = []
        self._columns: dict[Column, None] = {}
        self.rows_read = 0
        for file, format in zip(self._files, self._formats, strict=True):
            if format.columns is not None:
                self._require(file, format.columns)

    @property
    def all_empty(self) -> bool:
        return all(format.name == "empty" for format in self._formats)

    @property
    def contents(self) -> dict[str, Path]:
        """Where each file's bytes are, by its name. Standard input's are in a copy."""
        return {file.name: file.path for file in self._files}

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
        advice = self._reader.mapping.advice(tuple(self._columns))
        remarks = self._remarks.notes(priced="cost" in self.mapping)
        on_files = [note for format in self._formats for note in format.notes]
        notes = (*on_files[:_MOST_FILE_NOTES], *self._settled, *remarks, advice)
        return [note for note in notes if note]

    @property
    def progress(self) -> float:
        """From 0 to 1."""
        size = sum(file.size for file in self._files)
        return sum(file.size * file.fraction_read for file in self._files) / max(1, size)

    def as_written(self) -> Iterator[ClickBatch]:
        """Batches in the order of the input, sorted or not."""
        self._remarks = Remarks(self._kind, time_format_given=self._settings.time_format is not None)
        self.rows_read = 0
        for file in self._files:
            file.fraction_read = 0.0
        for file, format in zip(self._files, self._formats, strict=True):
            for records in format.read():
                columns = dict(leaves(records.table))
                if not format.is_json:
                    self._require(file, tuple(columns))
                frame = self._events(file, records, columns, is_json=format.is_json)
                if len(self._columns) < _MOST_COLUMNS_NOTED:
                    self._columns |= dict.fromkeys(_keys(records, columns) if format.is_json else columns)
                self._remarks.watch(frame)
                if self._remarks.hopeless:
                    self._insist_on_events()
                self.rows_read += frame.height
                yield ClickBatch(frame, records.events)
            file.fraction_read = 1.0
        self._insist_on_events()

    def _insist_on_events(self) -> None:
        """Left until the end where there is hope, as a JSON key may first appear in the last record."""
        if self._columns:
            self._require(self._files[0], tuple(self._columns))
        self._remarks.insist_on_events()

    def _require(self, file: InputFile, columns: tuple[Column, ...]) -> None:
        if complaint := self._reader.mapping.complaint(columns):
            raise UsageError(f"{file.name}: {complaint}")
        for name in self._needed:
            if not columns_named(name, columns):
                raise UsageError(f"{file.name}: no column is named `{name}` (found: {listed(columns)})")

    def _events(
        self, file: InputFile, records: Records, columns: dict[Column, pl.Series], *, is_json: bool
    ) -> pl.DataFrame:
        count = len(records.lines)
        extra = [
            pl.Series("row", np.arange(self.rows_read, self.rows_read + count)),
            pl.Series("file", [file.name]).new_from_index(0, count),
            pl.Series("line", records.lines),
            *kept_columns(columns, self._keep, count),
        ]
        frame = _read(self._reader, records, is_json=is_json).hstack(extra)
        for column in ("rejection", "unread"):
            for doubt, choice in _CHOICES.items() if frame[column].null_count() < count else ():
                doubtful = frame.filter(pl.col(column).str.contains(rf"^\w+ {doubt}"))
                if doubtful.height:
                    if not (choice and self._settle(*choice)):
                        raise UsageError(first_problem(doubtful, column))
                    return self._events(file, records, columns, is_json=is_json)
        frame = self._in_one_currency(frame)
        if frame["unread"].count() and (foreign := frame["unread"].str.starts_with(f"cost {NO_RATE}")).any():
            raise UsageError(f"{first_problem(frame.filter(foreign), 'unread')}. {self._rates_advice()}")
        return frame

    def _in_one_currency(self, frame: pl.DataFrame) -> pl.DataFrame:
        amount, currencies = self._kind.amount, frame["currency"]
        if not len(rows := self._currency.foreign_rows(frame[amount], currencies)):
            return frame
        causes = [no_rate(amount, currency, self._currency.currency) for currency in currencies.gather(rows)]
        return frame.with_columns(frame[amount].scatter(rows, None), frame["unread"].scatter(rows, causes))

    def _rates_advice(self) -> str:
        advice = RATES_ADVICE
        if "currency" in self.mapping:
            advice += f". If `{self.mapping['currency']}` is not the cost's currency, add --map currency="
        return advice

    def _settle(self, setting: str, *values: str) -> bool:
        """Look through the input for a value that can be read in only one of two ways, and take that way."""
        options = [self._settings.model_copy(update={setting: value}) for value in values]
        readers = [EventReader(settings, self._kind) for settings in options]
        for format in self._formats:
            for records in format.read():
                frames = [_read(reader, records, is_json=format.is_json) for reader in readers]
                sound = [frame["rejection"].null_count() + frame["unread"].null_count() for frame in frames]
                if sound[0] != sound[1]:
                    best = int(np.argmax(sound))
                    self._settings, self._reader = options[best], readers[best]
                    self._settled.append(f"Read with input.{setting} = {values[best]}, as other values show.")
                    return True
        return False


class _Scratch:
    """A private temporary folder, made when first needed and removed with this object."""

    def __init__(self) -> None:
        self._path: Path | None = None

    def __call__(self) -> Path:
        if self._path is None:
            self._path = Path(tempfile.mkdtemp(prefix="detector-"))
            weakref.finalize(self, shutil.rmtree, self._path, ignore_errors=True)
        return self._path


def _read(reader: EventReader, records: Records, *, is_json: bool) -> pl.DataFrame:
    """A JSON table has the keys of all its records, but only a record's own may rule out its `timestamp`."""
    frame = reader.read(records.table, records.faults)
    if not (is_json and (own_times := reader.mapping.own_times(records.table.columns))):
        return frame
    timeless = (frame["rejection"] == NO_TIMESTAMP).arg_true().cast(pl.Int64).to_numpy()
    events = zip(timeless.tolist(), records.events(timeless), strict=True)
    rows = [row for row, event in events if not reader.mapping.own_times(json.loads(event))]
    if not rows:
        return frame
    order = np.arange(frame.height)
    order[rows] = frame.height + np.arange(len(rows))
    others = [name for name in records.table.columns if name not in own_times]
    return pl.concat([frame, reader.read(records.table[rows, others], {})])[order] if others else frame


def _keys(records: Records, columns: dict[Column, pl.Series]) -> list[Column]:
    """A JSON table holds only the wanted keys, so the first few records must speak for the others."""
    first = [row for row in range(min(len(records.lines), 20)) if row not in records.faults]
    filled = [name for name, column in columns.items() if column.null_count() < len(column)]
    return [*event_columns(records.events(np.array(first, np.int64))), *filled]
