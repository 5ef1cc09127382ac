"""Allow and deny lists. They change verdicts only, never what is counted or learnt."""

import math
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.errors import UsageError
from detector.settings import Settings
from detector.settings.output import Hasher
from detector.signals.rules.ranges import Range, Ranges, parse_range
from detector.state.columns import ADDRESS, DEVICE, PUBLISHER, Columns
from detector.state.hashing import Keys, keys_of

FIELDS = {"address": "ip", "device": "device_id", "publisher": "publisher_id", "placement": "placement_id"}
PLURALS = {"address": "addresses", "device": "devices", "publisher": "publishers", "placement": "placements"}

_SENT_KEYS = {"ip": ADDRESS, "device_id": DEVICE, "publisher_id": PUBLISHER}
_JOINT = "\x1f"


class Entry(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    addresses: list[str | int] = []
    devices: list[str | int] = []
    publishers: list[str | int] = []
    placements: list[str | int] = []
    of_publisher: str | int | None = None
    """Whose the placements are. Without it, anyone's."""
    hashed: list[Literal["ip", "device_id", "publisher_id", "placement_id"]] = []
    """The fields whose values are given as the keyed hashes that messages show."""
    until: object = None
    note: str = ""

    def __post_init__(self) -> None:
        if self.of_publisher is not None and not self.placements:
            raise ValueError("`of_publisher` says whose `placements` they are, and there is none")
        self.expiry()
        self.ranges()

    def ranges(self) -> list[Range]:
        return [parse_range(text) for text in _texts(self.addresses) if is_range(text)]

    def names(self) -> dict[tuple[str, ...], list[str]]:
        """What is matched exactly, by the fields that make it up."""
        owner = [] if self.of_publisher is None else _texts([self.of_publisher])
        return {
            ("ip",): [text for text in _texts(self.addresses) if not is_range(text)],
            ("device_id",): _texts(self.devices),
            ("publisher_id",): _texts(self.publishers),
            ("placement_id", *["publisher_id"] * len(owner)): [
                _JOINT.join((text, *owner)) for text in _texts(self.placements)
            ],
        }

    def expiry(self) -> float:
        """In event time. A date means the start of that day, and no zone means UTC."""
        until = datetime.fromisoformat(self.until) if isinstance(self.until, str) else self.until
        if until is None:
            return math.inf
        if not isinstance(until, date):
            raise ValueError(f"`until` must be a date or a time, not {until!r}")
        moment = until if isinstance(until, datetime) else datetime.combine(until, time())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class Entries(msgspec.Struct, forbid_unknown_fields=True):
    allow: list[Entry] = []
    deny: list[Entry] = []


def _texts(names: Iterable[str | int]) -> list[str]:
    return [str(name).strip() for name in names]


def is_range(address: str) -> bool:
    """Some logs have a number or a digest in an address's place."""
    return any(mark in address for mark in ".:/")


class _Lookup(NamedTuple):
    fields: tuple[str, ...]
    hashed: frozenset[str]


class _Ids:
    def __init__(self, expiries: Iterable[tuple[str, float]]) -> None:
        latest = dict(sorted(expiries, key=lambda item: item[1]))
        keys = keys_of(list(latest))
        order = np.argsort(keys)
        self._keys, self._expiries = keys[order], np.array(list(latest.values()))[order]

    def hold(self, keys: Keys, times: NDArray[np.float64]) -> NDArray[np.bool_]:
        at = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        held: NDArray[np.bool_] = (self._keys[at] == keys) & (keys != 0) & (times < self._expiries[at])
        return held


class List:
    def __init__(self, entries: Sequence[Entry], hashed: Hasher | None = None) -> None:
        ranges = sorted((entry.expiry(), each) for entry in entries for each in entry.ranges())
        self._expiries = Ranges([each for _, each in ranges], (expiry for expiry, _ in ranges), -math.inf)
        names = defaultdict[_Lookup, list[tuple[str, float]]](list)
        for entry in entries:
            expiry = entry.expiry()
            for fields, texts in entry.names().items():
                lookup = _Lookup(fields, frozenset(fields).intersection(entry.hashed))
                names[lookup] += [(text, expiry) for text in texts]
        self._ids = {lookup: _Ids(each) for lookup, each in names.items() if each}
        self._hashed = hashed

    def holds(self, columns: Columns) -> list[NDArray[np.bool_]]:
        """Which clicks are listed by address, by device, by publisher and by placement."""
        times = columns.timestamps_us / 1e6
        held = {field: np.zeros(columns.count, np.bool_) for field in FIELDS.values()}
        held["ip"] = times < self._expiries.look_up(columns.ip_groups)
        for lookup, ids in self._ids.items():
            held[lookup.fields[0]] |= ids.hold(self._keys(columns, lookup), times)
        return list(held.values())

    def _keys(self, columns: Columns, lookup: _Lookup) -> Keys:
        if lookup.fields[0] in _SENT_KEYS and not lookup.hashed:
            keys: Keys = columns.sent_keys[_SENT_KEYS[lookup.fields[0]]]
            return keys
        texts = columns.frame.select(lookup.fields)
        for field in lookup.hashed:
            assert self._hashed
            hashes = {text: self._hashed(text) for text in texts[field].drop_nulls().unique()}
            texts = texts.with_columns(pl.col(field).replace(hashes))
        return keys_of(texts.select(pl.concat_str(pl.all(), separator=_JOINT)).to_series())


def list_of(tables: list[dict[str, Any]], hashed: Hasher | None = None) -> List:
    """From entries that were stored as plain data."""
    return List(msgspec.convert(tables, list[Entry]), hashed)


class Lists:
    def __init__(self, allow: Sequence[Entry], deny: Sequence[Entry], hashed: Hasher | None = None) -> None:
        self.allow, self.deny = List(allow, hashed), List(deny, hashed)


def read_entries(settings: Settings) -> Entries:
    """Those of all the files of `rules.lists`."""
    entries = Entries()
    for path in settings.rules.lists:
        try:
            file = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), Entries)
        except OSError as error:
            raise UsageError(f"{path}: cannot read the lists ({error.strerror})") from None
        except ValueError as error:
            raise UsageError(f"{path}: {error}") from None
        if not settings.output.hash_key and any(entry.hashed for entry in (*file.allow, *file.deny)):
            raise UsageError(f"{path}: it holds keyed hashes. Set DETECTOR_OUTPUT__HASH_KEY to their key")
        entries.allow += file.allow
        entries.deny += file.deny
    return entries


def load_lists(settings: Settings) -> Lists | None:
    if not settings.rules.lists:
        return None
    entries = read_entries(settings)
    return Lists(entries.allow, entries.deny, settings.output.hasher())
