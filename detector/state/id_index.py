"""Where in a ring of digests each one lies. It never loses one, so no answer depends on its layout.

A bucket is one cache line. A slot holds a place in the ring, plus 1, under as many bits of the digest as fit:

    | 15 slots | how many digests belong here or before, but lie further on |
"""

import numpy as np
from numpy.typing import NDArray

from detector.compiled import borrowing
from detector.machine import leading_zeros, match_words, prefetch, trailing_zeros
from detector.state.hashing import Keys

Index = NDArray[np.uint32]

_WORDS, _SLOTS = 16, 15
_MEAN_LOAD = 10  # slots; any fuller, and overflows slow every lookup


def index_words(capacity: int) -> int:
    return (capacity // _MEAN_LOAD + 1) * _WORDS


@borrowing
def _home(index: Index, digest: int) -> int:
    return ((digest >> 33 & 0x7FFFFFFF) * (len(index) // _WORDS) >> 31) * _WORDS


@borrowing
def _next(index: Index, bucket: int) -> int:
    return bucket + _WORDS if bucket + _WORDS < len(index) else 0


@borrowing
def _place_mask(ring: Keys) -> int:
    return int((1 << 64 - leading_zeros(len(ring))) - 1)


@borrowing
def _slots_like(index: Index, bucket: int, wanted: int, ignored: int) -> int:
    """A bit for each slot that equals `wanted` but for the `ignored` bits."""
    return int(match_words(index, bucket, wanted, ~ignored) & (1 << _SLOTS) - 1)


@borrowing
def expect(index: Index, digest: int) -> None:
    prefetch(index, _home(index, digest))
    prefetch(index, _home(index, digest) + _WORDS)


@borrowing
def find(index: Index, ring: Keys, digest: int) -> int:
    """Its place in the ring, or -1."""
    bucket, mask = _home(index, digest), _place_mask(ring)
    for _ in range(len(index) // _WORDS):
        alike = _slots_like(index, bucket, digest, mask)
        while alike:
            place = int(index[bucket + trailing_zeros(alike)] & mask) - 1
            if place >= 0 and ring[place] == digest:
                return place
            alike &= alike - 1
        if index[bucket + _SLOTS] == 0:
            break
        bucket = _next(index, bucket)
    return -1


@borrowing
def _swap(index: Index, digest: int, old: int, new: int, overflow: int) -> None:
    """Replace the first slot on the digest's way that holds `old`, and tell the buckets that were passed."""
    bucket = _home(index, digest)
    for _ in range(len(index) // _WORDS):
        holding = _slots_like(index, bucket, old, 0)
        if holding:
            index[bucket + trailing_zeros(holding)] = new
            return
        index[bucket + _SLOTS] += overflow
        bucket = _next(index, bucket)


@borrowing
def _slot_for(ring: Keys, place: int) -> int:
    return int(ring[place] & ~_place_mask(ring) | place + 1)


@borrowing
def insert(index: Index, ring: Keys, place: int) -> None:
    _swap(index, ring[place], 0, _slot_for(ring, place), 1)


@borrowing
def remove(index: Index, ring: Keys, place: int) -> None:
    """The place must have been inserted."""
    _swap(index, ring[place], _slot_for(ring, place), 0, -1)
