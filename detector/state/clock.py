"""The event-time clock, and the time at which each click is counted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.state.arrays import Rows, State, record
from detector.state.watermark import MAX_STEP, WATERMARK, follow
from detector.units import DAY, MICROS, MINUTE, MINUTE_US, YEAR

LATE = MINUTE
_LONGEST_DELIVERY = DAY
_LONGEST_GAP = YEAR
# Clicks ahead of the clock are taken for a real gap, unless this many have lately been outvoted.
_DISTRUST, _MOST_DISTRUST, _TRUST_PER_CLICK = 10, 40, 1 / 500
_KEPT = 1 - 1 / 1000  # whole times are counted over about a thousand clicks
_MANY_WHOLE = 15  # of which one is whole by chance, if times are in milliseconds
_WHOLE_RUN = 3  # chance gives so many in a row once in a billion

TIMES = record(
    number="i8",  # the click's position in the stream
    time="f8",  # in seconds: its own time, unless that comes from a wrong clock
    clock="f8",
    minute="i8",  # the clock's
    resolution="f4",  # the seconds that its time may have been cut short by
    coarse_stream="?",  # many of the stream's times are whole seconds
    misdated="?",  # `time` is only a guess, so its distance from other clicks says nothing
)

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

    def stamp(self, timestamps_us: NDArray[np.int64], resent: NDArray[np.bool_]) -> Rows:
        """Each click's `TIMES`. One that was `resent` does not move the clock."""
        times = np.zeros(len(timestamps_us), TIMES)
        _stamp(self._rows, self._marks, timestamps_us, resent, times)
        return times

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


def from_two_clocks(impression: Any, click: Any, now: Any) -> Any:
    """Where the impression is on time and the click is not, two clocks that disagree have stamped them."""
    return (np.abs(click - now) > LATE) & (np.abs(impression - now) < np.abs(impression - click))


@inlined
def _correct(clock: Any, now: float, click: Any, timestamp_us: int) -> None:
    """Move a click from a wrong clock to the present, keeping its distance from others like it."""
    if abs(click.time - clock.skew - now) > MAX_STEP or timestamp_us == clock.skewed_us:
        clock.skew, click.misdated = click.time - now, True
    clock.skewed_us = timestamp_us
    click.time -= clock.skew


@inlined
def _resolution(clock: Any, timestamp_us: int) -> float:
    """A second or a minute, if this time is a whole one and the stream's often are."""
    second, minute = timestamp_us % MICROS == 0, timestamp_us % MINUTE_US == 0
    clock.whole_clicks = _KEPT * clock.whole_clicks + second
    if timestamp_us != clock.previous_us:
        clock.previous_us = timestamp_us
        clock.whole_seconds = clock.whole_seconds + 1 if second else 0
        clock.whole_minutes = clock.whole_minutes + 1 if minute else 0
    clock.off_minute = _KEPT * clock.off_minute + (not minute)
    if minute and (
        clock.whole_minutes >= _WHOLE_RUN
        or (clock.off_minute < _WHOLE_RUN and clock.whole_clicks > _MANY_WHOLE)
    ):
        return MINUTE
    return 1.0 if second and (clock.whole_seconds >= _WHOLE_RUN or clock.whole_clicks > _MANY_WHOLE) else 0.0


@kernel
def _stamp(
    rows: Rows, marks: Rows, timestamps_us: NDArray[np.int64], resent: NDArray[np.bool_], clicks: Rows
) -> None:
    clock, mark = rows[0], marks[0]
    for i in range(len(clicks)):
        click, time = clicks[i], timestamps_us[i] / MICROS
        click.time = time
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
                _correct(clock, mark.now, click, timestamps_us[i])
            clock.late += time < mark.now - LATE
        click.number = clock.clicks
        click.clock = mark.now
        click.minute = int(mark.now / MINUTE)
        click.resolution = _resolution(clock, timestamps_us[i])
        click.coarse_stream = clock.whole_clicks > _MANY_WHOLE
        clock.clicks += 1
