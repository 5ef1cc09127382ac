"""The sliding window of feature vectors that the forest is trained on."""

from typing import NamedTuple

import numpy as np

from detector.compiled import kernel
from detector.engine.features import Features
from detector.signals.catalogue import SIGNALS
from detector.state.arrays import Floats, Rows, State, record
from detector.state.hashing import Keys, chance

_CURSOR = record(admitted="i8", skip_share="f8")
_FEWEST_ROWS = 100  # for a 99th percentile


class Sample(NamedTuple):
    strengths: list[Floats]
    """A column for each of `SIGNALS`."""
    weights: Floats


class Window:
    """A ring of rows. A stream too busy for it is sampled, so that the ring still spans the window."""

    def __init__(self, state: State, rows: int, seconds: int) -> None:
        self._rows, self._seconds = rows, seconds
        self._cursor = state.zeros("window.cursor", 1, _CURSOR)
        self._numbers = state.zeros("window.numbers", rows, np.int64)
        self._clocks = state.zeros("window.clocks", rows, np.float64)
        self._weights = state.zeros("window.weights", rows, np.float32)
        self._strengths = [state.zeros(f"window.{signal.code}", rows, np.float32) for signal in SIGNALS]

    @property
    def fill(self) -> float:
        return min(1.0, int(self._cursor["admitted"][0]) / self._rows)

    def admit(self, features: Features, start: int, stop: int) -> None:
        chosen, places = np.empty((2, stop - start), np.int64)
        if count := _choose(
            self._cursor, self._numbers, self._clocks, features.times, start, stop, chosen, places
        ):
            chosen, places = chosen[:count][-self._rows :], places[:count][-self._rows :]
            self._weights[places] = features.weights[chosen]
            for column, strengths in zip(self._strengths, features.matrix, strict=True):
                column[places] = strengths[chosen]

    def sample(self, clicks_seen: int, now: float) -> Sample:
        """The rows to train on. Also sets how thinly the clicks to come are sampled."""
        filled = min(self._rows, int(self._cursor["admitted"][0]))
        numbers, ages = self._numbers[:filled], np.abs(now - self._clocks[:filled])
        # Every count rises during a cold start, so only the newer half of a stream is a guide.
        newer = numbers >= clicks_seen // 2
        current = newer & (ages <= self._seconds)
        if np.count_nonzero(current) < _FEWEST_ROWS:  # after a gap, the old rows are better than none
            current = newer if newer.any() else numbers >= 0
        spanned = clicks_seen - int(numbers[current].min(initial=clicks_seen))
        wanted = min(clicks_seen / 2, spanned * self._seconds / ages[current].max(initial=1))
        self._cursor["skip_share"] = max(0.0, 1 - self._rows / max(1.0, wanted))
        return Sample(self._strengths, self._weights[:filled] * current)


@kernel
def _choose(
    cursors: Rows, numbers: Keys, clocks: Rows, times: Rows, start: int, stop: int, chosen: Keys, places: Keys
) -> int:
    cursor, count = cursors[0], 0
    for i in range(start, stop):
        if chance(-times[i].number) >= cursor.skip_share:
            place = cursor.admitted % len(numbers)
            numbers[place], clocks[place] = times[i].number, times[i].clock
            chosen[count], places[count] = i, place
            cursor.admitted += 1
            count += 1
    return count
