"""From a table of whatever was sent to the columns of a click. Every format and interface ends here."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.clicks.batch import FIELDS
from detector.clicks.cells import Cells, leaves
from detector.clicks.costs import read_costs
from detector.clicks.mapping import IS_CLICK, FieldMapping, Source, spelt
from detector.clicks.names import USUAL_NAMES
from detector.clicks.text import Problems, as_text, nulls
from detector.clicks.times import TimeReader
from detector.settings.input import InputSettings

_MOST_SOURCES_SHOWN = 8
_NO_VALUE = ("", "-", "null", "none", "nan", "nat", "na", "n/a", "\\n", "undefined")
_ABSENT = {field: pl.Series(field, [None], dtype) for field, dtype in FIELDS.items()}


class ClickReader:
    def __init__(self, settings: InputSettings) -> None:
        self.mapping = FieldMapping(settings)
        self._times = TimeReader(settings)
        self._decimal_mark = settings.decimal_mark
        self._used: dict[str, dict[Source, None]] = {}

    @property
    def sources(self) -> dict[str, str]:
        """Where each field has been read from so far, as `--map` would say it."""
        return {
            field: "|".join(map(spelt, self._used[field])) for field in USUAL_NAMES if field in self._used
        }

    def read(
        self, table: pl.DataFrame, faults: Problems, record_times_ms: NDArray[np.int64] | None = None
    ) -> pl.DataFrame:
        """The columns of `SCHEMA`, and `unread`, which says why a click lacks a field that it was sent with.

        `faults` are the rows that their format has already refused.
        """
        columns = dict(leaves(table))
        layout = self.mapping.locate(tuple(columns))
        cells = Cells(columns, layout, table.height)
        fields: dict[str, pl.Series] = {}
        unread: Problems = {}
        rejections: Problems = {}
        for field in layout.fields:
            picked = cells.field(field)
            unread |= picked.unread
            rejections |= picked.conflicts
            if picked.sources:
                fields[field] = picked.values
                if len(used := self._used.setdefault(field, {})) < _MOST_SOURCES_SHOWN:
                    used.update(dict.fromkeys(picked.sources))

        times, timed, problems = self._timestamps(fields.get("timestamp"), table.height, record_times_ms)
        fields["timestamp"] = _with_nulls(times, timed)
        rejections = problems | rejections
        if "impression_time" in fields:
            times, known, problems = self._times.read(fields["impression_time"], "impression_time")
            unread |= _without_blanks(problems, fields["impression_time"])
            fields["impression_time"] = _with_nulls(times, known)
        if "cost" in fields:
            costs, problems = read_costs(fields["cost"], self._decimal_mark)
            unread |= _without_blanks(problems, fields["cost"])
            fields["cost"] = costs
        for row in _nameless(fields, table.height):
            rejections.setdefault(row, "no ip or device_id" + (f": {unread[row]}" if row in unread else ""))

        skipped = cells.failing(IS_CLICK).alias("skipped")
        if IS_CLICK in layout.conditions:
            skipped = skipped.scatter(sorted(faults), False) if faults else skipped
            passed_over = skipped.to_numpy()
            rejections = {row: cause for row, cause in rejections.items() if not passed_over[row]}
            unread = {row: cause for row, cause in unread.items() if not passed_over[row]}
        rejections |= faults
        unread = {row: cause for row, cause in unread.items() if row not in rejections}
        result = [
            fields[field].alias(field) if field in fields else absent.new_from_index(0, table.height)
            for field, absent in _ABSENT.items()
        ]
        result += [
            _column("rejection", rejections, table.height),
            skipped,
            _column("unread", unread, table.height),
        ]
        return pl.DataFrame(result)

    def _timestamps(
        self, column: pl.Series | None, count: int, record_times_ms: NDArray[np.int64] | None
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_], Problems]:
        if column is None:
            times, known, problems = np.zeros(count, np.int64), np.zeros(count, np.bool_), Problems()
        else:
            times, known, problems = self._times.read(column, "timestamp")
        if known.all():
            return times, known, problems
        if record_times_ms is not None:
            stands_in = ~known & (record_times_ms >= 0) & (record_times_ms < 10**14)
            stands_in[list(problems)] = False
            times, known = np.where(stands_in, record_times_ms * 1000, times), known | stands_in
        return times, known, dict.fromkeys(np.flatnonzero(~known).tolist(), "no timestamp") | problems


def _nameless(fields: dict[str, pl.Series], count: int) -> list[int]:
    missing = np.ones(count, np.bool_)
    for field in fields.keys() & {"ip", "device_id"}:
        if not fields[field].null_count():
            return []
        missing &= fields[field].is_null().to_numpy()
    return np.flatnonzero(missing).tolist()


def _without_blanks(problems: Problems, column: pl.Series) -> Problems:
    """An export's way of saying that there is no value is no problem."""
    if not problems:
        return problems
    values = as_text(column.gather(list(problems))).fill_null("").str.to_lowercase()
    return {
        row: cause
        for (row, cause), value in zip(problems.items(), values, strict=True)
        if value not in _NO_VALUE
    }


def _with_nulls(values: NDArray[np.int64], known: NDArray[np.bool_]) -> pl.Series:
    column = pl.Series(values)
    return column if known.all() else column.zip_with(pl.Series(known), _ABSENT["timestamp"])


def _column(name: str, problems: Problems, count: int) -> pl.Series:
    if not problems:
        return nulls(count).alias(name)
    places = np.zeros(count, np.uint32)
    places[list(problems)] = np.arange(1, len(problems) + 1)
    return pl.Series(name, [None, *problems.values()], pl.String).gather(places)
