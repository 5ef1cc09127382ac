"""Holds decoded records back until it is their turn in event-time order."""

import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.events.batch import ClickBatch, readable_rows
from detector.kafka.decoding import schema_id_headers
from detector.kafka.ordering import LOOKAHEAD, NO_TIME, interleave
from detector.kafka.records import Records, joined
from detector.kafka.topics import Offsets

Decode = Callable[[Records], ClickBatch]
Item = TypeVar("Item")
Original = tuple[bytes | None, bytes | None, bytes | None, int | None]
"""A record's key, value and schema id header; and its size, if it was too large to be read."""

_HELD_BYTES = 6 << 20
_MOST_HELD_BYTES = 16 << 20
_LOOKAHEAD_BYTES = 512 << 10
_SPENT_BYTES = 18 << 20
_ROW_BYTES = 256  # what even a short record takes, once decoded
_BATCH_ROWS = 32768

# The rows of the table of waiting records.
_PARTITION, _OFFSET, _SENT_MS, _TIME, _BYTES, _CHUNK, _ROW = range(7)


@dataclass(slots=True)
class _Chunk:
    """Records that were decoded together."""

    records: Records
    batch: ClickBatch
    waiting_bytes: int


class Merged:
    """Clicks in the order they are to be judged, and the records they came from."""

    def __init__(self, chunks: dict[int, _Chunk], table: NDArray[np.int64]) -> None:
        self.partitions: NDArray[np.int64] = table[_PARTITION]
        self.offsets: NDArray[np.int64] = table[_OFFSET]
        self.times_ms: NDArray[np.int64] = table[_SENT_MS]
        self._chunks = list(chunks.values())
        self._chunk_of, self._row_of = np.searchsorted(list(chunks), table[_CHUNK]), table[_ROW]
        sizes = np.array([len(chunk.records) for chunk in self._chunks])
        rows = (np.cumsum(sizes) - sizes)[self._chunk_of] + self._row_of
        frame = reduce(pl.DataFrame.vstack, (chunk.batch.frame for chunk in self._chunks))
        if (np.diff(rows) == 1).all():
            self.frame = frame.slice(int(rows[0]), len(rows))
        else:
            # Column by column, since a frame would hand the work to Polars' threads and wait for a core.
            index = pl.Series(rows.astype(np.uint32))
            self.frame = pl.DataFrame([column[index] for column in frame.get_columns()])

    @property
    def batch(self) -> ClickBatch:
        return ClickBatch(self.frame, self._events)

    def originals(self, rows: NDArray[np.int64]) -> list[Original]:
        """These rows' records, as they were sent."""

        def read(chunk: _Chunk, own_rows: NDArray[np.int64]) -> list[Original]:
            records = chunk.records.take(own_rows)
            members = (records.keys(), records.values(), schema_id_headers(records), records.unread_sizes())
            return list(zip(*members, strict=True))

        return self._collect(rows, read)

    def _events(self, rows: NDArray[np.int64]) -> list[bytes]:
        return self._collect(rows, lambda chunk, own_rows: chunk.batch.events(own_rows))

    def _collect(
        self, rows: NDArray[np.int64], read: Callable[[_Chunk, NDArray[np.int64]], list[Item]]
    ) -> list[Item]:
        chunk_of, row_of = self._chunk_of[rows], self._row_of[rows]
        order = np.lexsort((row_of, chunk_of))
        items: list[Item] = []
        for index in np.unique(chunk_of).tolist():
            items += read(self._chunks[index], row_of[order[chunk_of[order] == index]])
        return [items[index] for index in np.argsort(order).tolist()]


class Merge:
    """Memory is bounded as long as only the partitions that `wanted` names are added to."""

    def __init__(self, partitions: Collection[int], decode: Decode) -> None:
        self._partitions = sorted(partitions)
        self._decode = decode
        count = len(partitions)
        self._share_bytes = max(_HELD_BYTES // count, min(_LOOKAHEAD_BYTES, _MOST_HELD_BYTES // count))
        self._chunks: dict[int, _Chunk] = {}
        self._chunk_numbers = itertools.count()
        self._set_table(np.empty((7, 0), np.int64))

    def wanted(self) -> list[int]:
        """The partitions that there is room for more of."""
        return [partition for partition, full in zip(self._partitions, self._full, strict=True) if not full]

    def first_waiting(self) -> Offsets:
        firsts = self._bounds[:-1][self._bounds[:-1] < self._bounds[1:]]
        return dict(zip(*self._table[:2, firsts].tolist(), strict=True))

    def add(self, records: Records) -> None:
        """Take each partition's next records, in offset order."""
        self._free_spent_chunks()
        sizes = np.maximum(records.sizes, _ROW_BYTES)
        number = self._add_chunk(records, int(sizes.sum()))
        times = event_times(self._chunks[number].batch.frame)
        origins = (np.full(len(records), number), np.arange(len(records)))
        new = np.stack([records.partitions, records.offsets, records.times_ms, times, sizes, *origins])
        table = np.concatenate([self._table, new], axis=1)
        self._set_table(table.take(np.argsort(table[_PARTITION], kind="stable"), axis=1))

    def release(self, fetched: Offsets, ends: Offsets, limits: Offsets | None) -> Merged | None:
        """The next records whose turn has come, if any.

        `fetched` is how far each partition has been added, and `ends` where it stops for now: one that is at
        its end holds nothing up. Records from `limits` on stay behind.
        """
        heads, stops, awaited = self._bounds[:-1], self._bounds[1:].copy(), []
        for index, partition in enumerate(self._partitions):
            head, stop = int(heads[index]), int(stops[index])
            allowed, complete = stop - head, fetched[partition] >= ends[partition]
            sure = allowed if complete else max(allowed - LOOKAHEAD, self._full[index] * (allowed + 1) // 2)
            if limits is not None:
                allowed = int(self._table[_OFFSET, head:stop].searchsorted(limits[partition]))
                complete |= fetched[partition] >= limits[partition]
            stops[index] = head + min(allowed, sure)
            awaited.append(not complete or sure < allowed)
        order = np.empty(min(_BATCH_ROWS, int((stops - heads).sum())), np.int64)
        scratch = np.empty((2, len(stops)), np.int64)
        count = interleave(self._table[_TIME], self._bounds, stops, np.array(awaited), scratch, order)
        return self._remove(order[:count]) if count else None

    def _remove(self, rows: NDArray[np.int64]) -> Merged:
        table, oldest = self._table.take(rows, axis=1), next(iter(self._chunks))
        taken_bytes = np.bincount(table[_CHUNK] - oldest, table[_BYTES])
        chunks = {number: self._chunks[number] for number in (np.flatnonzero(taken_bytes) + oldest).tolist()}
        for number, chunk in chunks.items():
            chunk.waiting_bytes -= int(taken_bytes[number - oldest])
            if not chunk.waiting_bytes:
                del self._chunks[number]
        waiting = np.ones(self._table.shape[1], np.bool_)
        waiting[rows] = False
        self._set_table(self._table.compress(waiting, axis=1))
        return Merged(chunks, table)

    def _set_table(self, table: NDArray[np.int64]) -> None:
        self._table = table
        self._bounds = np.append(table[_PARTITION].searchsorted(self._partitions), table.shape[1])
        held = np.diff(np.append(0, np.cumsum(table[_BYTES]))[self._bounds])
        self._full: list[bool] = (held >= self._share_bytes).tolist()

    def _add_chunk(self, records: Records, waiting_bytes: int) -> int:
        number = next(self._chunk_numbers)
        self._chunks[number] = _Chunk(records, self._decode(records), waiting_bytes)
        return number

    def _free_spent_chunks(self) -> None:
        """A sparse partition's last few records would keep whole chunks alive, so decode those anew."""
        spent = {
            number: chunk
            for number, chunk in self._chunks.items()
            if 2 * chunk.waiting_bytes < len(chunk.records.buffer)
        }
        if sum(len(chunk.records.buffer) for chunk in spent.values()) <= _SPENT_BYTES:
            return
        rows = [np.flatnonzero(self._table[_CHUNK] == number) for number in spent]
        parts = [
            self._chunks.pop(number).records.take(self._table[_ROW, own])
            for number, own in zip(spent, rows, strict=True)
        ]
        moved = np.concatenate(rows)
        self._table[_CHUNK, moved] = self._add_chunk(joined(parts), int(self._table[_BYTES, moved].sum()))
        self._table[_ROW, moved] = np.arange(len(moved))


def event_times(frame: pl.DataFrame) -> NDArray[np.int64]:
    """Each row's time in microseconds, or `NO_TIME` where it is no readable click."""
    times, readable = frame.get_column("timestamp"), readable_rows(frame)
    if readable.all():
        return times.to_numpy()
    return np.where(readable, times.fill_null(NO_TIME).to_numpy(), NO_TIME)
