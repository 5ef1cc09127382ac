"""The summaries that can be kept for each key, in a fixed number of bytes. Spans are in seconds."""

import math
from typing import Any, NamedTuple

import numpy as np

from detector.compiled import inlined, kernel
from detector.machine import count_bits
from detector.state.arrays import Floats, Mask, Rows, record
from detector.state.batch import TIMES, every_click
from detector.state.hashing import Keys, slot_of
from detector.state.inputs import Aggregator, Input, Key
from detector.state.table import Slots, row_of
from detector.state.watermark import MAX_STEP
from detector.units import MINUTE

LANES = 4
_SKETCH_BITS = 32


def _per_click(slots: Slots) -> Floats:
    return np.zeros(len(slots), np.float32)


@inlined
def period_of(seconds: float, length: float) -> Any:
    """Periods are numbered in 32 bits, and so are compared only by their difference."""
    return np.int32(np.int64(seconds * (1 / length)))


class WindowedCount(Aggregator):
    """The clicks `where` something holds, within the span. A late click is counted at its own time.

        |  lane  |  lane  |  lane  | lane :
      ^ now - span                        ^ now

    The lanes never reach back past the span, so the count is a true lower bound that a reason can quote.
    """

    ROW = record(period="i4", lanes=("u4", LANES))

    def __init__(self, name: str, key: Key, span: float, where: Input = every_click) -> None:
        super().__init__(name, key, span, TIMES, where)

    def update(self, rows: Rows, slots: Slots, times: Rows, where: Mask) -> Floats:
        _count(rows, slots, times, where, self.span / LANES, counts := _per_click(slots))
        return counts


@kernel
def _count(rows: Rows, slots: Slots, times: Rows, where: Mask, length: float, counts: Floats) -> None:
    for i in range(len(slots)):
        if slots[i] < 0:
            continue
        row, period = row_of(rows, slots, i), period_of(times[i].time, length)
        steps = int(np.int32(period - row.period))
        # A row that a wrong clock left in the future would never move again.
        if steps < 0 and np.int32(row.period - period_of(times[i].clock + MAX_STEP, length)) > 0:
            steps = LANES
        total = 0
        for lane in range(LANES):
            age = (period - lane) & (LANES - 1)
            kept = row.lanes[lane] * (age >= steps) + (where[i] & (age == 0) & (steps > -LANES))
            row.lanes[lane] = kept
            total += kept
        if steps > 0:
            row.period = period
        counts[i] = total


class DecayedSum(Aggregator):
    """A sum of `amounts` that decays by a factor of e in each span, at the turns of the clock's minutes."""

    ROW = record(minute="i8", total="f8")

    def __init__(self, name: str, key: Key, span: float, amounts: Input = every_click) -> None:
        super().__init__(name, key, span, TIMES, amounts)

    def update(self, rows: Rows, slots: Slots, times: Rows, amounts: Floats | Mask) -> Floats:
        _decay(
            rows, slots, times, np.asarray(amounts, np.float32), MINUTE / self.span, sums := _per_click(slots)
        )
        return sums


@kernel
def _decay(rows: Rows, slots: Slots, times: Rows, amounts: Floats, rate: float, sums: Floats) -> None:
    for i in range(len(slots)):
        if slots[i] >= 0:
            row, minute = row_of(rows, slots, i), times[i].minute
            if minute > row.minute and row.total > 0:
                row.total *= math.exp((row.minute - minute) * rate)
            row.minute = minute
            row.total += amounts[i]
            sums[i] = row.total


class Proportion(NamedTuple):
    hits: Floats
    trials: Floats


class RecentProportion(Aggregator):
    """How many of a key's latest `trials` were `hits`. Its span is in trials, whenever they came."""

    ROW = record(hits="f4", trials="f4")

    def __init__(self, name: str, key: Key, span: float, hits: Input, trials: Input) -> None:
        super().__init__(name, key, span, hits, trials)

    def update(self, rows: Rows, slots: Slots, hits: Mask, trials: Mask) -> Proportion:
        found = Proportion(_per_click(slots), _per_click(slots))
        _try(rows, slots, hits, trials, 1 - 1 / self.span, *found)
        return found


@kernel
def _try(rows: Rows, slots: Slots, hit: Mask, tried: Mask, kept: float, hits: Floats, trials: Floats) -> None:
    for i in range(len(slots)):
        if slots[i] >= 0:
            row = row_of(rows, slots, i)
            if tried[i]:
                row.hits, row.trials = row.hits * kept + hit[i], row.trials * kept + 1
            hits[i], trials[i] = row.hits, row.trials


class DistinctCount(Aggregator):
    """How many different `ids` came in this half of the span and the last, for telling a few from many.

    Each id sets one of 32 bits, so the count may be low: 5 ids give 4.7, and 20 give 15.
    """

    ROW = record(period="i4", bits="u4", earlier_bits="u4")

    def __init__(self, name: str, key: Key, span: float, ids: Input) -> None:
        super().__init__(name, key, span, TIMES, ids)

    def update(self, rows: Rows, slots: Slots, times: Rows, ids: Keys) -> Floats:
        _sketch(rows, slots, times, ids, self.span / 2, counts := _per_click(slots))
        return counts


@kernel
def _sketch(rows: Rows, slots: Slots, times: Rows, ids: Keys, length: float, counts: Floats) -> None:
    for i in range(len(slots)):
        if slots[i] >= 0:
            row, period = row_of(rows, slots, i), period_of(times[i].clock, length)
            if period != row.period:
                row.earlier_bits = row.bits * (np.int32(period - row.period) == 1)
                row.period, row.bits = period, 0
            row.bits |= int(ids[i] != 0) << slot_of(ids[i], _SKETCH_BITS)
            counts[i] = count_bits(np.int64(row.bits | row.earlier_bits))


class Previous(Aggregator):
    """The last of the key's `values` before this click's: integers, of which 0 stands for none."""

    ROW = record(value="i8")

    def __init__(self, name: str, key: Key, values: Input) -> None:
        super().__init__(name, key, 1, values)

    def update(self, rows: Rows, slots: Slots, values: Keys) -> Keys:
        _shift(rows, slots, values, previous := np.zeros_like(values))
        return previous


@kernel
def _shift(rows: Rows, slots: Slots, values: Keys, previous: Keys) -> None:
    for i in range(len(slots)):
        if slots[i] >= 0:
            row = row_of(rows, slots, i)
            previous[i] = row.value
            row.value = values[i] if values[i] != 0 else row.value


class Run(NamedTuple):
    evidence: Floats
    length: Floats
    centre: Floats


class Streak(Aggregator):
    """A run of `values` that lie closer together than chance puts them. NaN is passed over.

    It is a cumulative sum (CUSUM). Each value adds log(span / distance) to the evidence, where the distance
    is from the run's mean, plus the value's `blur`. The run ends when the evidence falls to 0, or when a
    second value in a row takes from it.
    """

    ROW = record(evidence="f4", length="f4", centre="f4", missed="?")

    def __init__(self, name: str, key: Key, span: float, values: Input, blur: Input) -> None:
        super().__init__(name, key, span, values, blur)

    def update(self, rows: Rows, slots: Slots, values: Floats, blur: Floats) -> Run:
        run = Run(_per_click(slots), _per_click(slots), _per_click(slots))
        _extend(rows, slots, values, blur, self.span, *run)
        return run


@kernel
def _extend(
    rows: Rows,
    slots: Slots,
    values: Floats,
    blur: Floats,
    span: float,
    evidence: Floats,
    lengths: Floats,
    centres: Floats,
) -> None:
    for i in range(len(slots)):
        if slots[i] < 0:
            continue
        row = row_of(rows, slots, i)
        if math.isnan(values[i]):
            continue
        gain = math.log(span / (abs(values[i] - row.centre) + blur[i]))
        if row.length == 0 or row.evidence + gain <= 0 or (gain < 0 and row.missed):
            row.evidence, row.length, row.centre, row.missed = 0, 1, values[i], False
        else:
            row.evidence, row.missed = row.evidence + gain, gain < 0
            row.length += gain >= 0
            row.centre += (gain >= 0) * (values[i] - row.centre) / row.length
        evidence[i], lengths[i], centres[i] = row.evidence, row.length, row.centre


class Commonest(Aggregator):
    """Whether a click's value is the key's commonest, and different `sources` have given it for the span.

    The commonest is found by a running vote among the `candidates` (Boyer and Moore's, with a bias).
    """

    ROW = record(value="i8", first_time="f8", first_source="i8", votes="i4", settled="?")

    def __init__(self, name: str, key: Key, span: float, values: Input, candidates: Input, sources: Input):
        super().__init__(name, key, span, TIMES, values, candidates, sources)

    def update(
        self, rows: Rows, slots: Slots, times: Rows, values: Keys, candidates: Mask, sources: Keys
    ) -> Mask:
        settled = np.zeros(len(slots), np.bool_)
        _vote(rows, slots, times, values, candidates, sources, self.span, settled)
        return settled


_VOTE = 4  # against 1 for any other value, so that a fifth of the candidates is enough to win
_MOST_VOTES = 256  # so that a value that has stopped coming is soon replaced


@kernel
def _vote(
    rows: Rows,
    slots: Slots,
    times: Rows,
    values: Keys,
    candidates: Mask,
    sources: Keys,
    span: float,
    settled: Mask,
) -> None:
    for i in range(len(slots)):
        if slots[i] < 0:
            continue
        row, time = row_of(rows, slots, i), times[i].time
        if row.votes > 0 and values[i] == row.value:
            row.votes = min(_MOST_VOTES, row.votes + _VOTE)
            row.settled |= sources[i] != row.first_source and abs(time - row.first_time) >= span
            settled[i] = row.settled
        elif candidates[i]:
            row.votes -= 1
            if row.votes <= 0:
                row.value, row.votes, row.settled = values[i], _VOTE, False
                row.first_time, row.first_source = time, sources[i]
