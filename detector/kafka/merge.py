"""Holds decoded records back until it is their turn in event-time order."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.clicks.batch import ClickBatch
from detector.kafka.ordering import LOOKAHEAD, NO_TIME, clamp, interleave
from detector.kafka.records import Records, joined
from detector.kafka.topics import Offsets

Decode = Callable[[Records], ClickBatch]
Item = TypeVar("Item")

_HELD_BYTES = 4 << 20
_LEAST_SHARE_BYTES = 512 << 10
_PINNED_BYTES = 24 << 20
_ROW_BYTES = 64
_BATCH_ROWS = 16384

# The rows of the table of waiting records. A serial number finds a record's chunk, and its row there.
_PARTITION, _OFFSET, _SENT_MS, _TIME, _BYTES, _SERIAL = range(6)


@dataclass(frozen=True, slots=True)
class _Chunk:
    """Records that were decoded together."""

    first_serial: int
    records: Records
    batch: ClickBatch


class Merged:
    """Clicks in the order they are to be judged, and the records they came from."""

    def __init__(self, chunks: list[_Chunk], table: NDArray[np.int64]) -> None:
        self.partitions: NDArray[np.int64] = table[_PARTITION]
        self.offsets: NDArray[np.int64] = table[_OFFSET]
        self.times_ms: NDArray[np.int64] = table[_SENT_MS]
        self._chunks = chunks
        firsts = np.array([chunk.first_serial for chunk in chunks])
        self._chunk_of = np.searchsorted(firsts, table[_SERIAL], side="right") - 1
        self._row_of = table[_SERIAL] - firsts[self._chunk_of]
        sizes = np.array([len(chunk.records) for chunk in chunks])
        rows = (np.cumsum(sizes) - sizes)[self._chunk_of] + self._row_of
        frame = reduce(pl.DataFrame.vstack, (chunk.batch.frame for chunk in chunks))
        if (np.diff(rows) == 1).all():
            self.frame = frame.slice(int(rows[0]), len(rows))
        else:
            # Column by column, since a frame would hand the work to Polars' threads and wait for a core.
            index = pl.Series(rows.astype(np.uint32))
            self.frame = pl.DataFrame([column[index] for column in frame.get_columns()])

    @property
    def batch(self) -> ClickBatch:
        return ClickBatch(self.frame, self._events)

    def originals(self, rows: NDArray[np.int64]) -> list[tuple[bytes | None, bytes | None]]:
        """The keys and values of these rows, as they were sent."""

        def pairs(chunk: _Chunk, own_rows: NDArray[np.int64]) -> list[tuple[bytes | None, bytes | None]]:
            records = chunk.records.take(own_rows)
            return list(zip(records.keys(), records.values(), strict=True))

        return self._collect(rows, pairs)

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
        self._share_bytes = max(_HELD_BYTES // len(partitions), _LEAST_SHARE_BYTES)
        self._chunks: list[_Chunk] = []
        self._next_serial = 0
        self._set_table(np.empty((6, 0), np.int64))

    def wanted(self) -> list[int]:
        """The partitions that there is room for more of."""
        return [partition for partition, full in zip(self._partitions, self._full, strict=True) if not full]

    def first_waiting(self) -> Offsets:
        firsts = self._bounds[:-1][self._bounds[:-1] < self._bounds[1:]]
        return dict(zip(*self._table[:2, firsts].tolist(), strict=True))

    def add(self, records: Records) -> None:
        """Take each partition's next records, in offset order."""
        if sum(len(chunk.records.buffer) for chunk in self._chunks) > _PINNED_BYTES + 2 * self._bytes:
            records = joined([*self._take_back(), records])
        batch = self._decode(records)
        serials = self._next_serial + np.arange(len(records))
        self._chunks.append(_Chunk(self._next_serial, records, batch))
        self._next_serial += len(records)
        sizes = np.maximum(records.sizes, _ROW_BYTES)
        new = [
            records.partitions,
            records.offsets,
            records.times_ms,
            event_times(batch.frame),
            sizes,
            serials,
        ]
        table = np.concatenate([self._table, np.stack(new)], axis=1)
        self._set_table(table.take(np.argsort(table[_PARTITION], kind="stable"), axis=1))

    def release(self, fetched: Offsets, ends: Offsets, limits: Offsets | None) -> Merged | None:
        """The next records whose turn has come, if any.

        `fetched` is how far each partition has been added, and `ends` where it stops for now: one that is at
        its end holds nothing up. Records from `limits` on stay behind.
        """
        heads, stops, awaited = self._bounds[:-1].copy(), self._bounds[1:].copy(), []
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
        if not len(order) or (np.array(awaited) & (stops == heads)).any():
            return None
        times = np.empty(self._table.shape[1], np.int64)
        clamp(self._table[_TIME], self._bounds, times)
        order = order[: interleave(times, heads, stops, np.array(awaited), order)]
        merged = Merged(self._chunks, self._table.take(order, axis=1))
        waiting = np.ones(len(times), np.bool_)
        waiting[order] = False
        self._set_table(self._table.compress(waiting, axis=1))
        return merged

    def _set_table(self, table: NDArray[np.int64]) -> None:
        self._table = table
        self._bounds = np.append(table[_PARTITION].searchsorted(self._partitions), table.shape[1])
        held = np.diff(np.append(0, np.cumsum(table[_BYTES]))[self._bounds])
        self._bytes = int(held.sum())
        self._full: list[bool] = (held >= self._share_bytes).tolist()
        self._chunks = [chunk for chunk in self._chunks if len(self._waiting_rows(chunk))]

    def _waiting_rows(self, chunk: _Chunk) -> NDArray[np.int64]:
        rows: NDArray[np.int64] = self._table[_SERIAL] - chunk.first_serial
        return rows[(rows >= 0) & (rows < len(chunk.records))]

    def _take_back(self) -> list[Records]:
        """Empty the merge. Decoding a sparse partition's records again frees the chunks that they pin."""
        parts = []
        for chunk in self._chunks:
            records = chunk.records.take(self._waiting_rows(chunk))
            parts += [records.take(records.partitions == each) for each in np.unique(records.partitions)]
        self._set_table(self._table[:, :0])
        return parts


def event_times(frame: pl.DataFrame) -> NDArray[np.int64]:
    """Each row's time in microseconds, or `NO_TIME` where it is no readable click."""
    times, rejections, skipped = map(frame.get_column, ("timestamp", "rejection", "skipped"))
    if rejections.null_count() == len(frame) and not skipped.any():
        return times.to_numpy()
    unreadable = rejections.is_not_null() | skipped.fill_null(False)
    return np.where(unreadable.to_numpy(), NO_TIME, times.fill_null(NO_TIME).to_numpy())
