"""A click id that has been seen before.

Ids are kept whole in a ring of bytes, and the table only points into it. A repeat is confirmed byte by byte,
so a hash collision or an eviction can hide one but never make one up.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.features.columns import CLICK_ID, Columns
from detector.features.evidence import Signal
from detector.features.hashing import Bytes, Keys, word_at
from detector.features.state import Rows, State, record
from detector.features.table import Slots, Table, row_of

REPEATED_CLICK_ID = Signal(
    "repeated_click_id",
    "click",
    ("click_id",),
    "The click id was seen before; unbillable, not fraud",
    "A copy of a click with the same id, {observed:,.1f} s apart; "
    "only this copy is void, and the original stands",
)

MAX_ID_BYTES = 512

_ENTRY = record(end="i8")  # where its id ends in the ring, counted in words since the stream began
_HEADER_WORDS = 2  # time and length


class Copies(NamedTuple):
    repeated: NDArray[np.bool_]
    gaps: NDArray[np.float32]
    """Seconds between the copy's time and the original's."""

    @property
    def redelivered(self) -> NDArray[np.bool_]:
        """The very same click again, which says nothing more about who clicked."""
        return self.repeated & (self.gaps == 0)  # type: ignore[no-any-return]


class RepeatedIds:
    def __init__(self, state: State, horizon_seconds: int) -> None:
        self._horizon_us = horizon_seconds * 1_000_000
        self._table = Table(state, "click_ids", 0.05, _ENTRY.itemsize)
        self._entries = self._table.rows("entry", _ENTRY)
        words = max(4 * MAX_ID_BYTES // 8, int(0.13 * state.budget_bytes) // 8)
        self._ring = state.zeros("click_ids.ring", 1 << words.bit_length() - 1, np.int64)
        self._written = state.zeros("click_ids.written", 1, np.int64)

    def find(self, columns: Columns) -> Copies:
        copies = Copies(np.zeros(columns.count, np.bool_), np.zeros(columns.count, np.float32))
        slots = self._table.locate(columns.keys[CLICK_ID])
        ids = (*columns.text_of(CLICK_ID), columns.timestamps_us)
        _find(self._entries, self._ring, self._written, slots, *ids, self._horizon_us, *copies)
        return copies


@kernel
def _find(
    entries: Rows,
    ring: Keys,
    written: Keys,
    slots: Slots,
    text: Bytes,
    starts: Keys,
    lengths: Keys,
    timestamps_us: Keys,
    horizon_us: int,
    repeated: NDArray[np.bool_],
    gaps: NDArray[np.float32],
) -> None:
    wrap = len(ring) - 1
    for i in range(len(slots)):
        if slots[i] < 0:
            continue
        entry = row_of(entries, slots, i)
        start, length = starts[i], lengths[i]
        if length > MAX_ID_BYTES:
            continue
        words = (length + 7) // 8
        first = entry.end - words - _HEADER_WORDS
        if first >= max(0, written[0] - len(ring)) and ring[entry.end - 1 & wrap] == length:
            gap_us = abs(timestamps_us[i] - ring[entry.end - 2 & wrap])
            same = gap_us <= horizon_us
            for word in range(words):
                same &= ring[first + word & wrap] == word_at(text, start, length, 8 * word)
            if same:
                repeated[i], gaps[i] = True, gap_us / 1e6
                continue
        at = written[0]
        for word in range(words):
            ring[at + word & wrap] = word_at(text, start, length, 8 * word)
        ring[at + words & wrap] = timestamps_us[i]
        ring[at + words + 1 & wrap] = length
        entry.end = written[0] = at + words + _HEADER_WORDS
