"""Ranges of IP addresses, each with a value, looked up for a whole batch."""

import ipaddress
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.state.ip import Groups

IPV4_MAPPED = 0xFFFF << 32

Range = tuple[int, int]
"""The first address and the one past the last, as 128-bit numbers with IPv4 at ::ffff:0:0."""
Halves = NDArray[np.uint64]
"""Addresses as rows of their high and low 64 bits."""


def parse_range(text: str) -> Range:
    """An address, a CIDR block or `first-last`. Raises ValueError."""
    if "-" in text:
        low, high = (ipaddress.ip_address(end.strip()) for end in text.split("-", 1))
        if low.version != high.version or int(low) > int(high):
            raise ValueError(f"{text!r} does not run from an address to a later one of the same kind")
        first, count = int(low), int(high) - int(low) + 1
    else:
        network = ipaddress.ip_network(text, strict=False)
        low, first, count = network.network_address, int(network.network_address), network.num_addresses
    first += IPV4_MAPPED if low.version == 4 else 0
    stop = first + count
    if first < IPV4_MAPPED < stop:  # as in ::/0, which means IPv6 alone
        first = min(stop, IPV4_MAPPED + 2**32)
    return first, stop


def halves_of(groups: Groups) -> Halves:
    return groups.astype(">u2", order="C").view(">u8").astype(np.uint64)


class Ranges:
    """The address space cut at every range's ends, with a value for each piece."""

    def __init__(self, ranges: Sequence[Range], values: Iterable[float], elsewhere: float) -> None:
        """Where ranges overlap, the later one wins."""
        ends = sorted({0, 1, *(end for each in ranges for end in each)} - {1 << 128})
        piece = {end: number for number, end in enumerate(ends)}
        self._starts = np.array([divmod(end, 2**64) for end in ends], np.uint64)
        self._values = np.full(len(ends), elsewhere)
        for (first, stop), value in zip(ranges, values, strict=True):
            self._values[piece[first] : piece.get(stop)] = value
        self._values[0] = elsewhere  # all zero is what is no IP address

    def look_up(self, groups: Groups) -> NDArray[np.float64 | np.int64]:
        pieces = np.zeros(len(groups), np.int64)
        if len(self._starts) > 2 or self._values[1] != self._values[0]:
            _find_pieces(self._starts, halves_of(groups), pieces)
        return self._values[pieces]


@kernel
def _find_pieces(starts: Halves, addresses: Halves, pieces: NDArray[np.int64]) -> None:
    """A binary search without branches, which steps all addresses together so that their loads overlap."""
    size = len(starts)
    while size > 1:
        half = size // 2
        for i in range(len(pieces)):
            high, low = starts[pieces[i] + half, 0], starts[pieces[i] + half, 1]
            reached = (high < addresses[i, 0]) | (high == addresses[i, 0]) & (low <= addresses[i, 1])
            pieces[i] += half * reached
        size -= half
