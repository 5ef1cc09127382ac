"""From a table of whatever was sent to the columns of a click. Every format and interface ends here."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.clicks.batch import FIELDS, TIME_FIELDS
from detector.clicks.costs import read_costs
from detector.clicks.mapping import Column, FieldMapping, Layout, Ranks, Source, spelt
from detector.clicks.names import USUAL_NAMES
from detector.clicks.text import MAX_TEXT_CHARACTERS, Problems, as_id, as_text, nulls, tidied
from detector.clicks.times import TimeReader
from detector.settings.input import InputSettings

TWO_SOURCES = "could be in either of two columns"

_IDS = ("ip", "device_id", "click_id", "publisher_id", "campaign_id", "country")
# Joined without one of its parts, such an id would lump strangers together.
_WHOLE_OR_NOTHING = (*TIME_FIELDS, "ip", "device_id", "click_id", "cost")
_NO_VALUE = ("", "-", "null", "none", "nan", "nat", "na", "n/a", "\\n", "undefined")
_ABSENT = {field: pl.Series(field, [None], dtype) for field, dtype in FIELDS.items()}
_FALSE = pl.Series("skipped", [False])


class ClickReader:
    def __init__(self, settings: InputSettings) -> None:
        self.mapping = FieldMapping(settings)
        self._times = TimeReader(settings)
        self._decimal_mark = settings.decimal_mark
        self._used: dict[str, dict[str, None]] = {}

    @property
    def sources(self) -> dict[str, str]:
        """Where each field has been read from so far, as `--map` would say it."""
        return {field: "|".join(self._used[field]) for field in USUAL_NAMES if field in self._used}

    def read(
        self, table: pl.DataFrame, faults: Problems, record_times_ms: NDArray[np.int64] | None = None
    ) -> pl.DataFrame:
        """The columns of `SCHEMA`, and `unread`, which says why a click lacks a field that it was sent with.

        `faults` are the rows that their format has already refused.
        """
        columns = dict(leaves(table))
        layout = self.mapping.locate(tuple(columns))
        cells = _Cells(columns, layout, table.height)
        fields: dict[str, pl.Series] = {}
        unread: Problems = {}
        rejections: Problems = {}
        for field, ranks in layout.fields.items():
            values = cells.pick(ranks, field, unread, rejections)
            if values.null_count() < table.height:
                fields[field] = values
                self._note_sources(field, ranks)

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

        skipped = cells.filtered_out(list(faults))
        if layout.conditions:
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

    def _note_sources(self, field: str, ranks: Ranks) -> None:
        used = self._used.setdefault(field, {})
        if len(used) < 8:
            used.update((spelt(source), None) for rank in ranks for source in rank)


class _Cells:
    """The columns that a layout uses, tidied."""

    def __init__(self, columns: dict[Column, pl.Series], layout: Layout, count: int) -> None:
        self._layout, self._count = layout, count
        self._values = {name: columns[name] for name in layout.columns}
        self._flaws: dict[Column, NDArray[np.uint8] | None] = {}
        texts = {}
        for name, column in self._values.items():
            dtype = column.dtype
            if dtype == pl.String or not (dtype.is_numeric() or dtype == pl.Datetime):
                texts[name] = as_text(column)
        for name, tidy in zip(texts, tidied(list(texts.values())), strict=True):
            self._values[name], self._flaws[name] = tidy

    def pick(self, ranks: Ranks, field: str, unread: Problems, conflicts: Problems) -> pl.Series:
        """Per row, the value of the best source that has one."""
        best = None
        for rank in ranks:
            values = self._joined(rank[0], field, unread)
            for rival in rank[1:]:
                other = self._joined(rival, field, unread)
                differ = as_text(values) != as_text(other)
                if field in ("referrer", "user_agent", "country"):
                    differ = differ.clear()
                names = f"{spelt(rank[0])!r} or {spelt(rival)!r}"
                cause = f"{field} {TWO_SOURCES}: {names}. Choose one with --map {field}=COLUMN"
                rows = (differ if best is None or not len(differ) else differ & best.is_null()).arg_true()
                conflicts.update(dict.fromkeys(rows, cause))
                values = _coalesced(values, other)
            best = values if best is None else _coalesced(best, values)
            if not best.null_count():
                break
        return nulls(self._count) if best is None else best

    def filtered_out(self, faulty_rows: list[int]) -> pl.Series:
        skipped = _FALSE.new_from_index(0, self._count)
        for ranks, pattern in self._layout.conditions:
            skipped |= ~as_text(self.pick(ranks, "", {}, {})).fill_null("").str.contains(pattern)
        return skipped.scatter(faulty_rows, False) if self._layout.conditions and faulty_rows else skipped

    def _joined(self, source: Source, field: str, unread: Problems) -> pl.Series:
        parts = [self._part(name, field, unread) for name in source]
        if len(parts) == 1:
            return parts[0]
        texts = [as_text(part) for part in parts]
        separator = " " if field in TIME_FIELDS else "+"
        if field in _WHOLE_OR_NOTHING:
            return pl.select(pl.concat_str(texts, separator=separator)).to_series()
        joined = pl.concat_str([text.fill_null("") for text in texts], separator=separator)
        return pl.select(joined.str.strip_chars_end(separator).replace("", None)).to_series()

    def _part(self, name: Column, field: str, unread: Problems) -> pl.Series:
        if not name:
            return nulls(self._count)
        values, flaws = self._values[name], self._flaws.get(name)
        if field in TIME_FIELDS or field == "cost":
            return values
        if flaws is None:
            return as_text(values)
        if field not in _IDS:
            return values.str.head(MAX_TEXT_CHARACTERS)
        values, problems = as_id(values, flaws, field)
        unread.update(problems)
        return values


def leaves(table: pl.DataFrame, parents: Column = ()) -> Iterator[tuple[Column, pl.Series]]:
    """Every column that holds values, however deeply it is nested."""
    for column in table.get_columns():
        if isinstance(column.dtype, pl.Struct):
            yield from leaves(column.struct.unnest(), (*parents, column.name))
        else:
            yield (*parents, column.name), column


def _coalesced(first: pl.Series, second: pl.Series) -> pl.Series:
    if second.null_count() == len(second):
        return first
    if first.dtype != second.dtype:
        first, second = as_text(first), as_text(second)
    return first.zip_with(first.is_not_null(), second)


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
