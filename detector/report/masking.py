"""Addresses and devices under numbers that mean nothing outside one page."""

import re
from collections import defaultdict
from ipaddress import IPv4Network, ip_network

from detector.messages.flags import Flag
from detector.messages.spellings import Secrets

_PERSONAL = ("device", "address", "subnet")
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_ANY_IPV4 = re.compile(
    rf"{_OCTET}(?:\.{_OCTET}){{3}}|(?<![0-9]){_OCTET}([-_]|%(?:25)?2[eE]){_OCTET}\1{_OCTET}\1{_OCTET}(?![0-9])"
)
_MAYBE_IPV6 = re.compile(r"[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}", re.IGNORECASE)
_MASK = "***"


class Mask:
    """Shows everything as it is. `PublisherMask` is for a page that leaves the building."""

    def name(self, kind: str, name: str) -> str:
        return name

    def text(self, text: str) -> str:
        return text


class PublisherMask(Mask):
    def __init__(self, flags: list[Flag]) -> None:
        """`flags` are all that the page shows."""
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)
        entities = (reason.entity.partition(":") for flag in flags for reason in flag.reasons)
        known = {name for kind, _, name in entities if kind in _PERSONAL}
        known |= {name for flag in flags for name in (flag.ip, flag.device_id) if name}
        self._known = Secrets((name, _MASK) for name in known)
        # However short a device or an address, it is looked for in the ids of its own clicks.
        self._senders: dict[str | None, set[str]] = defaultdict(set)
        for flag in flags:
            for text in (flag.click_id, flag.campaign_id):
                self._senders[text].update(filter(None, (flag.device_id, flag.ip)))

    def name(self, kind: str, name: str) -> str:
        """
        >>> mask = PublisherMask([])
        >>> [mask.name("address", ip) for ip in ("203.0.113.9", "2001:db8::1", "8841", "203.0.113.9")]
        ['#1 (203.0.*.*)', '#2 (2001:db8:*)', '#3', '#1 (203.0.*.*)']
        """
        if kind not in _PERSONAL:
            return self.text(name)
        numbers = self._numbers[kind]
        number = f"#{numbers.setdefault(name, len(numbers) + 1)}"
        return number if kind == "device" else number + _network_hint(name)

    def text(self, text: str) -> str:
        """Other text, such as a click id, may have been put together from an address or a device."""
        own = Secrets(((name, _MASK) for name in self._senders.get(text, ())), however_short=True)
        text = _ANY_IPV4.sub(_MASK, own.without(self._known.without(text)))
        return _MAYBE_IPV6.sub(lambda found: _MASK if _network_hint(found[0]) else found[0], text)


def _network_hint(name: str) -> str:
    try:
        network = ip_network(name, strict=False)
    except ValueError:
        return ""
    if isinstance(network, IPv4Network):
        return " ({}.{}.*.*)".format(*network.network_address.packed)
    return " ({:x}:{:x}:*)".format(*divmod(int(network.network_address) >> 96, 2**16))
