"""Where clicks come from. Every kind of network draws its prefixes the same way, so none tells a label."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.simulation.chance import Floats, Indexes, Keys, below, era, key, unit
from detector.simulation.people import COUNTRY_SHARE, DAY_S, DESKTOP, country_of, platform_of

_FIRST_OCTETS = np.setdiff1d(np.arange(1, 224), [10, 100, 127, 169, 172, 192, 198, 203]).astype(np.uint64)
_IPV6_REGISTRIES = np.array([0x2401, 0x2409, 0x2600, 0x2603, 0x2607, 0x2804, 0x2A01, 0x2A02], np.uint64)
_LINES_A_SUBNET = 48
IPV6_SHARE = 0.28


class Addresses(NamedTuple):
    """The halves of an IPv6 address. An IPv4 address is all in `low`."""

    high: Keys
    low: Keys


def in_network(
    network: Keys | int, line: Indexes, device: Keys, ipv6: NDArray[np.bool_] | bool = False
) -> Addresses:
    """A network's numbered lines. Neighbours share a /24 or /48; over IPv6 a line is a /64."""
    subnet, seat = np.divmod(line, _LINES_A_SUBNET)
    block = key(network, subnet >> 8)
    within_block = (block >> 40) + subnet.astype(np.uint64) & 255
    host = ((seat * 5 + below(254, block, subnet)) % 254 + 1).astype(np.uint64)
    ipv4 = _FIRST_OCTETS[(block >> 16) % len(_FIRST_OCTETS)] << 24 | (block & 255) << 16 | within_block << 8
    prefix = _IPV6_REGISTRIES[block >> 61] << 48 | (block & 0xFFFFFF) << 24 | within_block << 16
    return Addresses(
        np.where(ipv6, prefix | host << 8, np.uint64(0)), np.where(ipv6, key("host", device), ipv4 | host)
    )


class Internet:
    """Home lines and mobile networks, as many as the traffic calls for."""

    def __init__(self, seed: int, rate: float) -> None:
        self._seed = seed
        self._homes = np.maximum(COUNTRY_SHARE * rate * DAY_S * 0.6, 4000).astype(np.int64)

    def at_home(self, device: Keys, time: Floats) -> Addresses:
        """Devices that draw the same line are a household."""
        return self._connect(device, time, np.zeros(len(device), np.bool_))

    def wherever(self, device: Keys, time: Floats) -> Addresses:
        """Phones spend part of the day on a mobile network, with a new address each time."""
        outdoors = unit("outdoors", device, era(time, 2400, device)) < 0.7 * unit("roams", device)
        return self._connect(device, time, outdoors & (platform_of(device) != DESKTOP))

    def _connect(self, device: Keys, time: Floats, mobile: NDArray[np.bool_]) -> Addresses:
        country = country_of(device)
        network = key(self._seed, country * 2 + mobile)
        lines = self._homes[country] // np.where(mobile, 12, 1)
        line = below(lines, "line", device, np.where(mobile, era(time, 2400, device), 0))
        ipv6 = unit("ipv6", network, line) < IPV6_SHARE
        # Privacy extensions give a device a new IPv6 host part every day.
        return in_network(network, line, key(device, era(time, DAY_S, device)), ipv6)
