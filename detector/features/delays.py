"""The time from impression to click: whether a target's clicks pile up where people's do not."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.features.columns import NO_TIME, Columns
from detector.features.counters import DAY, fade
from detector.features.evidence import Evidence, Notes, note
from detector.features.hashing import Keys, chance
from detector.features.state import Rows, State, record
from detector.features.table import Slots, row_of
from detector.features.targets import Target

_PER_OCTAVE = 4
_SHORTEST_OCTAVE = -3
_BINS = 20 * _PER_OCTAVE  # from 1/8 s to 36 h
_EDGE = 2  # spare bins at each end, so that a click's neighbourhood is always in range
_LONGEST = 30 * DAY  # anything longer is a placeholder date
_RECENT_MINUTES = 30.0
_PAST_MINUTES = 720.0
_REFRESH_CLICKS = 512

_SPREAD = record(minute="i8", visits="f4", past_visits="f4", recent=("f4", _BINS), past=("f4", _BINS))
_NORM = record(
    minute="i8",
    until_refresh="i8",
    counts=("f8", _BINS),
    near=("f4", _BINS),  # the largest share of any bin within half an octave: any target may have that
    far=("f4", _BINS),  # the same within three octaves: a target may have that if it always has had
)


def measure_delays(columns: Columns) -> None:
    _measure(columns.impressions_us, columns.clicks)


@kernel
def _measure(impressions_us: Keys, clicks: Rows) -> None:
    for i in range(len(clicks)):
        click = clicks[i]
        if impressions_us[i] == NO_TIME:
            continue
        delay = (click.timestamp_us - impressions_us[i]) / 1e6
        step = click.resolution
        if step == 0 and click.timestamp_us % 1_000_000 == 0 and impressions_us[i] % 1_000_000 == 0:
            step = 1.0
        click.delay_resolution = step
        click.timed = -step <= delay < _LONGEST and step <= 1
        # Whole seconds would look like a timer's, so they are spread over what they could have been.
        if step > 0:
            delay = abs(delay + step * (chance(2 * click.number) - chance(2 * click.number + 1)))
        click.delay_octaves = math.log2(max(delay, 0.01))
        click.delay_blur = 0.3 * step / max(delay, 0.01)


class DelaySpread:
    def __init__(self, state: State, target: Target) -> None:
        self._spreads = target.table.rows("delays", _SPREAD)
        self._norm = state.zeros(f"{target.name}.delay_norm", 1, _NORM)

    def observe(
        self, columns: Columns, slots: Slots, parts: NDArray[np.float32], evidence: Evidence, feature: int
    ) -> None:
        """`parts` is how far each click already belongs to an odd audience, from 0 to 1."""
        _observe(self._spreads, self._norm, slots, columns.clicks, parts, *evidence, feature)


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
        norm.near[at], norm.far[at] = (near + 1) / (counted + 1), (far + 1) / (counted + 1)


@inlined
def _age(spread: Any, norm: Any, minute: int) -> None:
    minutes, spread.minute = minute - spread.minute, minute
    left, kept = np.float32(fade(minutes, _RECENT_MINUTES)), np.float32(fade(minutes, _PAST_MINUTES))
    for at in range(_BINS):
        spread.past[at] = (spread.past[at] + spread.recent[at] * (np.float32(1) - left)) * kept
        spread.recent[at] *= left
    spread.past_visits = (spread.past_visits + spread.visits * (1 - left)) * kept
    spread.visits *= left


@inlined
def _allowed(spread: Any, norm: Any, at: int) -> float:
    """The share of a target's visits that may fall in a bin."""
    # With little past to go by, the recent spread is given the benefit of the doubt.
    habit = (spread.past[at] + 20 * spread.recent[at] / spread.visits) / (spread.past_visits + 20)
    return max(norm.near[at], min(habit, norm.far[at]))  # type: ignore[no-any-return]


@kernel
def _observe(
    spreads: Rows,
    norms: Rows,
    slots: Slots,
    clicks: Rows,
    parts: NDArray[np.float32],
    notes: Notes,
    weights: NDArray[np.float32],
    feature: int,
) -> None:
    norm = norms[0]
    for i in range(len(clicks)):
        if slots[i] < 0:
            continue
        click, spread = clicks[i], row_of(spreads, slots, i)
        if not click.timed:
            continue
        if norm.until_refresh == 0:
            _refresh(norm, click.minute)
        norm.until_refresh -= 1
        if abs(click.minute - spread.minute) >= 3:
            _age(spread, norm, click.minute)
        at = int((click.delay_octaves - _SHORTEST_OCTAVE) * _PER_OCTAVE)
        at = min(_BINS - 1 - _EDGE, max(_EDGE, at))
        amount = 1.0 if click.new_visit or click.crowded else 1 / max(1.0, click.hour_clicks)
        spread.recent[at] += amount
        spread.visits += amount

        lift = observed = typical = 0.0
        if spread.recent[at] > 1.5 * norm.near[at] * spread.visits:
            count = allowed = 0.0
            for step in range(2 * _EDGE + 1):  # the bin itself, then outward
                other = at + (step + 1) // 2 * (1 if step % 2 else -1)
                count += spread.recent[other]
                allowed += _allowed(spread, norm, other)
                surely = (count - 1.5 * math.sqrt(count) - 1) / (allowed * spread.visits + 0.5)
                if surely > lift:
                    lift, observed, typical = surely, count / spread.visits, allowed
        if lift > 1.2:
            strength = 2.5 * math.log2(lift / 1.2) * (1 + 2 * parts[i])
            note(notes, feature, i, strength, 100 * observed, 100 * typical)
        norm.counts[at] += weights[i] / max(1.0, lift) ** 2
