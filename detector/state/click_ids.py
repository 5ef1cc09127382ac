"""The click ids that have been seen.

The latest ids lie in a ring, each as a keyed 64-bit digest with its click's time. Among 5 million, a new id
is taken for a repeat once in 3 million million clicks.
"""

import secrets
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.compiled import borrowing, inlined, kernel
from detector.state.arrays import Arrays, Rows, State, record
from detector.state.columns import CLICK_ID, Columns
from detector.state.hashing import Keys
from detector.state.id_index import Index, expect, find, index_words, insert, remove
from detector.state.siphash import digest_texts
from detector.state.watermark import WATERMARK, follow
from detector.units import DAY, duration_text

Stamps = NDArray[np.int32]
"""Times in tenths of a second, which wrap every 6 years, doubled; plus 1 for a click dated too far ahead."""

_TICKS_PER_SECOND = 10
_LOOKAHEAD = 32
_REPLACED = 0  # in the place of a digest that has moved on to a newer one
_FRESH_START = 30 * DAY  # a stream that goes back further is no longer the one that was remembered

PROGRESS = record(
    key=("i8", 2),
    written="i8",
    newest="f8",  # the furthest that the stream's time has come
    forgotten_until="f8",  # the latest time of any click whose id gave way; 0 before one has
    forgotten_early="i8",
)


class Copies(NamedTuple):
    repeated: NDArray[np.bool_]
    gaps: NDArray[np.float32]
    """Seconds between the copy's time and the original's."""

    @classmethod
    def none(cls, count: int) -> "Copies":
        return cls(np.zeros(count, np.bool_), np.zeros(count, np.float32))

    @property
    def redelivered(self) -> NDArray[np.bool_]:
        """The very same click again, which says nothing more about who clicked."""
        return self.repeated & (self.gaps == 0)  # type: ignore[no-any-return]


def short_horizon_notice(seconds: float) -> str:
    return (
        f"Memory holds only the last {duration_text(seconds)} of click ids, so a copy of an older click is "
        "billed again. Raise state.click_ids to remember them for all of rules.repeat_seconds."
    )


class ClickIds:
    def __init__(self, state: State, capacity: int, horizon_seconds: int) -> None:
        self._horizon = horizon_seconds
        self._progress = state.zeros("click_ids.progress", 1, PROGRESS)
        self._progress["key"] = np.frombuffer(secrets.token_bytes(16), np.int64)
        # Its own, since the engine's clock must wait to be told which clicks are copies.
        self._marks = state.zeros("click_ids.watermark", 1, WATERMARK)
        self._digests = state.zeros("click_ids.digests", capacity, np.int64, restored=False)
        self._stamps = state.zeros("click_ids.stamps", capacity, np.int32, restored=False)
        self._index = state.zeros("click_ids.places", index_words(capacity), np.uint32, saved=False)

    def find(self, columns: Columns) -> Copies:
        copies = Copies.none(columns.count)
        digests = np.zeros(columns.count, np.int64)
        if columns.keys[CLICK_ID].any():
            digest_texts(self._progress["key"][0], *columns.text_of(CLICK_ID), digests)
            digests *= columns.keys[CLICK_ID] != 0
        memory = self._progress, self._marks, self._index, self._digests, self._stamps
        _find(*memory, digests, columns.timestamps_us, self._horizon, *copies)
        return copies

    @property
    def shortfall(self) -> tuple[int, float]:
        """How many ids were forgotten within the horizon, and for how many seconds back none is."""
        progress = self._progress[0]
        reach = progress["newest"] - progress["forgotten_until"] if progress["forgotten_until"] else np.inf
        return int(progress["forgotten_early"]), float(min(self._horizon, reach))

    def restore(self, arrays: Arrays) -> None:
        """Call once the state is restored. The saved ring may be of any size; the latest ids are kept."""
        saved = arrays["click_ids.digests"].view(np.int64), arrays["click_ids.stamps"].view(np.int32)
        self._index[:] = 0
        _refill(self._progress, self._index, self._digests, self._stamps, *saved, self._horizon)


@inlined
def stamp_of(timestamp_us: Any) -> Any:
    return np.int32(timestamp_us // (1_000_000 // _TICKS_PER_SECOND) * 2)


@inlined
def _seconds_between(earlier: Any, later: Any) -> float:
    return float(np.int32((later & ~1) - (earlier & ~1)) / (2 * _TICKS_PER_SECOND))


@inlined
def _forget(progress: Any, stamp: Any, horizon: int) -> None:
    age = _seconds_between(stamp, stamp_of(int(progress.newest * 1e6)))
    if not stamp & 1 and age >= 0:
        progress.forgotten_until = max(progress.forgotten_until, progress.newest - age)
        progress.forgotten_early += age < horizon


@borrowing
def _remember(
    progress: Any, index: Index, ring: Keys, stamps: Stamps, place: int, digest: int, stamp: Any, horizon: int
) -> int:
    """Write at `place`, which holds the oldest, and give the next."""
    if ring[place] != _REPLACED:
        remove(index, ring, place)
        _forget(progress, stamps[place], horizon)
    ring[place], stamps[place] = digest, stamp
    insert(index, ring, place)
    progress.written += 1
    expect(index, ring[min(place + _LOOKAHEAD, len(ring) - 1)])
    return place + 1 if place + 1 < len(ring) else 0


@kernel
def _find(
    progresses: Rows,
    marks: Rows,
    index: Index,
    ring: Keys,
    stamps: Stamps,
    digests: Keys,
    timestamps_us: Keys,
    horizon: int,
    repeated: NDArray[np.bool_],
    gaps: NDArray[np.float32],
) -> None:
    progress, mark = progresses[0], marks[0]
    place = progress.written % len(ring)
    for i in range(len(digests)):
        expect(index, digests[min(i + _LOOKAHEAD, len(digests) - 1)])
        if digests[i] == 0:
            continue
        time, stamp = timestamps_us[i] / 1e6, stamp_of(timestamps_us[i])
        known = find(index, ring, digests[i])
        gap = _seconds_between(stamps[known], stamp) if known >= 0 else np.inf
        if abs(gap) <= horizon:
            repeated[i], gaps[i] = True, abs(gap)
            continue
        ahead = not follow(mark, time) and time > mark.now
        if mark.now < progress.newest - _FRESH_START:
            progress.newest = progress.forgotten_until = 0
        progress.newest = max(progress.newest, mark.now)
        # This may be a copy of a click that was forgotten, and must not push out one whose copy is to come.
        if progress.written >= len(ring) and _is_forgotten_time(progress, time):
            progress.forgotten_early += 1
            continue
        if known >= 0:
            if gap < 0 and not stamps[known] & 1:
                continue
            remove(index, ring, known)
            ring[known] = _REPLACED
        place = _remember(progress, index, ring, stamps, place, digests[i], stamp | ahead, horizon)


@inlined
def _is_forgotten_time(progress: Any, time: float) -> bool:
    return bool(0 < time < min(progress.forgotten_until + 1 / _TICKS_PER_SECOND, progress.newest))


@kernel
def _refill(
    progresses: Rows,
    index: Index,
    ring: Keys,
    stamps: Stamps,
    saved: Keys,
    saved_stamps: Stamps,
    horizon: int,
) -> None:
    progress = progresses[0]
    written, count = progress.written, min(progress.written, len(saved))
    dropped = max(0, count - len(ring))
    # At the same size each id returns to its place, so that a restart changes nothing.
    first = written - count if len(saved) == len(ring) else 0
    ring[:] = _REPLACED
    for number in range(count):
        source = (written - count + number) % len(saved)
        expect(index, saved[min(source + _LOOKAHEAD, len(saved) - 1)])
        if saved[source] != _REPLACED and number < dropped:
            _forget(progress, saved_stamps[source], horizon)
        elif saved[source] != _REPLACED:
            place = (first + number - dropped) % len(ring)
            ring[place], stamps[place] = saved[source], saved_stamps[source]
            insert(index, ring, place)
    progress.written = first + count - dropped
