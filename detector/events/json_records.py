"""JSON records as a table, one row each whatever they hold, and one column for each spelling of a key.

Polars reads a few hundred records at a time as one array, and refuses them all for one that is bad. Then a
validator picks out the likely culprits, which are read one by one in Python, and the rest go through again.
"""

import secrets
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.events import json_bytes
from detector.events.batch import TIME_FIELDS
from detector.events.json_shape import (
    Key,
    Shape,
    key_name,
    oversized_numbers,
    parse_slowly,
    too_many_spellings,
)
from detector.events.mapping import FieldMapping
from detector.events.names import normalised
from detector.events.reader import EventReader
from detector.events.text import Problems, too_large

# Every record gets this key, which no sender can know. If each row then has it, no broken record has
# swallowed a neighbour or split in two.
_SEAL = secrets.token_hex(6)
_SALT = secrets.randbits(62)
_OPENING = f'{{"{_SEAL}":0,'.encode()
_EMPTY = _OPENING[:-1] + b"}"
_CHUNK_BYTES = 2**19  # what Polars builds from this much stays in the processor's cache
_PUNCTUATION = b'" _-.:@'

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class JsonTable:
    tables: list[pl.DataFrame]
    """Consecutive rows. There is one, unless it would need a column for each of endless spellings."""
    faults: Problems
    text: memoryview
    offsets: NDArray[np.int64]
    rewritten: dict[int, bytes]
    """Records that were not strict JSON as they came."""

    def stretches(self) -> Iterator[tuple[slice, "JsonTable"]]:
        """The rows of each table, and those alone, counted from 0."""
        first = 0
        for table in self.tables:
            rows = slice(first, first + table.height)
            faults, rewritten = _within(self.faults, rows), _within(self.rewritten, rows)
            yield rows, JsonTable([table], faults, self.text, self.offsets[first : rows.stop + 1], rewritten)
            first = rows.stop

    def read_by(
        self, reader: EventReader, faults: Problems, record_times_ms: NDArray[np.int64] | None = None
    ) -> pl.DataFrame:
        """As `EventReader.read`. `faults` are the rows that were refused before they became JSON."""
        if len(self.tables) == 1:
            return reader.read(self.tables[0], self.faults | faults, record_times_ms)
        frames = [
            reader.read(
                part.tables[0], part.faults, None if record_times_ms is None else record_times_ms[rows]
            )
            for rows, part in replace(self, faults=self.faults | faults).stretches()
        ]
        return pl.concat(frames, rechunk=True)

    def events(self, rows: NDArray[np.int64]) -> list[bytes]:
        starts, ends = self.offsets[rows] + len(_OPENING), self.offsets[rows + 1] - 2
        text = self.text
        events = [b"{" + text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        if self.rewritten:
            return [self.rewritten.get(row, event) for row, event in zip(rows.tolist(), events, strict=True)]
        return events


class JsonRecords:
    def __init__(self, mapping: FieldMapping, max_record_bytes: int, keep: Collection[str] = ()) -> None:
        keep = (*keep, *(name.replace(".", "_") for name in keep))  # a.b may be one key, as it may for --map
        self._wanted = mapping.wanted_paths() | {tuple(map(normalised, name.split("."))) for name in keep}
        self._times = mapping.wanted_paths(TIME_FIELDS)
        self._steps = {step for path in self._wanted for step in path}
        self._limit = max_record_bytes
        fields = mapping.locate(tuple(sorted(self._wanted))).fields.values()
        sources = {source for ranks in fields for rank in ranks for source in rank}
        sources |= {(path,) for path in self._wanted}
        self._too_many = lru_cache(maxsize=64)(lambda keys: too_many_spellings(keys, sources))
        self._found = np.empty((0, 3), np.int64)
        self._shape = lru_cache(maxsize=64)(lambda keys: Shape(keys, self._wanted, self._times))
        self._causes = {
            json_bytes.NO_VALUE: "no value: a tombstone",
            json_bytes.BLANK: "empty value",
            json_bytes.TOO_LARGE: too_large(max_record_bytes),
            json_bytes.NO_OBJECT: "not a JSON object",
            json_bytes.CUT_SHORT: "not valid JSON: it does not end with a brace",
            json_bytes.TOO_DEEP: f"nested too deeply: more than {json_bytes.MAX_DEPTH} levels",
        }

    def read_list(self, records: list[bytes]) -> JsonTable:
        lengths = np.fromiter(map(len, records), np.int64, len(records))
        return self.read(np.frombuffer(b"".join(records), np.uint8), lengths.cumsum() - lengths, lengths)

    def read(
        self, buffer: NDArray[np.uint8], starts: NDArray[np.int64], lengths: NDArray[np.int64]
    ) -> JsonTable:
        count = len(starts)
        source = buffer.view()
        source.flags.writeable = False  # or the kernel would be compiled once for each kind of buffer
        size = int(lengths.sum(where=lengths <= self._limit)) + count * (len(_OPENING) + 3)
        text = np.empty(size, np.uint8)
        offsets, states = np.empty(count + 1, np.int64), np.empty(count, np.uint8)
        opening = np.frombuffer(_OPENING, np.uint8)
        json_bytes.pack(source, starts, lengths, self._limit, opening, text, offsets, states)

        result = JsonTable([], {}, text.data, offsets, {})
        for row in np.flatnonzero(states).tolist():
            if states[row] != json_bytes.UNUSUAL:
                result.faults[row] = self._causes[states[row]]
            elif self._parsed_slowly(result, row) is None:
                text[offsets[row] : offsets[row + 1] - 2] = ord(" ")
                result.text[offsets[row] : offsets[row] + len(_EMPTY)] = _EMPTY
        cuts = [0, count]
        if offsets[-1] > _CHUNK_BYTES:
            cuts = sorted({count, *offsets.searchsorted(range(0, offsets[-1], _CHUNK_BYTES)).tolist()})
        parts = [part for first, last in pairwise(cuts) for part in self._parts(result, first, last)]
        groups: list[list[pl.DataFrame]] = [[]]
        shared: frozenset[Key] = frozenset()
        for first, last, keys in parts:
            if self._too_many(shared := shared | keys):
                groups.append([])
                shared = keys
            groups[-1].append(self._read_rows(result, first, last, keys))
        for group in groups:
            result.tables.append(_stacked(group))
            result.tables[-1].drop_in_place(_SEAL)
        return result

    def _parts(self, batch: JsonTable, first: int, last: int) -> list[tuple[int, int, frozenset[Key]]]:
        """Stretches of rows, each with its keys."""
        keys = self._keys(batch.text[batch.offsets[first] : batch.offsets[last]])
        if not self._too_many(keys):
            return [(first, last, keys)]
        if last - first == 1:
            batch.faults[first] = "too many spellings of the same keys"
            return [(first, last, frozenset())]
        middle = (first + last) // 2
        return self._parts(batch, first, middle) + self._parts(batch, middle, last)

    def _read_rows(self, batch: JsonTable, first: int, last: int, keys: frozenset[Key]) -> pl.DataFrame:
        if first == last:
            return pl.DataFrame(schema=[_SEAL])
        start, end, shape = batch.offsets[first], batch.offsets[last], self._shape(keys)
        table = _parse([batch.text[start : end - 2]], shape, last - first)
        if table is not None:
            return table
        text, bounds = bytes(batch.text[start:end]), (batch.offsets[first : last + 1] - start).tolist()
        records = [text[start : end - 2] for start, end in pairwise(bounds)]
        for suspects in (shape.invalid, oversized_numbers, lambda records: range(len(records))):
            for index in suspects(records):
                records[index] = self._mended(batch, first + index, shape)
            if (table := _parse(records, shape, last - first)) is not None:
                return table
        raise AssertionError("a mended record holds only text and finite numbers")

    def _mended(self, batch: JsonTable, row: int, shape: Shape) -> bytes:
        event = None if row in batch.faults else self._parsed_slowly(batch, row)
        return msgspec.json.encode({_SEAL: 0, **shape.fitted(event or {})})

    def _parsed_slowly(self, batch: JsonTable, row: int) -> dict[str, object] | None:
        record = b"{" + batch.text[batch.offsets[row] + len(_OPENING) : batch.offsets[row + 1] - 2]
        try:
            event, strict = parse_slowly(record)
        except ValueError as error:
            batch.faults[row] = str(error)
            return None
        if strict is not record:
            batch.rewritten[row] = strict
        return event

    def _keys(self, records: memoryview) -> frozenset[Key]:
        text = np.frombuffer(records, np.uint8)
        if len(self._found) < len(text) // 2:
            self._found = np.empty((len(text), 3), np.int64)  # only the few rows that are written get memory
        found = self._found
        count = json_bytes.find_keys(text, _SALT, np.zeros(2048, np.int64), found)
        keys = ((bytes(records[start:end]), opener) for start, end, opener in found[:count].tolist())
        return frozenset(key for key in keys if self._is_wanted(key[0]))

    def _is_wanted(self, written: bytes) -> bool:
        # Records whose keys are ids bring endless names, which a cheap look rules out.
        letters = written.lower().translate(None, _PUNCTUATION)
        if letters.isalnum() and letters.decode() not in self._steps and not letters.endswith(b"utc"):
            return False
        return normalised(key_name(written)) in self._steps


def _stacked(tables: list[pl.DataFrame]) -> pl.DataFrame:
    return tables[0] if len(tables) == 1 else pl.concat(tables, how="diagonal_relaxed", rechunk=True)


def _within(by_row: dict[int, Item], rows: slice) -> dict[int, Item]:
    """Those of some rows, counted from the first. It walks whichever is shorter."""
    first, last = rows.start, rows.stop
    walked = by_row if len(by_row) <= last - first else range(first, last)
    return {row - first: by_row[row] for row in walked if first <= row < last and row in by_row}


def _parse(records: list[bytes] | list[memoryview], shape: Shape, count: int) -> pl.DataFrame | None:
    array = b"".join((b"[", records[0] if len(records) == 1 else b",\n".join(records), b"]"))
    try:
        table = pl.read_json(array, schema={_SEAL: pl.Int8, **shape.schema})
    except pl.exceptions.PolarsError:
        return None
    return table if table.height == count and not table.get_column(_SEAL).null_count() else None
