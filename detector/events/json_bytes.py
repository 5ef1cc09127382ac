"""Compiled passes that ready JSON records for Polars. They copy and search; the parsing is Polars'."""

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.machine import find_bytes, leading_zeros, load_word, trailing_zeros

MAX_DEPTH = 64
MAX_KEY_CHARACTERS = 512

# What `pack` makes of a record. Up to UNUSUAL it is copied; beyond, an empty object takes its place.
PLAIN, UNUSUAL, NO_VALUE, BLANK, TOO_LARGE, NO_OBJECT, CUT_SHORT, TOO_DEEP = range(8)

_LONGEST_KEY = 12 * MAX_KEY_CHARACTERS + 1  # bytes, if each is written as a pair of escapes
_SCRAMBLE = 0x2545F4914F6CDD1D
_LOW_BITS = 0x7F7F7F7F7F7F7F7F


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

    A record is UNUSUAL if it may hold half a surrogate pair, which Polars lets by.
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
            for index in range(len(body) - 2 if escapes else 0):
                if body[index] == 92 and body[index + 1] == 117 and body[index + 2] | 32 == 100:
                    state = UNUSUAL
            if brackets >= MAX_DEPTH and _depth(body) > MAX_DEPTH:
                state = TOO_DEEP
        if state <= UNUSUAL:
            at += end - start - 1
        else:
            packed[at - 1] = 125
        packed[at], packed[at + 1] = 44, 10
        at += 2
        states[row] = state
    offsets[len(starts)] = at


@kernel
def _depth(body: NDArray[np.uint8]) -> int:
    """How deeply a record is nested, given all but its first brace."""
    depth = deepest = 1
    quoted = escaped = False
    for byte in body:
        if quoted:
            quoted, escaped = escaped or byte != 34, byte == 92 and not escaped
        else:
            quoted = byte == 34
            depth += int(byte == 91 or byte == 123) - int(byte == 93 or byte == 125)
            deepest = max(deepest, depth)
    return deepest


@inlined
def _matches(word: int, byte: int) -> int:
    """The top bit of each of a word's bytes that equals `byte`."""
    differences = word ^ (byte * 0x0101010101010101)
    return ~((differences & _LOW_BITS) + _LOW_BITS | differences | _LOW_BITS)


@inlined
def _key_before(text: NDArray[np.uint8], end: int, mark: int) -> tuple[int, int]:
    """Where the quote opens that closes at `end`, and `mark` with what lies between them mixed in."""
    while end >= 8:
        word = load_word(text, end - 8)
        quotes = _matches(word, 34)
        outside = 64 - leading_zeros(quotes)  # the bits up to the last quote, and its own
        mark = (mark + outside) * _SCRAMBLE
        mark = (mark ^ (word >> outside if outside < 64 else 0)) * _SCRAMBLE
        mark ^= mark >> 32 & 0xFFFFFFFF
        if quotes:
            return end - 9 + outside // 8, mark
        end -= 8
    return 0, mark  # only the first record's opening lies this early


@kernel
def find_keys(text: NDArray[np.uint8], salt: int, seen: NDArray[np.int64], found: NDArray[np.int64]) -> int:
    """Note the start, end and first byte of the value of whatever is quoted before a colon, at any depth.

    No key is missed unless it holds a quote or is too long. Some finds are repeats, or no keys.

    `text` is as `pack` wrote it, whose opening and comma end every search for what is not a space. `seen`
    is a zeroed table of 2**n hashes, and `salt` keeps a sender from hiding one key behind another.
    """
    count = 0
    for block in range(0, len(text), 64):
        colons = find_bytes(text, block, 58) if block + 64 <= len(text) else 0
        for at in range(block, len(text) if block + 64 > len(text) else block):
            colons |= (text[at] == 58) << (at - block)
        while colons:
            colon = block + trailing_zeros(colons)
            colons &= colons - 1
            end = colon - 1
            while text[np.uint64(end)] == 32 or text[np.uint64(end)] == 9:
                end -= 1
            if text[np.uint64(end)] != 34:
                continue
            after = colon + 1
            while text[np.uint64(after)] == 32 or text[np.uint64(after)] == 9:
                after += 1
            first = text[np.uint64(after)]
            opener = first * ((first == 123) | (first == 91) | (first == 110))
            start, mark = _key_before(text, end, salt + (opener << 54))
            slot = mark >> 40 & len(seen) - 2
            if seen[slot] != mark and seen[slot + 1] != mark and end - start <= _LONGEST_KEY:
                seen[slot + 1], seen[slot] = seen[slot], mark
                found[count, 0], found[count, 1], found[count, 2] = start, end + 1, opener
                count += 1
    return count
