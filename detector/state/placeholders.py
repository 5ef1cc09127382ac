"""Ids that name nobody: the well-known ones, unfilled macros, and any that a whole crowd shares."""

import hashlib
from typing import Any

import numpy as np

from detector.compiled import inlined, kernel
from detector.machine import count_bits
from detector.state.arrays import Rows, State, record
from detector.state.columns import ADDRESS, AGENT, CAMPAIGN, CLICK_ID, DEVICE, PUBLISHER, Columns
from detector.state.hashing import Bytes, Keys, keys_of, pair_key
from detector.state.table import Slots, Table, is_new, row_of

_ZERO_UUID = "00000000-0000-0000-0000-000000000000"
_WORDS = [
    *("null", "(null)", "<null>", "nil", "none", "nan", "na", "n/a", "undefined", "unknown", "empty", "\\N"),
    *(
        "missing",
        "default",
        "false",
        "anonymous",
        "unavailable",
        "redacted",
        "(not set)",
        "not set",
        "(none)",
    ),
    *("optout", "opt-out", "opt_out", "[object Object]", "-", "--", "?", "-1", "0.0.0.0", "::", "0000-0000"),
    *(_ZERO_UUID, _ZERO_UUID.replace("0", "f"), "00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff"),
    *("click_id", "clickid", "click-id", "device_id", "idfa", "gaid"),  # macros that lost their brackets
    "02:00:00:00:00:00",  # what iOS and Android give for a MAC address
    "9774d56d682e549c",  # the ANDROID_ID of a whole generation of phones
    *("0" * length for length in range(1, 65)),
]
_DIGESTS = [
    hashlib.new(name, word.encode(), usedforsecurity=False).hexdigest()
    for name in ("md5", "sha1", "sha256")
    for word in ("", "null", _ZERO_UUID, "02:00:00:00:00:00")
]
_OPENING_CLICKS = 5000
_SETTLED_CLICKS = 60
_SLOTS = 1 << 13
_NO_WORDS = np.zeros(_SLOTS, np.int64)
_DOLLAR, _PERCENT, _BRACE, _BRACKET, _UNDERSCORE = b"$%{[_"

# The three sketches each have a bit set per value seen, so their bit counts tell "a few" from "many".
_SPREAD = record(first_click="i8", clicks="i8", addresses="i8", agents="i8", publishers="i8", shared="?")


class Placeholders:
    def __init__(self, state: State, extra: tuple[str, ...]) -> None:
        spellings = {spell(word) for word in _WORDS + _DIGESTS for spell in (str, str.upper, str.title)}
        self._known = np.zeros(_SLOTS, np.int64)
        for key in keys_of([*spellings, *extra]).tolist():
            slot = key >> 8 & _SLOTS - 1
            while self._known[slot]:
                slot = slot + 1 & _SLOTS - 1
            self._known[slot] = key
        # Small on purpose: an id common enough to matter comes round again before it is evicted.
        self._table = Table(state, "common_ids", 0.001, _SPREAD.itemsize, tallied=False)
        self._spreads = self._table.rows("spread", _SPREAD)
        self._everyone = state.zeros("common_ids.everyone", 2, np.int64)  # all agents, all publishers

    def drop_known(self, columns: Columns) -> None:
        for field in (ADDRESS, DEVICE, CLICK_ID):
            _drop_known(self._known, *columns.text_of(field), columns.keys[field])
        # A campaign may well be called "0" or "default", so only a macro is no name for one.
        _drop_known(_NO_WORDS, *columns.text_of(CAMPAIGN), columns.keys[CAMPAIGN])

    def choose_devices(self, columns: Columns) -> None:
        """Drop device ids that a crowd shares; where there is no id, let address and user agent stand in."""
        slots = self._table.locate(columns.keys[DEVICE])
        _choose_devices(self._spreads, self._everyone, slots, columns.keys, columns.clicks)


@inlined
def _is_macro(text: Bytes, start: int, end: int) -> bool:
    """As in {click_id}, ${IDFA}, [gaid], %%ID%% or __CLICKID__."""
    first = text[start]
    if not (first == _BRACE or first == _DOLLAR or first == _BRACKET or first == _PERCENT):  # noqa: SIM109
        return bool(
            first == _UNDERSCORE and end - start > 4 and text[start + 1] == text[end - 1] == _UNDERSCORE
        )
    digits = 0
    for at in range(start, end):
        digits += 48 <= text[at] <= 57
    return digits == 0


@kernel
def _drop_known(known: Keys, text: Bytes, starts: Keys, lengths: Keys, keys: Keys) -> None:
    for i in range(len(keys)):
        slot = keys[i] >> 8 & _SLOTS - 1
        while known[slot] != 0 and known[slot] != keys[i]:
            slot = slot + 1 & _SLOTS - 1
        if keys[i] != 0 and (known[slot] != 0 or _is_macro(text, starts[i], starts[i] + lengths[i])):
            keys[i] = 0


@inlined
def _bit(key: int) -> int:
    return 1 << (key >> 8 & 63) if key != 0 else 0


@inlined
def _is_a_crowds(spread: Any, clicks_seen: int, all_agents: int, all_publishers: int) -> bool:
    """A bot that rotates proxies has many addresses too, but not everybody's sites and browsers."""
    agents_vary = all_agents >= 3
    if spread.addresses | spread.agents == 0 or 0 < count_bits(spread.addresses) < 8:
        return False
    if 0 < count_bits(spread.publishers) < max(5, min(spread.clicks / 3, 12, 0.6 * all_publishers)):
        return False
    if agents_vary and 0 < count_bits(spread.agents) < max(3, min(spread.clicks / 6, 6, all_agents)):
        return False
    share = spread.clicks / (clicks_seen - spread.first_click + 1)
    always_there = spread.first_click < _OPENING_CLICKS
    if agents_vary and spread.agents != 0:
        return bool(share >= (0.001 if always_there else 0.01))
    return bool((0.005 if always_there and spread.publishers != 0 else 0.05) <= share <= 0.7)


@kernel
def _choose_devices(spreads: Rows, everyone: Keys, slots: Slots, keys: Keys, clicks: Rows) -> None:
    for i in range(len(clicks)):
        click = clicks[i]
        click.anonymous = keys[ADDRESS, i] != 0 or keys[DEVICE, i] != 0
        everyone[0] |= _bit(keys[AGENT, i])
        everyone[1] |= _bit(keys[PUBLISHER, i])
        if slots[i] >= 0:
            spread = row_of(spreads, slots, i)
            if is_new(slots[i]):
                spread.first_click = click.number
            spread.clicks += 1
            spread.addresses |= _bit(keys[ADDRESS, i])
            spread.agents |= _bit(keys[AGENT, i])
            spread.publishers |= _bit(keys[PUBLISHER, i])
            if spread.clicks >= 10 and not (spread.shared and spread.clicks > _SETTLED_CLICKS):
                variety = count_bits(everyone[0]), count_bits(everyone[1])
                spread.shared = _is_a_crowds(spread, click.number, variety[0], variety[1])
            click.anonymous = spread.shared
        if click.anonymous:
            keys[DEVICE, i] = pair_key(keys[ADDRESS, i], keys[AGENT, i]) if keys[ADDRESS, i] != 0 else 0
