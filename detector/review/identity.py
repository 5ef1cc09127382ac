"""What a finding is called: its subject, and an id that stays the same as more data comes."""

import ipaddress
from collections import Counter
from collections.abc import Mapping

from detector.settings.output import OutputSettings

_ID_BYTES = 8
_plain_digest = OutputSettings().hasher(_ID_BYTES)
_PREFIXES = {"address": (32, 64), "subnet": (24, 48), "block": (16, 32)}


class FindingIds:
    """An id is a digest of the subject and of the period's start: `start_us`, or else its first day.

    A plain digest would confirm a guess at a hidden value. So it is keyed where there is a key, and where
    fields are dropped without one, the time of the finding's first click stands in for the subject.
    """

    def __init__(self, settings: OutputSettings, start_us: int | None) -> None:
        self._digest = settings.hasher(_ID_BYTES)
        self._by_time = bool(settings.drop_fields and not settings.hash_key)
        self._start_us = start_us
        self._taken = Counter[str]()

    def next(self, level: str, key: int, blamed: bool, start_us: int, first_day_us: int) -> str:
        name = f"{level} {start_us if self._by_time else key} {blamed} {self._start_us or first_day_us}"
        self._taken[name] += 1
        return self._digest(f"{name} {self._taken[name]}")

    def subject_key(self, level: str, key: int, blamed: bool) -> str:
        """The same in every period. It is unkeyed, since it is kept only beside the archive's own values."""
        return _plain_digest(f"{level} {key} {blamed}")


def subject_of(level: str, texts: Mapping[str, str | None]) -> str:
    """An entity as reasons write it, from the texts of one of the finding's clicks.

    >>> subject_of("subnet", {"address_text": "203.0.113.7"})
    'subnet:203.0.113.0/24'
    >>> subject_of("address", {"address_text": "2001:db8::1"})
    'address:2001:db8::/64'
    """
    address = texts["address_text"] or ""
    if level in _PREFIXES:
        network = address_or_network(level, address)
        return f"{'subnet' if network and level != 'address' else 'address'}:{network or address}"
    if level == "botnet":
        return "network:shared_devices"
    if level == "habit":
        return "network:shared_habits"
    if level == "actor":
        return f"device:{texts['device_text'] or f'~{address}'}"
    column = "campaign" if level == "target" else level
    return f"{column}:{texts[f'{column}_text'] or ''}"


def address_or_network(level: str, address: str) -> str | None:
    """That of the `address`, `subnet` or `block` level which holds it. None if it is no IP address."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return None
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    network = ipaddress.ip_network((parsed, _PREFIXES[level][parsed.version == 6]), strict=False)
    return str(parsed if network.num_addresses == 1 else network)
