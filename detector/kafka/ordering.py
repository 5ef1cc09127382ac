"""The order in which the records of several partitions are judged.

Always taking the earliest head is the same as sorting by each partition's running maximum time, then by
partition and offset. It needs no memory, so the order is the same however fetches or restarts cut it.

    partition 0:  10  2099  12  15          a time that its successors contradict is wild:
    partition 1:  11    13  14              10  2099  11  12  13  14  15
"""

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel

LOOKAHEAD = 512
"""How many of a record's successors have a say in whether its time is wild."""

NO_TIME = -(2**63)
"""For a record that is no click. Like a wild one, it goes straight after its predecessor."""

_NEAR = 15
_FAR_STEP = LOOKAHEAD // 4
_TOLERANCE_US = 1_000_000


@inlined
def _clamped(times: NDArray[np.int64], row: int, end: int) -> int:
    """`NO_TIME` if most of the next few clicks are earlier, or, for a burst of wild ones, all far samples."""
    if times[row] == NO_TIME:
        return NO_TIME
    floor = times[row] - _TOLERANCE_US
    near = near_earlier = far = far_earlier = 0
    for later in range(row + 1, min(row + 1 + _NEAR, end)):
        near += times[later] != NO_TIME
        near_earlier += (times[later] != NO_TIME) & (times[later] < floor)
    for later in range(row + 2 * _FAR_STEP, min(row + 1 + LOOKAHEAD, end), _FAR_STEP):
        far += times[later] != NO_TIME
        far_earlier += (times[later] != NO_TIME) & (times[later] < floor)
    return NO_TIME if 2 * near_earlier > near or 0 < far == far_earlier else int(times[row])


@kernel
def clamp(times: NDArray[np.int64], bounds: NDArray[np.int64], clamped: NDArray[np.int64]) -> None:
    """Put `NO_TIME` for wild times. Partition `p` has the rows from `bounds[p]` up to `bounds[p + 1]`."""
    for partition in range(len(bounds) - 1):
        for row in range(bounds[partition], bounds[partition + 1]):
            clamped[row] = _clamped(times, row, bounds[partition + 1])


@kernel
def interleave(
    times: NDArray[np.int64],
    heads: NDArray[np.int64],
    stops: NDArray[np.int64],
    awaited: NDArray[np.bool_],
    order: NDArray[np.int64],
) -> int:
    """Fill `order` with rows from each partition's head up to its stop, and return how many.

    It ends when an `awaited` partition runs out, since that one's next record might come first.
    """
    for count in range(len(order)):
        first = -1
        for partition in range(len(heads)):
            if heads[partition] < stops[partition]:
                if first < 0 or times[heads[partition]] < times[heads[first]]:
                    first = partition
            elif awaited[partition]:
                return count
        if first < 0:
            return count
        order[count] = heads[first]
        heads[first] += 1
    return len(order)
