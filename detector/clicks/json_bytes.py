"""Compiled passes that ready JSON records for Polars. They copy and search; the parsing is Polars'."""

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel

MAX_DEPTH = 64

# What `pack` makes of a record. Up to UNUSUAL it is copied; beyond, an empty object takes its place.
PLAIN, UNUSUAL, NO_VALUE, BLANK, TOO_LARGE, NO_OBJECT, CUT_SHORT = range(7)

_LONGEST_KEY = 512


@kernel
def pack(
    buffer: NDArray[np.uint8],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    limit: int,
    opening: NDArray[np.uint8],
    packed: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    states: NDArray[np.uint8],
) -> None:
    """Write each record on a line of its own, with `opening` for its first brace and a comma after it.

    A record is UNUSUAL if it may be nested too deeply or hold half a surrogate pair, which Polars lets by.
    """
    at = 0
    for row in range(len(starts)):
        start, end = starts[row], starts[row] + lengths[row]
        if (
            end - start >= 3
            and buffer[start] == 0xEF
            and buffer[start + 1] == 0xBB
            and buffer[start + 2] == 0xBF
        ):
            start += 3
        while start < end and 0 < buffer[start] <= 32:
            start += 1
        while start < end and buffer[end - 1] <= 32:
            end -= 1
        state = PLAIN
        if lengths[row] < 0 or lengths[row] > limit:
            state = NO_VALUE if lengths[row] < 0 else TOO_LARGE
        elif start == end:
            state = BLANK
        elif buffer[start] != 123 or buffer[end - 1] != 125:
            state = NO_OBJECT if buffer[start] != 123 else CUT_SHORT
        offsets[row] = at
        for index in range(len(opening)):
            packed[at + index] = opening[index]
        at += len(opening)
        if state == PLAIN:
            body, target = buffer[start + 1 : end], packed[at:]
            brackets, escapes = np.int32(0), np.int32(0)
            for index in range(len(body)):
                byte = body[index]
                target[index] = 32 if (byte == 10) | (byte == 13) else byte
                brackets = np.int32(brackets + ((byte == 91) | (byte == 123)))
                escapes = np.int32(escapes + (byte == 92))
            if brackets >= MAX_DEPTH:
                state = UNUSUAL
            for index in range(len(body) - 2 if escapes else 0):
                if body[index] == 92 and body[index + 1] == 117 and body[index + 2] | 32 == 100:
                    state = UNUSUAL
            at += len(body)
        else:
            packed[at - 1] = 125
        packed[at], packed[at + 1] = 44, 10
        at += 2
        states[row] = state
    offsets[len(starts)] = at


@kernel
def find_keys(
    text: NDArray[np.uint8],
    colons: NDArray[np.int64],
    salt: int,
    seen: NDArray[np.uint64],
    found: NDArray[np.int64],
) -> int:
    """Note the start, end and first byte of the value of whatever is quoted before a colon, at any depth.

    No key is missed, though some finds are repeats or no keys. `seen` is a zeroed table of 2**n hashes, and
    `salt` keeps a sender from hiding one key behind another with the same hash.
    """
    count = 0
    for colon in colons:
        end = colon - 1
        while text[np.uint64(end)] == 32 or text[np.uint64(end)] == 9:
            end -= 1
        if text[np.uint64(end)] != 34:
            continue
        after = colon + 1
        while text[np.uint64(after)] == 32 or text[np.uint64(after)] == 9:
            after += 1
        opener = text[np.uint64(after)]
        opener = opener if opener == 123 or opener == 91 or opener == 110 else np.uint8(0)
        start, mark = end - 1, np.uint64(salt) + (np.uint64(opener) << np.uint64(8))
        while start > 0 and text[np.uint64(start)] != 34:
            mark = (mark ^ text[np.uint64(start)]) * np.uint64(0x9E3779B97F4A7C15)
            start -= 1
        slot = (mark >> np.uint64(40)) & np.uint64(len(seen) - 2)
        if seen[slot] != mark and seen[slot + np.uint64(1)] != mark and end - start <= _LONGEST_KEY:
            seen[slot + np.uint64(1)], seen[slot] = seen[slot], mark
            found[count, 0], found[count, 1], found[count, 2] = start, end + 1, opener
            count += 1
    return count
