"""Whether a target's clicks pile up at delays where people's do not."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import borrowing, inlined, kernel
from detector.signals.evidence import STRENGTH, Evidence, Notes, note, strength_of_odds
from detector.signals.targets import DELAY, Target, TargetBatch
from detector.state.arrays import Rows, State, record
from detector.state.columns import Columns
from detector.state.counters import fade, ramp
from detector.state.table import Slots, row_of

_PER_OCTAVE = 4
_SHORTEST_OCTAVE = -2.25
_BINS = 20 * _PER_OCTAVE  # from 0.2 s to 61 h
_EDGE = 3  # spare bins at each end, so that a click's neighbourhood is always in range
_RECENT_MINUTES = 30.0
_PAST_MINUTES = 720.0
_REFRESH_CLICKS = 512
_HUMAN_PEAK = 0.2  # the largest share that one bin takes of any audience of people

# An ad that cannot be skipped for 5 to 60 seconds makes honest delays as narrow as a script's.
_VIDEO_FROM, _VIDEO_TO = (int((math.log2(seconds) - _SHORTEST_OCTAVE) * _PER_OCTAVE) for seconds in (5, 80))

_SPREAD = record(
    minute="i8",
    visits="f4",
    past_visits="f4",
    surplus="f4",  # the visits that piled up
    odd="f4",  # the latest visits at such a delay
    odd_newcomers="f4",
    recent=("f4", _BINS),
    past=("f4", _BINS),
)
_NORM = record(
    minute="i8",
    until_refresh="i8",
    counts=("f8", _BINS),
    shares=("f4", _BINS),
    near=("f4", _BINS),  # the largest share of any bin within half an octave: any target may have that
    far=("f4", _BINS),  # the same within three octaves: a target may have that if it always has had
)


class DelaySpread:
    def __init__(self, state: State, target: Target) -> None:
        self._spreads = target.table.rows("delays", _SPREAD)
        self._norm = state.zeros(f"{target.name}.delay_norm", 1, _NORM)

    def observe(self, columns: Columns, target: TargetBatch, evidence: Evidence) -> None:
        _observe(self._spreads, self._norm, target.slots, columns.clicks, target.facts, *evidence)


@inlined
def _refresh(norm: Any, minute: int) -> None:
    kept, norm.minute = fade(minute - norm.minute, _PAST_MINUTES), minute
    norm.until_refresh = _REFRESH_CLICKS
    counted = 0.0
    for at in range(_BINS):
        norm.counts[at] *= kept
        counted += norm.counts[at]
    for at in range(_BINS):
        near = far = 0.0
        for other in range(max(0, at - 3 * _PER_OCTAVE), min(_BINS, at + 3 * _PER_OCTAVE + 1)):
            far = max(far, norm.counts[other])
            if abs(other - at) <= _PER_OCTAVE // 2:
                near = max(near, norm.counts[other])
        norm.shares[at] = (norm.counts[at] + 1) / (counted + 1)
        norm.near[at] = (near + 1) / (counted + 1)
        video = _VIDEO_FROM <= at <= _VIDEO_TO
        norm.far[at] = 1.0 if video else min(_HUMAN_PEAK, 4 * (far + 1) / (counted + 1))


@inlined
def _age(spread: Any, norm: Any, minute: int) -> None:
    minutes, spread.minute = minute - spread.minute, minute
    left, kept = np.float32(fade(minutes, _RECENT_MINUTES)), np.float32(fade(minutes, _PAST_MINUTES))
    # A pile-up is slow to become the target's habit.
    learnt = np.float32((1 - left) * (0.05 if spread.surplus > 0.1 * spread.visits else 1.0))
    for at in range(_BINS):
        spread.past[at] = (spread.past[at] + spread.recent[at] * learnt) * kept
        spread.recent[at] *= left
    spread.past_visits = (spread.past_visits + spread.visits * learnt) * kept
    spread.visits *= left
    spread.surplus *= left
    spread.odd *= left * left
    spread.odd_newcomers *= left * left


@inlined
def _allowed(spread: Any, norm: Any, at: int) -> float:
    """The share of a target's visits that may fall in a bin."""
    # With little past to go by, the recent spread is given the benefit of the doubt.
    habit = (spread.past[at] + 20 * spread.recent[at] / spread.visits) / (spread.past_visits + 20)
    return max(norm.near[at], min(1.25 * habit, norm.far[at]))  # type: ignore[no-any-return]


@inlined
def _sure_lift(count: float, allowed: float, visits: float) -> float:
    """How many times its allowed share a count is, less what chance may have added."""
    return (count - 1.5 * math.sqrt(count) - 2) / (allowed * visits + 0.3)


@inlined
def _pile_up(spread: Any, norm: Any, at: int) -> tuple[float, float, float]:
    """The highest lift among some ranges of bins round this one, with that range's share and allowance."""
    lift = observed = typical = 0.0
    if spread.recent[at] > 1.2 * norm.near[at] * spread.visits:
        count = allowed = 0.0
        for step in range(5):  # the bin itself, then outward
            other = at + (step + 1) // 2 * (1 if step % 2 else -1)
            count += spread.recent[other]
            allowed += _allowed(spread, norm, other)
            here = _sure_lift(count, allowed, spread.visits)
            if here > lift:
                lift, observed, typical = here, count / spread.visits, allowed
    if at > _VIDEO_TO:  # stale clicks are spread too thinly for a few bins to show them
        count = habit = usual = possible = 0.0
        for other in range(at - 3 * _PER_OCTAVE, _BINS):
            possible += norm.shares[other]
            if other >= at - 2:
                count += spread.recent[other]
                usual += norm.shares[other]
                habit += spread.past[other] + 20 * spread.recent[other] / spread.visits
        allowed = max(2 * usual, min(1.25 * habit / (spread.past_visits + 20), possible))
        here = _sure_lift(count, allowed, spread.visits)
        if here > lift:
            lift, observed, typical = here, count / spread.visits, allowed
    return lift, observed, typical


@inlined
def _unmix(spread: Any, norm: Any, at: int, lift: float, fact: Any) -> float:
    """Visits are a mixture of the ordinary and a surplus. The odds that this delay is from the surplus."""
    ordinary = max(0.05, 1 - spread.surplus / spread.visits)
    seen = usual = 0.0
    for other in range(at - 1, at + 2):
        weight = 1.0 if other == at else 0.3
        seen += weight * spread.recent[other] / spread.visits
        usual += weight * (spread.past[other] + 50 * norm.shares[other]) / (spread.past_visits + 50)
    fact.delay_ratio = min(6.0, max(0.1, (seen / usual - ordinary) / (1 - ordinary)))
    return float(0.75 * (max(lift, min(2 * lift, seen / usual)) / ordinary - 1))


@borrowing
def _look_for_a_script(spread: Any, norm: Any, at: int, fact: Any, notes: Notes, i: int) -> None:
    """People's delays have a long tail. A script's all lie within an octave or so."""
    count = usual = 0.0
    for other in range(at - _EDGE, at + _EDGE + 1):
        count += spread.recent[other]
        usual += (spread.past[other] + 20 * norm.shares[other]) / (spread.past_visits + 20)
    seen = count / spread.visits
    # Where nearly all visits are like that, there may be no ordinary ones to compare with.
    narrow = ramp(count / (spread.visits + 1), 0.88, 0.96)
    if at >= _VIDEO_FROM:
        narrow = 0.0
        fact.delay_habit = ramp(max(usual, seen if fact.growth < 0.25 else 0.0), 0.7, 0.85)
    if fact.growth > 0.25 and usual < 0.65:
        ordinary = usual * (1 - fact.growth)
        of_growth = (seen - ordinary - 0.5 / math.sqrt(spread.visits)) / fact.growth
        scripted = ramp(of_growth, 0.7, 0.88) * ramp(seen - usual - 1 / math.sqrt(spread.visits), 0.0, 0.1)
        strength = scripted * strength_of_odds(seen / (ordinary + 1 / spread.visits) - 1)
        if strength > notes[STRENGTH, DELAY, i]:
            note(notes, DELAY, i, strength, 100 * seen, 100 * usual)
        spread.surplus = max(spread.surplus, scripted * fact.growth * spread.visits)
        narrow = max(narrow, scripted)
    fact.delay_oddness = max(fact.delay_oddness, narrow)
    fact.delay_ratio = max(fact.delay_ratio, 3 * narrow)


@borrowing
def _spare_newcomers(spread: Any, click: Any, amount: float, notes: Notes, i: int) -> None:
    """In a pile-up made of devices that keep returning, a first click is likely a bystander's."""
    spread.odd += amount
    if click.visits <= 1 and click.hour_clicks <= 1:
        spread.odd_newcomers += amount
        share = min(1.0, 1.5 * spread.odd_newcomers / spread.odd)
        notes[STRENGTH, DELAY, i] = max(0.0, notes[STRENGTH, DELAY, i] - strength_of_odds(1 / share))


@kernel
def _observe(
    spreads: Rows,
    norms: Rows,
    slots: Slots,
    clicks: Rows,
    facts: Rows,
    notes: Notes,
    weights: NDArray[np.float32],
) -> None:
    norm = norms[0]
    for i in range(len(clicks)):
        if slots[i] < 0:
            continue
        click, fact, spread = clicks[i], facts[i], row_of(spreads, slots, i)
        fact.delay_ratio = 1
        if not click.timed:
            continue
        if norm.until_refresh == 0:
            _refresh(norm, click.minute)
        norm.until_refresh -= 1
        if abs(click.minute - spread.minute) >= 3:
            _age(spread, norm, click.minute)
        at = int((click.delay_octaves - _SHORTEST_OCTAVE) * _PER_OCTAVE)
        at = min(_BINS - 1 - _EDGE, max(_EDGE, at))
        amount = 1.0 if click.new_visit or click.crowded else min(1.0, 2.5 / click.hour_clicks)
        amount *= 1 - click.explained
        spread.recent[at] += amount
        spread.visits += amount

        lift, observed, typical = _pile_up(spread, norm, at)
        fact.delay_oddness = ramp(lift, 1.1, 1.8)
        spread.surplus += amount * ramp(lift, 1.1, 1.6) * (1 - 0.6 / max(1.0, lift))
        if spread.surplus > 0.05 * spread.visits:
            odds = _unmix(spread, norm, at, lift, fact)
            note(
                notes, DELAY, i, ramp(lift, 1.5, 2.5) * strength_of_odds(odds), 100 * observed, 100 * typical
            )
        if spread.recent[at] > 0.08 * spread.visits > 0.8:
            _look_for_a_script(spread, norm, at, fact, notes, i)
        if fact.delay_oddness > 0:
            _spare_newcomers(spread, click, amount * fact.delay_oddness, notes, i)
        norm.counts[at] += weights[i] / max(1.0, lift)
