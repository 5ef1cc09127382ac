"""JSON records as a table, one row each whatever they hold.

Polars reads a few hundred records at a time as one array, and refuses them all for one that is bad. Then a
validator picks out the likely culprits, which are read one by one in Python, and the rest go through again.
"""

import secrets
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.clicks import json_bytes
from detector.clicks.batch import TIME_FIELDS
from detector.clicks.cells import leaves
from detector.clicks.json_shape import Key, Shape, key_name, oversized_numbers, parse_slowly
from detector.clicks.mapping import FieldMapping
from detector.clicks.names import normalised
from detector.clicks.text import Problems, too_large

# Every record gets this key, which no sender can know. If each row then has it, no broken record has
# swallowed a neighbour or split in two.
_SEAL = secrets.token_hex(6)
_SALT = secrets.randbits(62)
_OPENING = f'{{"{_SEAL}":0,'.encode()
_EMPTY = _OPENING[:-1] + b"}"
_CHUNK_BYTES = 2**19  # what Polars builds from this much stays in the processor's cache
# Endless spellings of one name must not make a table of rows times spellings.
_MOST_COLUMNS = 256
_MOST_SPELLINGS = 4
_PUNCTUATION = b'" _-.:@'


@dataclass(frozen=True, slots=True)
class JsonTable:
    table: pl.DataFrame
    faults: Problems
    text: memoryview
    offsets: NDArray[np.int64]
    rewritten: dict[int, bytes]
    """Records that were not strict JSON as they came."""

    def events(self, rows: NDArray[np.int64]) -> list[bytes]:
        starts, ends = self.offsets[rows] + len(_OPENING), self.offsets[rows + 1] - 2
        text = self.text
        events = [b"{" + text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        if self.rewritten:
            return [self.rewritten.get(row, event) for row, event in zip(rows.tolist(), events, strict=True)]
        return events


class JsonRecords:
    def __init__(self, mapping: FieldMapping, max_record_bytes: int, keep: Iterable[str] = ()) -> None:
        self._wanted = mapping.wanted_paths() | {tuple(map(normalised, name.split("."))) for name in keep}
        self._times = mapping.wanted_paths(TIME_FIELDS)
        self._steps = {step for path in self._wanted for step in path}
        self._limit = max_record_bytes
        self._found = np.empty((0, 3), np.int64)
        self._shape = lru_cache(maxsize=64)(lambda keys: Shape(keys, self._wanted, self._times))
        self._causes = {
            json_bytes.NO_VALUE: "no value: a tombstone",
            json_bytes.BLANK: "empty value",
            json_bytes.TOO_LARGE: too_large(max_record_bytes),
            json_bytes.NO_OBJECT: "not a JSON object",
            json_bytes.CUT_SHORT: "not valid JSON: it does not end with a brace",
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

        result = JsonTable(pl.DataFrame(), {}, text.data, offsets, {})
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
        tables = [self._read_rows(result, *part) for part in parts]
        if _most_spellings(frozenset().union(*(keys for _, _, keys in parts))) > _MOST_SPELLINGS:
            tables = list(map(_respelt, tables))
        table = tables[0] if len(tables) == 1 else pl.concat(tables, how="diagonal_relaxed", rechunk=True)
        table.drop_in_place(_SEAL)
        return JsonTable(table, result.faults, result.text, offsets, result.rewritten)

    def _parts(self, batch: JsonTable, first: int, last: int) -> list[tuple[int, int, frozenset[Key]]]:
        """Stretches of rows, each with its keys."""
        keys = self._keys(batch.text[batch.offsets[first] : batch.offsets[last]])
        if len(keys) <= _MOST_COLUMNS:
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


@lru_cache(maxsize=64)
def _most_spellings(keys: frozenset[Key]) -> int:
    names = {key_name(written) for written, _ in keys}
    return max(Counter(map(normalised, names)).values(), default=0)


def _respelt(table: pl.DataFrame) -> pl.DataFrame:
    """All spellings of a name in one column, and in a second any value that contradicts the first."""
    columns: dict[str, pl.Series] = {}
    for path, values in leaves(table):
        name = "".join(map(normalised, path))
        if name in columns:
            differing = values.set((values == columns[name]) | columns[name].is_null(), None)
            columns[f"{name}'"] = columns.get(f"{name}'", differing).fill_null(differing)
        columns[name] = columns.get(name, values).fill_null(values)
    return pl.DataFrame(columns)


def _parse(records: list[bytes] | list[memoryview], shape: Shape, count: int) -> pl.DataFrame | None:
    array = b"".join((b"[", records[0] if len(records) == 1 else b",\n".join(records), b"]"))
    try:
        table = pl.read_json(array, schema={_SEAL: pl.Int8, **shape.schema})
    except pl.exceptions.PolarsError:
        return None
    return table if table.height == count and not table.get_column(_SEAL).null_count() else None
