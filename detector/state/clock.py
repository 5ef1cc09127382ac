"""The event-time clock, and the time at which each click is counted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.state.arrays import Rows, State, record
from detector.state.counters import DAY, MINUTE
from detector.state.watermark import MAX_STEP, WATERMARK, follow

LATE = MINUTE
_LONGEST_DELIVERY = DAY
_LONGEST_GAP = 365 * DAY
# Clicks ahead of the clock are taken for a real gap, unless this many have lately been outvoted.
_DISTRUST, _MOST_DISTRUST, _TRUST_PER_CLICK = 10, 40, 1 / 500
_MANY_WHOLE = 15  # of a thousand times in milliseconds, one is whole by chance

CLOCK = record(
    clicks="i8",
    late="i8",
    distrust="f8",
    skew="f8",  # how far ahead the latest misdated clicks were
    skewed_us="i8",  # the time that the last of them gave
    previous_us="i8",
    whole_seconds="i8",  # distinct times in a row with no fraction
    whole_minutes="i8",
    whole_clicks="f8",  # of about the last thousand
    off_minute="f8",  # the same for clicks that were not on a whole minute
)


class Clock:
    def __init__(self, state: State) -> None:
        self._rows = state.zeros("clock", 1, CLOCK)
        self._marks = state.zeros("clock.watermark", 1, WATERMARK)

    def stamp(self, timestamps_us: NDArray[np.int64], resent: NDArray[np.bool_], clicks: Rows) -> None:
        """Fill in each click's number and times. One that was `resent` has no say in the clock."""
        _stamp(self._rows, self._marks, timestamps_us, resent, clicks)

    @property
    def now(self) -> float:
        return float(self._marks["now"][0])

    @property
    def clicks(self) -> int:
        return int(self._rows["clicks"][0])

    @property
    def late(self) -> int:
        return int(self._rows["late"][0])

    @property
    def misdated(self) -> tuple[int, float]:
        """How many clicks were outvoted, and how many seconds ahead the latest were."""
        return int(self._marks["outvoted"][0]), float(self._marks["outvoted_by"][0])


@inlined
def _correct(clock: Any, now: float, click: Any) -> None:
    """Move a click from a wrong clock to the present, keeping its distance from others like it."""
    if abs(click.time - clock.skew - now) > MAX_STEP or click.timestamp_us == clock.skewed_us:
        clock.skew, click.misdated = click.time - now, True
    clock.skewed_us = click.timestamp_us
    click.time -= clock.skew


@inlined
def _resolution(clock: Any, timestamp_us: int) -> float:
    """A second or a minute, if this time is a whole one and the stream's often are."""
    second, minute = timestamp_us % 1_000_000 == 0, timestamp_us % 60_000_000 == 0
    clock.whole_clicks = 0.999 * clock.whole_clicks + second
    if timestamp_us != clock.previous_us:
        clock.previous_us = timestamp_us
        clock.whole_seconds = clock.whole_seconds + 1 if second else 0
        clock.whole_minutes = clock.whole_minutes + 1 if minute else 0
    clock.off_minute = 0.999 * clock.off_minute + (not minute)
    if minute and (clock.whole_minutes >= 3 or (clock.off_minute < 3 and clock.whole_clicks > _MANY_WHOLE)):
        return MINUTE
    return 1.0 if second and (clock.whole_seconds >= 3 or clock.whole_clicks > _MANY_WHOLE) else 0.0


@kernel
def _stamp(
    rows: Rows, marks: Rows, timestamps_us: NDArray[np.int64], resent: NDArray[np.bool_], clicks: Rows
) -> None:
    clock, mark = rows[0], marks[0]
    for i in range(len(clicks)):
        click, time = clicks[i], timestamps_us[i] / 1e6
        click.timestamp_us, click.time = timestamps_us[i], time
        if not resent[i]:
            outvoted = mark.outvoted
            if follow(mark, time):
                newly_ahead = (mark.outvoted - outvoted) * (mark.outvoted_by > 0)
                clock.distrust = min(
                    _MOST_DISTRUST, max(0.0, clock.distrust + newly_ahead - _TRUST_PER_CLICK)
                )
            elif (
                not -_LONGEST_DELIVERY
                <= time - mark.now
                <= (0 if clock.distrust >= _DISTRUST else _LONGEST_GAP)
            ):
                _correct(clock, mark.now, click)
            clock.late += time < mark.now - LATE
        click.number = clock.clicks
        click.clock = mark.now
        click.minute = int(mark.now / MINUTE) & 0x7FFFFFFF  # rows keep it in 32 bits
        click.resolution = _resolution(clock, timestamps_us[i])
        click.coarse_stream = clock.whole_clicks > _MANY_WHOLE
        clock.clicks += 1
