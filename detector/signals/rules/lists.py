"""Allow and deny lists. They change verdicts only, never what is counted or learnt."""

import math
import tomllib
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.errors import UsageError
from detector.signals.evidence import Signal
from detector.signals.rules.ranges import Ranges, parse_range
from detector.state.columns import ADDRESS, DEVICE, PUBLISHER, Columns
from detector.state.hashing import Keys, keys_of

DENIED = tuple(
    Signal(
        f"denied_{entity}",
        entity,
        (field,),
        f"The {entity} is on the deny list",
        f"This {entity} is on the deny list",
    )
    for entity, field in (("address", "ip"), ("device", "device_id"), ("publisher", "publisher_id"))
)


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    addresses: list[str | int] = []
    devices: list[str | int] = []
    publishers: list[str | int] = []
    until: object = None
    note: str = ""

    def expiry(self) -> float:
        """In event time. A date means the start of that day, and no zone means UTC."""
        until = datetime.fromisoformat(self.until) if isinstance(self.until, str) else self.until
        if until is None:
            return math.inf
        if not isinstance(until, date):
            raise ValueError(f"`until` must be a date or a time, not {until!r}")
        moment = until if isinstance(until, datetime) else datetime.combine(until, time())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class _File(msgspec.Struct, forbid_unknown_fields=True):
    allow: list[Entry] = []
    deny: list[Entry] = []


class _Ids:
    def __init__(self, expiries: Iterable[tuple[str | int, float]]) -> None:
        latest = {str(name).strip(): expiry for name, expiry in sorted(expiries, key=lambda item: item[1])}
        keys = keys_of(list(latest))
        order = np.argsort(keys)
        self._keys, self._expiries = keys[order], np.array(list(latest.values()))[order]

    def hold(self, keys: Keys, times: NDArray[np.float64]) -> NDArray[np.bool_]:
        if not len(self._keys):
            return np.zeros(len(keys), np.bool_)
        at = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        held: NDArray[np.bool_] = (self._keys[at] == keys) & (keys != 0) & (times < self._expiries[at])
        return held


class List:
    def __init__(self, entries: list[Entry]) -> None:
        ranges, opaque = [], []
        for entry in entries:
            expiry = entry.expiry()
            for address in (str(address).strip() for address in entry.addresses):
                if not any(mark in address for mark in ".:/"):
                    opaque.append((address, expiry))
                    continue
                ranges.append((expiry, parse_range(address)))
        ranges.sort()
        self._expiries = Ranges([each for _, each in ranges], (expiry for expiry, _ in ranges), -math.inf)
        self._opaque = _Ids(opaque)
        self._devices = _Ids((name, entry.expiry()) for entry in entries for name in entry.devices)
        self._publishers = _Ids((name, entry.expiry()) for entry in entries for name in entry.publishers)

    def holds(self, columns: Columns) -> list[NDArray[np.bool_]]:
        """Which clicks are listed by address, by device and by publisher."""
        times, keys = columns.timestamps_us / 1e6, columns.sent_keys
        return [
            (times < self._expiries.look_up(columns.ip_groups)) | self._opaque.hold(keys[ADDRESS], times),
            self._devices.hold(keys[DEVICE], times),
            self._publishers.hold(keys[PUBLISHER], times),
        ]


class Lists:
    def __init__(self, allow: list[Entry], deny: list[Entry]) -> None:
        self.allow, self.deny = List(allow), List(deny)


def load_lists(path: Path) -> Lists:
    try:
        file = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), _File)
        return Lists(file.allow, file.deny)
    except OSError as error:
        raise UsageError(f"{path}: cannot read the lists ({error.strerror})") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None
