"""The order in which the records of several partitions are judged.

Always taking the earliest head is the same as sorting by each partition's running maximum time, then by
partition and offset. It needs no memory, so the order is the same however fetches or restarts cut it.

    partition 0:  10  2099  12  15          a time that its successors contradict is wild:
    partition 1:  11    13  14              10  2099  11  12  13  14  15
"""

import numpy as np
from numpy.typing import NDArray

from detector.compiled import borrowing, kernel

LOOKAHEAD = 512
"""How many of a record's successors have a say in whether its time is wild."""

NO_TIME = -(2**63)
"""For a record that is no click. Like a wild one, it goes straight after its predecessor."""

_DONE = 2**63 - 1
_NEAR = 15
_FAR_STEP = LOOKAHEAD // 4
_TOLERANCE_US = 1_000_000
_FAST_US = 300_000_000
_FIRST_LOOK_STEP, _SECOND_LOOK_STEP = LOOKAHEAD // 8, LOOKAHEAD // 128


@borrowing
def _share_long_before(times: NDArray[np.int64], row: int, end: int, step: int) -> float:
    timed = earlier = 0
    for later in range(row + step, end, step):
        timed += times[later] != NO_TIME
        earlier += (times[later] != NO_TIME) & (times[later] < times[row] - _FAST_US)
    return earlier / max(1, timed)


@borrowing
def _from_a_fast_clock(times: NDArray[np.int64], row: int, end: int) -> bool:
    """Whether a third of its successors are minutes earlier. Some of the rest may share its server."""
    return (
        _share_long_before(times, row, end, _FIRST_LOOK_STEP) > 0
        and _share_long_before(times, row, end, _SECOND_LOOK_STEP) > 1 / 3
    )


@kernel
def _clamped(times: NDArray[np.int64], row: int, end: int) -> int:
    """`NO_TIME` if most of the next few clicks are earlier, or, for a burst of wild ones, all far samples."""
    if times[row] == NO_TIME or _from_a_fast_clock(times, row, min(row + 1 + LOOKAHEAD, end)):
        return NO_TIME
    floor = times[row] - _TOLERANCE_US
    near = near_earlier = far = far_earlier = 0
    for later in range(row + 1, min(row + 1 + _NEAR, end)):
        near += times[later] != NO_TIME
        near_earlier += (times[later] != NO_TIME) & (times[later] < floor)
    for later in range(row + 2 * _FAR_STEP, min(row + 1 + LOOKAHEAD, end), _FAR_STEP):
        far += times[later] != NO_TIME
        far_earlier += (times[later] != NO_TIME) & (times[later] < floor)
    return NO_TIME if 2 * near_earlier > near or 0 < far == far_earlier else min(int(times[row]), _DONE - 1)


@kernel
def clamp(times: NDArray[np.int64], clamped: NDArray[np.int64]) -> None:
    """Put `NO_TIME` for the wild times of one partition."""
    for row in range(len(times)):
        clamped[row] = _clamped(times, row, len(times))


@kernel
def interleave(
    times: NDArray[np.int64],
    bounds: NDArray[np.int64],
    stops: NDArray[np.int64],
    awaited: NDArray[np.bool_],
    scratch: NDArray[np.int64],
    order: NDArray[np.int64],
) -> int:
    """Fill `order` with each partition's rows up to its stop, and return how many. It must not hold more.

    Partition `p` has the rows from `bounds[p]` up to `bounds[p + 1]`. The order ends where an `awaited`
    partition runs out, since that one's next record might come first.
    """
    heads, head_times = scratch[0], scratch[1]
    for partition in range(len(stops)):
        head = heads[partition] = bounds[partition]
        if head == stops[partition] and awaited[partition]:
            return 0
        head_times[partition] = (
            _clamped(times, head, bounds[partition + 1]) if head < stops[partition] else _DONE
        )
    for count in range(len(order)):
        first, earliest = -1, _DONE
        for partition in range(len(stops)):
            if head_times[partition] < earliest:
                first, earliest = partition, head_times[partition]
        order[count] = heads[first]
        head = heads[first] = heads[first] + 1
        if head == stops[first] and awaited[first]:
            return count + 1
        head_times[first] = _clamped(times, head, bounds[first + 1]) if head < stops[first] else _DONE
    return len(order)
