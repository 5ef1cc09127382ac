"""Times in any of their usual spellings, as microseconds since the epoch. Each value is read on its own."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.errors import UsageError
from detector.events.spans import text_spans
from detector.events.text import Problems, as_text, quoted
from detector.events.time_digits import ABSENT, ABSOLUTE, BY_SIZE, LOCAL, UNREAD, read_times
from detector.settings.input import InputSettings
from detector.units import DAY_US, HOUR_US

DAY_OR_MONTH = "could be day or month first"

_UNIT_DIGITS = {"seconds": 0, "milliseconds": 3, "microseconds": 6, "nanoseconds": 9}
_SPREADSHEET_DAYS_TO_EPOCH = 25_569
# Python's datetime must be able to show any time that is let through, in any zone.
_EARLIEST_US, _LATEST_US = -719_161 * DAY_US, 2_932_896 * DAY_US

# Other spellings are cut into their parts, and put together again as ISO 8601.
_CLOCK = (
    r"(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2}):(?<second>[0-9]{2}(?:[.,][0-9]+)?)\s?(?<half>[ap]m)?"
    r"\s?(?<utc>z|utc|gmt)?\s?(?<offset>[+-][0-9]{2}(?::?[0-9]{2})?)?"
)
_COMPACT_CLOCK = (
    _CLOCK.replace("{1,2}", "{2}").replace("):(", ")(").replace("[.,][0-9]+", "[.,][0-9]+|[0-9]{3}|[0-9]{6}")
)
_THEN_CLOCK = r"(?:[t:_]|,?\s+(?:at\s)?)" + _CLOCK + r"(?:\s\(.*\)|\[.*\]|\s[a-z]{3,4})??"
_DAY, _MONTH, _YEAR = "(?<day>[0-9]{1,2})", "(?<month>[0-9]{1,2})", "(?<year>[0-9]{4}|[0-9]{2})"
_NAME, _WEEKDAY = r"(?<month>[a-z]{3})[a-z]*\.?", r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?"
_SPELLINGS = [
    rf"\[?{_WEEKDAY}{_DAY}[ /-]{_NAME}[ /-]{_YEAR}{_THEN_CLOCK}\]?",
    rf"(?<year>[0-9]{{4}})[/.-]{_MONTH}[/.-]{_DAY}{_THEN_CLOCK}",
    rf"{_DAY}\.{_MONTH}\.{_YEAR}{_THEN_CLOCK}",
    rf"{_WEEKDAY}{_NAME}\s+{_DAY},?\s{_YEAR}{_THEN_CLOCK}",
    rf"{_WEEKDAY}{_NAME}\s+{_DAY}\s{_CLOCK}\s(?<year>[0-9]{{4}})",
    r"(?<year>(?:19|20)[0-9]{2})(?<month>[0-9]{2})(?<day>[0-9]{2})[t ]?" + _COMPACT_CLOCK,
]
_DAY_FIRST = rf"{_DAY}[/-]{_MONTH}[/-]{_YEAR}{_THEN_CLOCK}"
_MONTH_FIRST = rf"{_MONTH}[/-]{_DAY}[/-]{_YEAR}{_THEN_CLOCK}"
_MONTHS = {name: str(number + 1) for number, name in enumerate(
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
)}  # fmt: skip

Times = tuple[NDArray[np.int64], NDArray[np.uint8]]
"""Microseconds, and the outcome of reading each value."""


class TimeReader:
    def __init__(self, settings: InputSettings) -> None:
        self._zone = settings.time_zone
        self._order = settings.date_order
        self._format = settings.time_format or ""
        self._unit_digits = _UNIT_DIGITS.get(self._format, BY_SIZE)
        try:
            if "%" in self._format:
                _by_format(pl.Series(["0"]), self._format)
        except pl.exceptions.PolarsError as error:
            raise UsageError(f"input.time_format: {str(error).splitlines()[0]}") from None

    def read(self, column: pl.Series, name: str) -> tuple[NDArray[np.int64], NDArray[np.bool_], Problems]:
        """The times, which of them could be read, and why not where a value was there."""
        doubtful: set[int] = set()
        if column.dtype == pl.Datetime:
            micros, outcomes = _from_datetimes(column)
        else:
            column = as_text(column)
            micros, outcomes = self._read_text(column, doubtful)
        if self._zone != "UTC":
            self._apply_zone(micros, outcomes)
        known = (outcomes != ABSENT) & (outcomes != UNREAD) & (micros >= _EARLIEST_US) & (micros < _LATEST_US)
        if np.count_nonzero(known) + column.null_count() == len(known):
            return micros, known, {}
        rows = np.flatnonzero(~known & (outcomes != ABSENT))
        values = column.gather(rows).to_physical().cast(pl.String)
        problems = {
            row: f"{name} {_cause(value, row in doubtful)}"
            for row, value in zip(rows.tolist(), values, strict=True)
        }
        return micros, known, problems

    def _read_text(self, column: pl.Series, doubtful: set[int]) -> Times:
        micros, outcomes = _from_digits(column, self._unit_digits)
        if "%" in self._format:
            _adopt(micros, outcomes, _from_datetimes(_by_format(column, self._format)))
        elif self._format == "spreadsheet":
            _adopt(micros, outcomes, _from_serials(column))
        if outcomes.max(initial=0) < UNREAD:
            return micros, outcomes

        rows = np.flatnonzero(outcomes == UNREAD)
        rows = rows[
            column.gather(rows).str.contains(r"[0-9]:[0-9]{2}:[0-9]|^[0-9]{8}[T ]?[0-9]{6}").to_numpy()
        ]
        for spelling in _SPELLINGS:
            if len(rows):
                micros[rows], outcomes[rows] = _from_spelling(column.gather(rows), spelling)
                rows = rows[outcomes[rows] == UNREAD]
        if len(rows):
            patterns = {
                "day-first": [_DAY_FIRST],
                "month-first": [_MONTH_FIRST],
                None: [_DAY_FIRST, _MONTH_FIRST],
            }
            readings = [_from_spelling(column.gather(rows), pattern) for pattern in patterns[self._order]]
            (first, first_outcomes), (other, other_outcomes) = readings[0], readings[-1]
            both = (first_outcomes != UNREAD) & (other_outcomes != UNREAD) & (first != other)
            _adopt(first, first_outcomes, readings[-1])
            first_outcomes[both] = UNREAD
            micros[rows], outcomes[rows] = first, first_outcomes
            doubtful.update(rows[both].tolist())
        return micros, outcomes

    def _apply_zone(self, micros: NDArray[np.int64], outcomes: NDArray[np.uint8]) -> None:
        """An hour that comes twice is read as its first; one that clocks skipped, as if they had not yet."""
        rows = np.flatnonzero(outcomes == LOCAL)
        local = pl.first().cast(pl.Datetime("us"))
        now, hour_before = (
            time.dt.replace_time_zone(self._zone, ambiguous="earliest", non_existent="null").dt.epoch("us")
            for time in (local, local - pl.duration(hours=1))
        )
        zoned = pl.coalesce(now, hour_before + HOUR_US, _LATEST_US)
        micros[rows] = pl.DataFrame({"time": micros[rows]}).select(zoned).to_series().to_numpy()


def _from_digits(column: pl.Series, unit_digits: int) -> Times:
    micros, outcomes = np.empty(len(column), np.int64), np.empty(len(column), np.uint8)
    with text_spans(column) as spans:
        read_times(*spans, unit_digits, micros, outcomes)
    return micros, outcomes


def _from_datetimes(column: pl.Series) -> Times:
    outcome = ABSOLUTE if getattr(column.dtype, "time_zone", None) else LOCAL
    micros = column.dt.epoch("us").fill_null(0).to_numpy(writable=True)
    return micros, column.is_not_null().to_numpy() * np.uint8(outcome)


def _by_format(column: pl.Series, pattern: str) -> pl.Series:
    return column.str.to_datetime(pattern.replace(".%f", "%.f"), time_unit="us", strict=False)


def _from_serials(column: pl.Series) -> Times:
    days = pl.first().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    millis = ((days - _SPREADSHEET_DAYS_TO_EPOCH) * (DAY_US // 1000)).round().cast(pl.Int64, strict=False)
    times = pl.when(days.is_between(1, 1e6)).then(millis).cast(pl.Datetime("ms"))
    return _from_datetimes(column.to_frame().select(times).to_series())


def _from_spelling(column: pl.Series, pattern: str) -> Times:
    distinct = column.unique()  # logs spell the same second many times over
    lower, pattern = distinct.str.to_lowercase(), f"^{pattern}$"
    if not lower.str.contains(pattern).any():
        return np.zeros(len(column), np.int64), np.full(len(column), UNREAD, np.uint8)
    parts = lower.str.extract_groups(pattern).struct.unnest()
    year, hour, half = pl.col("year"), pl.col("hour").cast(pl.Int32), pl.col("half")
    offset = pl.coalesce("offset", pl.when(pl.col("utc").is_not_null()).then(pl.lit("Z")), pl.lit(""))
    iso = pl.format(
        "{}-{}-{}T{}:{}:{}{}",
        pl.when(year.str.len_bytes() == 2).then("20" + year).otherwise(year),
        pl.col("month").replace(_MONTHS).str.zfill(2),
        pl.col("day").str.zfill(2),
        pl.when(half.is_null())
        .then(hour)
        .when(hour <= 12)
        .then(hour % 12 + 12 * (half == "pm"))
        .cast(pl.String)
        .str.zfill(2),
        "minute",
        pl.col("second").str.replace("^([0-9]{2})([0-9])", "${1}.${2}"),
        offset,
    )
    # A zone's abbreviation counts only beside its offset: IST is three different zones.
    named_zone = distinct.str.contains(r"(?i)[0-9m]\s[a-z]{3,4}$|[\])]$") & ~distinct.str.starts_with("[")
    spelt = parts.select(pl.when((offset != "") | ~named_zone).then(iso).fill_null("?")).to_series()
    return _from_digits(column.replace_strict(distinct, spelt), BY_SIZE)


def _adopt(micros: NDArray[np.int64], outcomes: NDArray[np.uint8], other: Times) -> None:
    read = (other[1] == ABSOLUTE) | (other[1] == LOCAL)
    micros[read], outcomes[read] = other[0][read], other[1][read]


def _cause(value: str, doubtful: bool) -> str:
    shown = quoted(value)
    if doubtful:
        return f"{DAY_OR_MONTH}: {shown}. Set input.date_order to day-first or month-first"
    if re.fullmatch(r"\d([.,]\d{1,5})?E\+\d\d", value):
        return f"was rounded by a spreadsheet: {shown}. Export the column as text"
    if re.fullmatch(r"\d+[/.-]\d+[/.-]\d+|\d{8}", value):
        return f"has no time of day: {shown}. If another column has it, try --map timestamp=DATE+TIME"
    if re.fullmatch(r"\d+:\d+:[\d.]+", value):
        return f"has no date: {shown}. If another column has it, try --map timestamp=DATE+TIME"
    if re.fullmatch(r"\d+[/.-]\w+[/.-]\d+ \d+:\d+( ?[AP]M)?|\d{12}", value):
        return f"has no seconds: {shown}. Export them, or set input.time_format to do without"
    return f"is not a time: {shown}. For an unusual spelling, set input.time_format"
