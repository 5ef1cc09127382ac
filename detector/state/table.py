"""A fixed-size map from keys to rows, which forgets one-off keys first.

Keys are located for a whole batch before any row is touched. A row that changes hands within the batch is
cleared only when its new owner's click comes up, so results do not depend on where batches are cut.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.machine import find_word, furthest_behind, prefetch
from detector.state.arrays import Arrays, Mask, Rows, State
from detector.state.hashing import Keys, pair_key

Slots = NDArray[np.int32]
"""Per click: twice the row's number, plus 1 if the row is new to its key; -1 if there is no key."""

_WAYS = 8  # a bucket's tags and stamps fill one cache line
_LOOKAHEAD = 24


class Table:
    INDEX_BYTES = 8
    """For each key, on top of its rows."""

    def __init__(self, state: State, name: str, keys: int) -> None:
        self._state, self._name, self._capacity = state, name, max(1, keys // _WAYS) * _WAYS
        self._index = state.zeros(f"{name}.index", 2 * self._capacity, np.uint32, restored=False)
        self._usage = state.zeros(f"{name}.usage", 3, np.int64)
        self._rows: dict[str, Rows] = {}

    @property
    def usage(self) -> Keys:
        """How many keys it holds, and how many it has evicted."""
        return self._usage[:2]

    def rows(self, name: str, dtype: np.dtype[Any]) -> Rows:
        """A row per key. The extra last one stays blank, to clear others with."""
        name = f"{self._name}.{name}"
        self._rows[name] = self._state.zeros(name, self._capacity + 1, dtype, restored=False)
        return self._rows[name]

    def locate(self, keys: Keys, partners: Keys | None = None) -> Slots:
        """Find or make a row for each key, or for each pair of a key and its partner."""
        slots = np.empty(len(keys), np.int32)
        _locate(self._index, self._usage, keys, keys if partners is None else partners, slots)
        return slots

    def restore(self, arrays: Arrays) -> None:
        """Call once the state is restored. The saved table may be of another size, or have other rows."""
        index = arrays.get(f"{self._name}.index", np.zeros_like(self._index)).view(np.uint32)
        sources: Keys | slice = slice(None)
        if len(index) != len(self._index):
            index, sources = _resized(index, self._capacity, int(self._usage[2]))
            self._usage[0] = np.count_nonzero(sources >= 0)
        self._index[:] = index
        for name, rows in self._rows.items():
            rows[:] = arrays[name].view(rows.dtype)[sources] if name in arrays else rows[-1]


def _resized(index: NDArray[np.uint32], capacity: int, tick: int) -> tuple[NDArray[np.uint32], Keys]:
    """An index of another size, and for each of its rows the old one's number, or -1 for the blank.

    A key is known only by its bucket and tag, so it is copied to every new bucket that its old one overlaps.
    The copies that no lookup finds are evicted in time.
    """
    tags, stamps = index.reshape(-1, 2, _WAYS).swapaxes(0, 1).reshape(2, -1)
    old, new, held = len(tags) // _WAYS, capacity // _WAYS, np.flatnonzero(tags)
    first, last = held // _WAYS * new // old, ((held // _WAYS + 1) * new - 1) // old
    copies = last - first + 1
    held, buckets = held.repeat(copies), (last + 1 - copies.cumsum()).repeat(copies) + np.arange(copies.sum())
    leads = np.minimum((stamps[held].astype(np.int64) - tick).astype(np.int32), 2 * capacity).astype(np.int64)
    order = np.lexsort((-leads, buckets))
    ways = np.arange(len(order)) - np.searchsorted(buckets[order], buckets[order])
    kept, ways = order[ways < _WAYS], ways[ways < _WAYS]
    resized, sources = np.zeros((new, 2, _WAYS), np.uint32), np.full(capacity + 1, -1)
    resized[buckets[kept], 0, ways], resized[buckets[kept], 1, ways] = tags[held[kept]], tick + leads[kept]
    sources[buckets[kept] * _WAYS + ways] = held[kept]
    return resized.ravel(), sources


@kernel
def _locate(index: NDArray[np.uint32], usage: Keys, keys: Keys, partners: Keys, slots: Slots) -> None:
    buckets, count = len(index) // (2 * _WAYS), len(keys)
    tags = np.empty(count, np.uint32)
    for i in range(count):
        key = pair_key(keys[i], partners[i])
        bucket = ((key >> 33) & 0x7FFFFFFF) * buckets >> 31
        tags[i], slots[i] = key, bucket * 2 * _WAYS if keys[i] != 0 and partners[i] != 0 else -1

    reprieve = 2 * buckets * _WAYS  # a key seen twice outlives this many lookups' worth of newcomers
    entries, evictions, tick = usage[0], usage[1], usage[2]
    for i in range(count):
        prefetch(index, slots[min(i + _LOOKAHEAD, count - 1)])
        base = slots[i]
        if base < 0:
            continue
        tick += 1
        # Whether a key is known is a coin toss, so all three ways are found, and picked without a branch.
        known, empty = find_word(index, base, tags[i]), find_word(index, base, 0)
        earliest = tick + reprieve - furthest_behind(index, base + _WAYS, tick + reprieve)
        new, full = known // _WAYS, empty // _WAYS
        way = known + new * (empty + full * (find_word(index, base + _WAYS, earliest) - _WAYS) - _WAYS)
        index[np.uint64(base + way)] = tags[i]
        index[np.uint64(base + _WAYS + way)] = tick + reprieve * (1 - new)
        slots[i] = base + 2 * way + new
        entries += new & ~full
        evictions += new & full
    usage[0], usage[1], usage[2] = entries, evictions, tick


def new_keys(slots: Slots) -> Mask:
    """Which clicks have a key that the table did not hold."""
    new: Mask = (slots > 0) & (slots & 1 == 1)
    return new


@inlined
def row_of(rows: Rows, slots: Slots, i: int) -> Any:
    """Click i's row, blank if it is new. The click must have a key."""
    prefetch(rows, slots[min(i + _LOOKAHEAD, len(slots) - 1)] >> 1)
    number = np.uint64(slots[i] >> 1)
    if slots[i] & 1:
        rows[number] = rows[np.uint64(len(rows) - 1)]
    return rows[number]
