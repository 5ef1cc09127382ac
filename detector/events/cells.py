"""Taking each field's values from the columns that the mapping points to."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.events.currencies import currency_in_name
from detector.events.kinds import EventKind
from detector.events.mapping import Column, Layout, Ranks, Source, spelt
from detector.events.text import (
    LISTED,
    MAX_TEXT_CHARACTERS,
    Problems,
    as_id,
    as_text,
    first_address,
    nulls,
    quoted,
    tidied,
)

TWO_SOURCES = "could be in either of two columns"

_IDS = ("ip", "device_id", "click_id", "publisher_id", "campaign_id", "country", "placement_id")
# What a phone sends when its owner opted out, and what an export writes for nothing.
_NO_DEVICE = r"(?i)^(?:[0-]+|null|none|unknown|undefined|n/?a|nan|\\n)$"
_FALSE = pl.Series([False])


@dataclass(slots=True)
class Picked:
    values: pl.Series
    """Text, except that times and costs keep the type of their column."""
    sources: list[Source]
    """Those that gave any of the values."""
    unread: Problems
    conflicts: Problems


class Cells:
    def __init__(self, columns: dict[Column, pl.Series], layout: Layout, count: int, kind: EventKind) -> None:
        self._layout, self._count, self._types = layout, count, kind.fields
        self._values = {name: columns[name] for name in layout.columns}
        self._flaws: dict[Column, NDArray[np.uint8] | None] = {}
        texts = {}
        for name in (*layout.addresses, *(name for name in layout.columns if name not in layout.addresses)):
            dtype = (column := self._values[name]).dtype
            if isinstance(dtype, pl.String):
                texts[name] = column
            elif not (dtype.is_numeric() or dtype == pl.Datetime):
                texts[name] = as_text(column)
        addresses = len(texts.keys() & layout.addresses)
        for name, tidy in zip(texts, tidied(list(texts.values()), addresses), strict=True):
            self._values[name], self._flaws[name] = tidy

    def field(self, field: str) -> Picked:
        ranks = self._layout.fields[field]
        picked = self._pick(ranks, field)
        has_others = field == "device_id" and sum(map(len, ranks)) > 1
        if has_others and picked.values.str.contains(_NO_DEVICE).any():
            real = self._pick(ranks, field, passing_over=_NO_DEVICE)
            picked.values, picked.sources = (
                _coalesced(real.values, picked.values),
                picked.sources + real.sources,
            )
        if field in self._layout.conditions:
            picked.values = picked.values.clone().scatter(self.failing(field).arg_true(), None)
        if picked.unread:  # of no matter where another source had a value
            empty = picked.values.is_null().to_numpy()
            picked.unread = {row: cause for row, cause in picked.unread.items() if empty[row]}
        return picked

    def currencies(self, sources: list[Source], stated: pl.Series | None) -> pl.Series | None:
        """By row, the currency of the amounts from `sources`. A name like `cost_usd` outranks `stated`."""
        named = [currency_in_name(source[0][-1]) for source in sources]
        if not any(named):
            return stated
        currencies = nulls(self._count) if stated is None else stated
        otherwise = currencies
        for source, currency in zip(reversed(sources), reversed(named), strict=True):
            own = pl.Series([currency]) if currency else otherwise
            currencies = own.zip_with(self._values[source[0]].is_not_null(), currencies)
        return currencies

    def failing(self, subject: str) -> pl.Series:
        """The rows that do not meet the conditions for a field, or for being a click."""
        failing = _FALSE.new_from_index(0, self._count)
        for ranks, pattern, wanted in self._layout.conditions.get(subject, ()):
            failing |= self._pick(ranks, "").values.fill_null("").str.contains(pattern) != wanted
        return failing

    def _pick(self, ranks: Ranks, field: str, passing_over: str | None = None) -> Picked:
        """Per row, the value of the best source that has one."""
        picked, missing = Picked(nulls(self._count), [], {}, {}), self._count
        for rank in ranks:
            rivals = _Rivals(field, picked.values) if len(rank) > 1 else None
            for source in rank:
                values = self._joined(source, field, picked.unread)
                if passing_over:
                    values = values.set(values.str.contains(passing_over).fill_null(False), None)
                if rivals:
                    picked.conflicts |= rivals.add(source, values)
                picked.values = values if missing == self._count else _coalesced(picked.values, values)
                if picked.values.null_count() < missing:
                    picked.sources.append(source)
                    missing = picked.values.null_count()
            if not missing:
                break
        return picked

    def _joined(self, source: Source, field: str, unread: Problems) -> pl.Series:
        """Null where any part is: an id joined without one would lump strangers together."""
        if len(source) == 1:
            return self._part(source[0], field, unread)
        flawed: Problems = {}
        parts = [self._part(name, field, flawed) for name in source]
        if flawed:  # of no matter where another part was not sent
            whole = np.all([self._values[name].is_not_null().to_numpy() for name in source], axis=0)
            unread.update({row: cause for row, cause in flawed.items() if whole[row]})
        joined = pl.concat_str(
            map(as_text, parts), separator=" " if isinstance(self._types.get(field), pl.Int64) else "+"
        )
        return pl.select(joined).to_series()

    def _part(self, name: Column, field: str, unread: Problems) -> pl.Series:
        values, flaws = self._values[name], self._flaws.get(name)
        if isinstance(self._types.get(field), pl.Int64 | pl.Float64):
            return values
        if name not in self._flaws:
            [(values, flaws)] = (
                tidied([as_text(values)]) if values.dtype.is_float() else [(as_text(values), None)]
            )
        if flaws is None:
            return values
        if field not in _IDS:
            return values.str.head(MAX_TEXT_CHARACTERS)
        values, problems = as_id(values, flaws, field)
        unread.update(problems)
        return first_address(values) if field == "ip" and (flaws & LISTED).any() else values


class _Rivals:
    """Sources of one rank. Each is compared with the first that has a value in the row, not with them all."""

    def __init__(self, field: str, outranking: pl.Series) -> None:
        self._field, self._open = field, outranking.is_null()
        self._sources: list[Source] = []
        self._first_values = nulls(len(outranking))
        self._first_sources = np.zeros(len(outranking), np.int64)

    def add(self, source: Source, values: pl.Series) -> Problems:
        """The rows in which this source contradicts an earlier one."""
        texts = as_text(values)
        rows = ((self._first_values != texts) & self._open).arg_true().to_numpy()
        firsts = self._first_sources[rows].tolist()
        causes = {first: _conflict(self._field, self._sources[first], source) for first in set(firsts)}
        self._first_sources[self._first_values.is_null().to_numpy()] = len(self._sources)
        self._first_values = _coalesced(self._first_values, texts)
        self._sources.append(source)
        return {row: causes[first] for row, first in zip(rows.tolist(), firsts, strict=True)}


def leaves(table: pl.DataFrame, parents: Column = ()) -> Iterator[tuple[Column, pl.Series]]:
    """Every column that holds values, however deeply it is nested."""
    for column in table.get_columns():
        if isinstance(column.dtype, pl.Struct):
            yield from leaves(column.struct.unnest(), (*parents, column.name))
        else:
            yield (
                (*parents, column.name),
                column.alias(""),
            )  # Polars would take a name like ^ip$ for a pattern


def _conflict(field: str, one: Source, other: Source) -> str:
    names = f"{quoted(spelt(one))} or {quoted(spelt(other))}"
    return f"{field} {TWO_SOURCES}: {names}. Choose one with --map {field}=COLUMN"


def _coalesced(first: pl.Series, second: pl.Series) -> pl.Series:
    if second.null_count() == len(second):
        return first
    if first.dtype != second.dtype:
        first, second = as_text(first), as_text(second)
    return first.zip_with(first.is_not_null(), second)
