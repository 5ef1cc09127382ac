"""Small summaries of the past: windowed counts, fading sums and streaks of like values."""

import math
from typing import Any

from detector.compiled import inlined
from detector.state.arrays import record

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0

_LANE_BITS = 16
_LANE_FULL = 0xFFFF


def duration_text(seconds: float) -> str:
    for unit, length in (("years", 365 * DAY), ("days", DAY), ("hours", HOUR), ("minutes", MINUTE)):
        if seconds >= 1.95 * length:
            return f"{seconds / length:,.1f} {unit}".replace(".0 ", " ")
    return f"{seconds:.0f} s"


@inlined
def counted(lanes: int, window: float, latest: float, time: float, amount: int) -> int:
    """Add to a windowed count: four 16-bit lanes in one integer, each for a quarter of the window.

        |  lane 3  |  lane 2  |  lane 1  | lane 0 :
      ^ now - window                              ^ now

    The lanes never reach back past the window, so their total is a true lower bound that a flag can quote.
    `latest` is the latest time counted so far. A late click goes into the lane of its own time.
    """
    steps = int(time * (4 / window)) - int(latest * (4 / window))
    if steps >= 4:
        return amount
    if steps >= 0:
        lanes <<= _LANE_BITS * steps
        steps = 0
    if steps > -4 and (lanes >> _LANE_BITS * -steps) & _LANE_FULL < _LANE_FULL - amount:
        lanes += amount << _LANE_BITS * -steps
    return lanes


@inlined
def total(lanes: int) -> int:
    return (
        (lanes & _LANE_FULL)
        + (lanes >> 16 & _LANE_FULL)
        + (lanes >> 32 & _LANE_FULL)
        + (lanes >> 48 & _LANE_FULL)
    )


@inlined
def fade(minutes: int, memory_minutes: float) -> float:
    """What is left of a fading sum after some minutes."""
    if minutes <= 0:
        return 1.0
    return math.exp(-minutes / memory_minutes) if minutes < 20 * memory_minutes else 0.0


@inlined
def ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high`, and a straight line between."""
    return min(1.0, max(0.0, (value - low) / (high - low)))


STREAK = record(centre="f4", evidence="f4", length="i2", matches="i2")
_MOST_EVIDENCE = 60.0  # so that a streak that ends is soon forgiven


@inlined
def extend_streak(streak: Any, octaves: float, blur: float) -> None:
    """Weigh a duration, as a base-2 logarithm, against those before it.

    People's durations scatter over octaves; a timer's do not. The evidence is a running log-likelihood ratio
    between the two, which never falls below 0. `blur` is how far the times' resolution may have moved it.
    """
    distance = abs(octaves - streak.centre) + blur
    if streak.length > 0:
        weight = 2.3 if distance < 0.06 else 1.4 if distance < 0.17 else 0.5 if distance < 0.4 else -0.8
        weight += 1.2 * (distance < 0.02)
        streak.evidence = min(
            _MOST_EVIDENCE, max(0.0, streak.evidence + (weight if distance < 0.9 else -2.5))
        )
    if streak.evidence > 0:
        streak.length = min(6, streak.length + 1)
        streak.matches = min(30_000, streak.matches + (distance < 0.4))
    else:
        streak.length = streak.matches = 1
    streak.centre += (octaves - streak.centre) / streak.length


@inlined
def extend_cadence(streak: Any, gap: float, resolution: float) -> None:
    """Extend a streak of gaps between clicks. People do keep hourly habits, so long gaps say nothing."""
    if gap > HOUR / 2:
        streak.evidence /= 2
    elif gap > max(0.5, 2 * resolution):
        extend_streak(streak, math.log2(gap), 0.5 * resolution / gap)
    else:
        streak.evidence = max(0.0, streak.evidence - 0.5)
