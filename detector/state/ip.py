"""IP addresses as numbers, so that every spelling of one is the same address."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import borrowing, kernel
from detector.state.hashing import Bytes, Keys, pair_key

Groups = NDArray[np.uint16]
"""An address as its eight 16-bit groups, IPv4 as ::ffff:a.b.c.d. All zero for anything else."""

GROUPS = 8

_DOT, _COLON, _OPEN, _CLOSE, _PERCENT, _COMMA = b".:[]%,"


@borrowing
def _ipv4(text: Bytes, start: int, end: int) -> int:
    """A dotted quad's value, or -1. A port or a list of proxies may follow."""
    value = part = digits = dots = 0
    for at in range(start, end):
        byte: Any = np.int64(text[at])
        if 48 <= byte <= 57 and digits < 3:
            part, digits = part * 10 + byte - 48, digits + 1
        elif byte == _DOT and digits > 0 and part < 256:
            value, part, digits, dots = value << 8 | part, 0, 0, dots + 1
        elif byte == _COLON or byte == _COMMA or byte == _CLOSE:  # noqa: SIM109 (a tuple compiles slowly)
            break
        else:
            return -1
    return value << 8 | part if dots == 3 and digits > 0 and part < 256 else -1


@borrowing
def _ipv6(text: Bytes, start: int, end: int, groups: Groups, i: int) -> bool:
    count = part = digits = 0
    gap = -1
    start += text[start] == _OPEN
    for at in range(start, end):
        byte: Any = np.int64(text[at])
        if 48 <= byte <= 57 or 97 <= byte | 32 <= 102:
            part, digits = part << 4 | (byte & 15) + 9 * (byte >> 6), digits + 1
        elif byte == _COLON and digits > 0 and count < 7:
            groups[i, count] = part
            count, part, digits = count + 1, 0, 0
        elif byte == _COLON and digits == 0 and gap < 0:
            gap = count if at > start else -1
        elif byte == _DOT and count < 7 and _ipv4(text, at - digits, end) >= 0:
            part = _ipv4(text, at - digits, end)
            groups[i, count] = part >> 16
            count, part = count + 1, part & 0xFFFF
            break
        elif byte == _CLOSE or byte == _PERCENT or byte == _COMMA:  # noqa: SIM109
            break
        else:
            return False
        if digits > 4:
            return False
    if digits > 0:
        groups[i, count] = part
        count += 1
    if gap < 0:
        return count == 8
    for at in range(7, gap - 1, -1):
        groups[i, at] = groups[i, at - 8 + count] if at - 8 + count >= gap else 0
    return True


@kernel
def parse_addresses(
    text: Bytes, starts: Keys, lengths: Keys, groups: Groups, addresses: Keys, subnets: Keys
) -> None:
    """Key each IP by address (for IPv6 the /64, within which one host roams) and subnet (/24 or /48).

    An opaque id keeps the key it has in `addresses`, and has no subnet.
    """
    for i in range(len(addresses)):
        subnets[i] = 0
        if addresses[i] == 0:
            continue
        quad = _ipv4(text, starts[i], starts[i] + lengths[i])
        if quad >= 0:
            groups[i, 5], groups[i, 6], groups[i, 7] = 0xFFFF, quad >> 16, quad & 0xFFFF
        elif not _ipv6(text, starts[i], starts[i] + lengths[i], groups, i):
            for at in range(8):
                groups[i, at] = 0
            continue
        site: Any = np.int64(groups[i, 0]) << 32 | np.int64(groups[i, 1]) << 16 | np.int64(groups[i, 2])
        if site == 0:
            quad = int(np.int64(groups[i, 6]) << 16 | np.int64(groups[i, 7]))
            addresses[i], subnets[i] = pair_key(quad, 32), pair_key(quad >> 8, 24)
        else:
            addresses[i], subnets[i] = pair_key(site << 16 | np.int64(groups[i, 3]), 64), pair_key(site, 48)


def address_names(groups: list[int], as_sent: str) -> tuple[str, str | None]:
    """How reasons name the address and the subnet."""
    if groups[0] or groups[1] or groups[2]:
        return _ipv6_network(groups[:4]), _ipv6_network(groups[:3])
    if not groups[5]:
        return as_sent, None
    subnet = f"{groups[6] >> 8}.{groups[6] & 255}.{groups[7] >> 8}"
    return f"{subnet}.{groups[7] & 255}", f"{subnet}.0/24"


def _ipv6_network(groups: list[int]) -> str:
    written = ":".join([f"{group:x}" for group in groups])
    while written.endswith(":0"):
        written = written[:-2]
    return f"{written}::/{16 * len(groups)}"
