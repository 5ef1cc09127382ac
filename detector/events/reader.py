"""From a table of whatever was sent to the columns of an event. Every format and interface ends here."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.events.cells import Cells, leaves
from detector.events.costs import NO_COST, read_costs
from detector.events.currencies import Exchange
from detector.events.kinds import CLICK, CONVERSION, EventKind
from detector.events.mapping import IS_CLICK, FieldMapping, Source, spelt
from detector.events.text import NO_VALUE, Problems, as_text, nulls, quoted
from detector.events.times import TimeReader
from detector.settings.input import InputSettings
from detector.units import DAY_US

NO_TIMESTAMP = "no timestamp"

_MOST_SOURCES_SHOWN = 8
_NEVER = NO_VALUE + r"|^(?:false|never|-1)$|^(?:0000-00-00|0001-01-01|1900-01-01|1970-01-01|2099-|9999-)"
_NO_COST = pl.Series([NO_COST])
_NO_TIME = pl.Series([None], dtype=pl.Int64)
# No attribution window is this long, so a conversion further from its click is a stand-in for "never".
_LONGEST_CONVERSION_DELAY_US = 731 * DAY_US
_YEAR_2099_US = 47_117 * DAY_US


class EventReader:
    def __init__(self, settings: InputSettings, kind: EventKind) -> None:
        self.mapping = FieldMapping(settings, kind)
        self._kind = kind
        self._absent = {field: pl.Series(field, [None], dtype) for field, dtype in kind.fields.items()}
        self._times = TimeReader(settings)
        self._decimal_mark = settings.decimal_mark
        self._exchange = Exchange(settings.exchange_rates)
        self._used: dict[str, dict[Source, None]] = {}

    @property
    def sources(self) -> dict[str, str]:
        """Where each field has been read from so far, as `--map` would say it."""
        return {
            field: "|".join(map(spelt, self._used[field]))
            for field in self._kind.usual_names
            if field in self._used
        }

    def read(
        self, table: pl.DataFrame, faults: Problems, record_times_ms: NDArray[np.int64] | None = None
    ) -> pl.DataFrame:
        """The kind's fields, `currency`, `rejection`, `skipped`, and `unread`: why an event lacks a field.

        `faults` are the rows that their format has already refused.
        """
        columns = dict(leaves(table))
        layout = self.mapping.locate(tuple(columns))
        cells = Cells(columns, layout, table.height, self._kind)
        fields: dict[str, pl.Series] = {}
        unread: Problems = {}
        rejections: Problems = {}
        amount, amount_sources = self._kind.amount, list[Source]()
        for field in layout.fields:
            picked = cells.field(field)
            unread |= picked.unread
            if field not in self._kind.dispensable:
                rejections |= picked.conflicts
            elif picked.conflicts:
                unread |= picked.conflicts
                picked.values = picked.values.clone().scatter(sorted(picked.conflicts), None)
            if picked.sources:
                fields[field] = picked.values
                amount_sources = picked.sources if field == amount else amount_sources
                if len(used := self._used.setdefault(field, {})) < _MOST_SOURCES_SHOWN:
                    used.update(dict.fromkeys(picked.sources))

        times, timed, problems = self._timestamps(fields.get("timestamp"), table.height, record_times_ms)
        fields["timestamp"] = _with_nulls(times, timed)
        rejections = problems | rejections
        if "impression_time" in fields:
            times, known, problems = self._times.read(fields["impression_time"], "impression_time")
            unread |= _without_blanks(problems, fields["impression_time"])
            fields["impression_time"] = _with_nulls(times, known)
        if "conversion_time" in fields:
            fields["conversion_time"], problems = self._conversion_times(fields)
            unread |= problems
        if self._kind is CONVERSION:
            rejections = _placeholder_times(fields["timestamp"]) | rejections
        nameless = f"no {' or '.join(self._kind.identity)}"
        for row in _nameless(fields, self._kind.identity, table.height):
            rejections.setdefault(row, nameless + (f": {unread[row]}" if row in unread else ""))

        skipped = cells.failing(IS_CLICK).alias("skipped")
        if IS_CLICK in layout.conditions:
            skipped = skipped.scatter(sorted(faults), False) if faults else skipped
            passed_over = skipped.to_numpy()
            rejections = {row: cause for row, cause in rejections.items() if not passed_over[row]}
            unread = {row: cause for row, cause in unread.items() if not passed_over[row]}
        rejections |= faults
        counted = ~skipped.to_numpy() if IS_CLICK in layout.conditions else np.ones(table.height, np.bool_)
        if rejections:
            counted[list(rejections)] = False
        currencies = None
        if amount in fields:
            stated = cells.currencies(amount_sources, fields.get("currency"))
            fields[amount], currencies, problems = self._amounts(fields[amount], stated, counted)
            unread |= problems
        unread = {row: cause for row, cause in unread.items() if row not in rejections}
        result = [
            fields[field].alias(field) if field in fields else absent.new_from_index(0, table.height)
            for field, absent in self._absent.items()
        ]
        result.append((nulls(table.height) if currencies is None else currencies).alias("currency"))
        causes = _column("unread", unread, table.height)
        # Where no click has ever had a cost, none is missed.
        if "cost" in self._used and ((costs := fields.get("cost")) is None or costs.null_count()):
            costless = counted if costs is None else counted & costs.is_null().to_numpy()
            costless[list(unread)] = False
            causes = causes.zip_with(pl.Series(~costless), _NO_COST)
        return pl.DataFrame([*result, _column("rejection", rejections, table.height), skipped, causes])

    def _amounts(
        self, sent: pl.Series, stated: pl.Series | None, counted: NDArray[np.bool_]
    ) -> tuple[pl.Series, pl.Series | None, Problems]:
        amounts, marks, unreadable = read_costs(sent, self._kind.amount, self._decimal_mark)
        amounts, currencies, unrated = self._exchange.convert(amounts, self._kind.amount, marks, stated)
        if currencies is not None and (amounts.has_nulls() or not counted.all()):
            currencies = currencies.set(amounts.is_null() | pl.Series(~counted), None)
        problems = {row: cause for row, cause in (unreadable | unrated).items() if counted[row]}
        return amounts, currencies, problems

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
        return times, known, dict.fromkeys(np.flatnonzero(~known).tolist(), NO_TIMESTAMP) | problems

    def _conversion_times(self, fields: dict[str, pl.Series]) -> tuple[pl.Series, Problems]:
        sent = fields["conversion_time"]
        times, known, problems = self._times.read(sent, "conversion_time")
        delays = times - fields["timestamp"].fill_null(0).to_numpy()
        known &= (times > 0) & (abs(delays) <= _LONGEST_CONVERSION_DELAY_US)
        if sent.dtype == pl.Datetime:  # only one beyond the calendar's ends can be unreadable
            problems = {}
        return _with_nulls(times, known), _without_blanks(problems, sent, _NEVER)


class ClickReader(EventReader):
    """Its frames have the columns of `SCHEMA`."""

    def __init__(self, settings: InputSettings) -> None:
        super().__init__(settings, CLICK)


def _placeholder_times(times: pl.Series) -> Problems:
    rows = ((times <= 0) | (times >= _YEAR_2099_US)).arg_true()
    shown = times.gather(rows).cast(pl.Datetime("us")).dt.date().cast(pl.String)
    return {row: f"timestamp is a placeholder: {quoted(day)}" for row, day in zip(rows, shown, strict=True)}


def _nameless(fields: dict[str, pl.Series], identity: tuple[str, ...], count: int) -> list[int]:
    missing = np.ones(count, np.bool_)
    for field in fields.keys() & identity:
        if not fields[field].null_count():
            return []
        missing &= fields[field].is_null().to_numpy()
    return np.flatnonzero(missing).tolist()


def _without_blanks(problems: Problems, column: pl.Series, blanks: str = NO_VALUE) -> Problems:
    """An export's way of saying that there is no value is no problem."""
    if not problems:
        return problems
    blank = as_text(column.gather(list(problems))).fill_null("").str.contains(blanks)
    return {
        row: cause for (row, cause), is_blank in zip(problems.items(), blank, strict=True) if not is_blank
    }


def _with_nulls(values: NDArray[np.int64], known: NDArray[np.bool_]) -> pl.Series:
    column = pl.Series(values)
    return column if known.all() else column.zip_with(pl.Series(known), _NO_TIME)


def _column(name: str, problems: Problems, count: int) -> pl.Series:
    if not problems:
        return nulls(count).alias(name)
    places = np.zeros(count, np.uint32)
    places[list(problems)] = np.arange(1, len(problems) + 1)
    return pl.Series(name, [None, *problems.values()], pl.String).gather(places)
