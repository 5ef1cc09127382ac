"""The sliding window of feature vectors that the forests are trained on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.engine.catalogue import FEATURES
from detector.signals.evidence import STRENGTH, Evidence
from detector.signals.views import VIEWS
from detector.state.arrays import Rows, State, record
from detector.state.hashing import chance

_CURSOR = record(admitted="i8", skip_share="f8")


class Sample(NamedTuple):
    """One view's rows of the window."""

    strengths: NDArray[np.float32]
    weights: NDArray[np.float32]


class Window:
    """A ring of rows. A stream too busy for it is sampled, so that the ring still spans the window."""

    def __init__(self, state: State, rows: int, seconds: int) -> None:
        self._rows, self._seconds = rows, seconds
        self._cursor = state.zeros("window.cursor", 1, _CURSOR)
        self._numbers = state.zeros("window.numbers", rows, np.int64)
        self._clocks = state.zeros("window.clocks", rows, np.float64)
        strengths = state.zeros("window.strengths", rows * len(FEATURES), np.float32)
        ends = np.cumsum([rows * len(view) for view in VIEWS[:-1]])
        self._strengths = [part.reshape(rows, -1) for part in np.split(strengths, ends)]
        self._weights = state.zeros("window.weights", rows * len(VIEWS), np.float32).reshape(-1, rows)

    @property
    def fill(self) -> float:
        return min(1.0, int(self._cursor["admitted"][0]) / self._rows)

    def admit(self, clicks: Rows, evidence: tuple[Evidence, ...], start: int, stop: int) -> None:
        chosen, places = np.empty((2, stop - start), np.int64)
        count = _choose(self._cursor, self._numbers, self._clocks, clicks, start, stop, chosen, places)
        if count:
            for (notes, weights), strengths, kept in zip(
                evidence, self._strengths, self._weights, strict=True
            ):
                _copy(notes, weights, chosen[:count], places, strengths, kept)

    def samples(self, clicks_seen: int, now: float) -> list[Sample]:
        """Each view's rows to train on. Also sets how thinly the clicks to come are sampled."""
        filled = min(self._rows, int(self._cursor["admitted"][0]))
        numbers, ages = self._numbers[:filled], np.abs(now - self._clocks[:filled])
        # Every count rises during a cold start, so only the newer half of a stream is a guide.
        newer = numbers >= clicks_seen // 2
        current = newer & (ages <= self._seconds)
        if np.count_nonzero(current) < 100:  # after a gap, the old rows are better than none
            current = newer if newer.any() else numbers >= 0
        spanned = clicks_seen - int(numbers[current].min())
        wanted = min(clicks_seen / 2, spanned * self._seconds / max(1e-3, ages[current].max()))
        self._cursor["skip_share"] = max(0.0, 1 - self._rows / max(1.0, wanted))
        return [
            Sample(strengths[:filled], weights[:filled] * current)
            for strengths, weights in zip(self._strengths, self._weights, strict=True)
        ]


@kernel
def _choose(
    cursors: Rows,
    numbers: NDArray[np.int64],
    clocks: NDArray[np.float64],
    clicks: Rows,
    start: int,
    stop: int,
    chosen: NDArray[np.int64],
    places: NDArray[np.int64],
) -> int:
    cursor, count = cursors[0], 0
    for i in range(start, stop):
        if chance(-clicks[i].number) >= cursor.skip_share:
            place = cursor.admitted % len(numbers)
            numbers[place], clocks[place] = clicks[i].number, clicks[i].clock
            chosen[count], places[count] = i, place
            cursor.admitted += 1
            count += 1
    return count


@kernel
def _copy(
    notes: NDArray[np.float32],
    weights: NDArray[np.float32],
    chosen: NDArray[np.int64],
    places: NDArray[np.int64],
    strengths: NDArray[np.float32],
    kept_weights: NDArray[np.float32],
) -> None:
    for at in range(len(chosen)):
        kept_weights[places[at]] = weights[chosen[at]]
        for feature in range(notes.shape[1]):
            strengths[places[at], feature] = notes[STRENGTH, feature, chosen[at]]
