"""The event-time clock, which no single wrong date can move."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.features.counters import DAY, HOUR, MINUTE
from detector.features.state import Rows, State, record

MAX_STEP = 5 * MINUTE
"""The clock follows one click this far ahead. To go further it needs a run of them."""
_RUN_AHEAD = 16
_MAX_LAG = HOUR
_RUN_BEHIND = 1000
_LATE = MINUTE
_MANY_WHOLE = 15  # of a thousand times in milliseconds, one is whole by chance

_CLOCK = record(
    now="f8",
    clicks="i8",
    late="i8",
    support="i8",  # clicks that agreed with the clock since it last jumped
    run="i8",  # clicks in a row that did not: positive ahead, negative behind
    run_earliest="f8",
    previous_us="i8",
    whole_seconds="i8",  # distinct times in a row with no fraction
    whole_minutes="i8",
    whole_clicks="f8",  # of about the last thousand
    off_minute="f8",  # the same for clicks that were not on a whole minute
)


class Clock:
    def __init__(self, state: State) -> None:
        self._rows = state.zeros("clock", 1, _CLOCK)

    def stamp(self, timestamps_us: NDArray[np.int64], clicks: Rows) -> None:
        """Fill in each click's number and times."""
        _stamp(self._rows, timestamps_us, clicks)

    @property
    def now(self) -> float:
        return float(self._rows["now"][0])

    @property
    def clicks(self) -> int:
        return int(self._rows["clicks"][0])

    @property
    def late(self) -> int:
        return int(self._rows["late"][0])


@inlined
def _advance(clock: Any, time: float) -> None:
    if -_MAX_LAG <= time - clock.now <= MAX_STEP:
        clock.now = max(clock.now, time)
        clock.support += 1
        clock.run = 0
        return
    direction = 1 if time > clock.now else -1
    if clock.run * direction <= 0:
        clock.run, clock.run_earliest = 0, time
    clock.run += direction
    clock.run_earliest = min(clock.run_earliest, time)
    # A clock that few clicks vouch for, like one set by a wrong first click, is as easily overruled.
    if abs(clock.run) > min(clock.support, _RUN_AHEAD if direction > 0 else _RUN_BEHIND):
        clock.now = clock.run_earliest if direction > 0 else time
        clock.support, clock.run = 1, 0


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
def _stamp(rows: Rows, timestamps_us: NDArray[np.int64], clicks: Rows) -> None:
    clock = rows[0]
    for i in range(len(clicks)):
        click, time = clicks[i], timestamps_us[i] / 1e6
        _advance(clock, time)
        click.number = clock.clicks
        click.timestamp_us = timestamps_us[i]
        click.clock = clock.now
        click.minute = int(clock.now / MINUTE) & 0x7FFFFFFF  # rows keep it in 32 bits
        click.misdated = abs(time - clock.now) > DAY
        click.time = clock.now if click.misdated else time
        click.resolution = _resolution(clock, timestamps_us[i])
        click.coarse_stream = clock.whole_clicks > _MANY_WHOLE
        clock.clicks += 1
        clock.late += time < clock.now - _LATE
