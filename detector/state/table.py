"""A fixed-size map from keys to rows, which forgets one-off keys first.

Keys are located for a whole batch before any row is touched. A row that changes hands within the batch is
cleared only when its new owner's click comes up, so results do not depend on where batches are cut.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.machine import find_word, furthest_behind, prefetch
from detector.state.arrays import Rows, State
from detector.state.hashing import Keys, pair_key

Slots = NDArray[np.int32]
"""Per click: twice the row's number, plus 1 if the row is new to its key; -1 if there is no key."""

_WAYS = 8  # a bucket's tags and stamps fill one cache line
_INDEX_BYTES = 8
_LOOKAHEAD = 24


class Table:
    def __init__(
        self, state: State, name: str, share: float, row_bytes: int, *, tallied: bool = True
    ) -> None:
        """Take `share` of the memory budget, for rows that add up to `row_bytes` a key."""
        buckets = max(1, int(state.budget_bytes * share) // (_WAYS * (row_bytes + _INDEX_BYTES)))
        self._state, self._name, self._capacity = state, name, buckets * _WAYS
        self._index = state.zeros(f"{name}.index", 2 * self._capacity, np.uint32)
        self._tally = state.zeros(f"{name}.usage", 3, np.int64)
        if tallied:
            state.tallies.append(self._tally[:2])

    def rows(self, name: str, dtype: np.dtype[Any]) -> Rows:
        """A row per key. The extra last one stays blank, to clear others with."""
        return self._state.zeros(f"{self._name}.{name}", self._capacity + 1, dtype)

    def locate(self, keys: Keys, partners: Keys | None = None) -> Slots:
        """Find or make a row for each key, or for each pair of a key and its partner."""
        slots = np.empty(len(keys), np.int32)
        _locate(self._index, self._tally, keys, keys if partners is None else partners, slots)
        return slots


@kernel
def _locate(index: NDArray[np.uint32], tally: Keys, keys: Keys, partners: Keys, slots: Slots) -> None:
    buckets, count = len(index) // (2 * _WAYS), len(keys)
    tags = np.empty(count, np.uint32)
    for i in range(count):
        key = pair_key(keys[i], partners[i])
        bucket = ((key >> 33) & 0x7FFFFFFF) * buckets >> 31
        tags[i], slots[i] = key, bucket * 2 * _WAYS if keys[i] != 0 and partners[i] != 0 else -1

    reprieve = 2 * buckets * _WAYS  # a key seen twice outlives this many lookups' worth of newcomers
    entries, evictions, tick = tally[0], tally[1], tally[2]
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
    tally[0], tally[1], tally[2] = entries, evictions, tick


@inlined
def is_new(slot: int) -> bool:
    return slot & 1 == 1


@inlined
def row_of(rows: Rows, slots: Slots, i: int) -> Any:
    """Click i's row, blank if it is new. The click must have a key."""
    prefetch(rows, slots[min(i + _LOOKAHEAD, len(slots) - 1)] >> 1)
    number = np.uint64(slots[i] >> 1)
    if is_new(slots[i]):
        rows[number] = rows[np.uint64(len(rows) - 1)]
    return rows[number]
