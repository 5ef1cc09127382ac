"""The stream's time, as most of its clicks give it.

Clicks dated far from it vote for a rival time, and every other click votes against. The rival takes over once
it leads by a quorum, which clicks after a real gap soon do, and those of a server with a wrong clock never:

    clicks   . . . x x x . . . . . . . x x . . .     . . . x x x x x x x x x
    lead     0 0 0 1 2 3 2 1 0 0 0 0 0 1 2 1 0 0     0 0 0 1 2 3 4 5 6 7 8 → it takes over
"""

from typing import Any

from detector.compiled import inlined
from detector.state.arrays import record
from detector.units import HOUR, MINUTE, duration_text

MAX_STEP = 5 * MINUTE
"""How far ahead one click may lead a busy stream."""
MAX_LAG = HOUR

_QUIET_STEP, _QUIET_INTERVALS = 30 * MINUTE, 20  # a quiet stream's pauses are longer
_INTERVAL_CLICKS = 256  # that the mean time between clicks is taken over
# A minute's worth of clicks, since a busier stream's servers send longer runs.
_QUORUM_SECONDS, _LEAST_QUORUM, _MOST_QUORUM = MINUTE, 256, 16_384
_BACKWARD_QUORUMS = 4  # late deliveries are commoner than a clock that was wrong
# Where a quorum would take hours, it is enough that nobody has contradicted a run for some minutes.
_LONG_RUN, _LONG_RUN_SECONDS = 64, 10 * MINUTE

WATERMARK = record(
    now="f8",
    support="i8",  # clicks that have agreed with it since it last jumped
    interval="f8",  # the mean time between them
    rival="f8",
    lead="i8",
    dissenters="i8",  # since the lead was last 0
    run="i8",  # dissenters in a row that are ahead
    run_start="f8",
    outvoted="i8",  # all dissenters that have lost
    outvoted_by="f8",  # how far ahead the latest of them were, in seconds
)


def misdated_notice(count: int, seconds_ahead: float) -> str:
    clicks = "1 click was" if count == 1 else f"{count:,} clicks were"
    offset = f"{duration_text(abs(seconds_ahead))} {'ahead' if seconds_ahead > 0 else 'behind'}"
    return f"{clicks} dated far from the clicks nearby, the latest {offset}: check your servers' clocks."


@inlined
def follow(mark: Any, time: float) -> bool:
    """Take one click's time, and say whether it agrees with the watermark as that then stands."""
    step = min(_QUIET_STEP, max(MAX_STEP, _QUIET_INTERVALS * mark.interval))
    if mark.support == 0 or not -MAX_LAG <= time - mark.now <= step:
        return _dissent(mark, time, step)
    mark.support += 1
    mark.interval += (max(0.0, time - mark.now) - mark.interval) * (1 / _INTERVAL_CLICKS)
    mark.now, mark.run = max(mark.now, time), 0
    if mark.lead > 0:
        _vote_against_rival(mark)
    return True


@inlined
def _vote_against_rival(mark: Any) -> None:
    mark.lead -= 1
    if mark.lead == 0:
        mark.outvoted += mark.dissenters
        mark.outvoted_by, mark.dissenters = mark.rival - mark.now, 0


@inlined
def _dissent(mark: Any, time: float, step: float) -> bool:
    ahead = time > mark.now
    if mark.run == 0:
        mark.run_start = time
    mark.run = mark.run + 1 if ahead else 0
    mark.dissenters += 1
    if mark.lead > 0 and not -MAX_LAG <= time - mark.rival <= step:
        mark.lead -= 1
        if mark.lead > 0:
            return False
    mark.rival = max(mark.rival, time) if mark.lead > 0 else time
    mark.lead += 1
    # A time that few clicks vouch for, like one set by a wrong first click, is as easily overruled.
    quorum = max(_LEAST_QUORUM, _QUORUM_SECONDS / max(mark.interval, _QUORUM_SECONDS / _MOST_QUORUM))
    elected = mark.lead > min(mark.support, quorum * (1 if ahead else _BACKWARD_QUORUMS))
    unopposed = mark.run > min(mark.support, _LONG_RUN) and time - mark.run_start >= _LONG_RUN_SECONDS
    if not (elected or unopposed):
        return False
    if not ahead and mark.support <= _LEAST_QUORUM:  # it was the first few clicks that were wrong
        mark.outvoted += mark.support
        mark.outvoted_by = mark.now - mark.rival
    mark.now, mark.support = mark.rival, mark.lead
    mark.lead = mark.dissenters = mark.run = 0
    return True
