"""Which of a click's ids are real. Well-known placeholders and unfilled macros name nobody."""

import hashlib

import numpy as np

from detector.compiled import inlined, kernel
from detector.state.columns import ADDRESS, CAMPAIGN, CLICK_ID, DEVICE, SUBNET, Columns
from detector.state.hashing import Bytes, Keys, keys_of, slot_of
from detector.state.ip import parse_addresses

_ZERO_UUID = "00000000-0000-0000-0000-000000000000"
_LONGEST_ID = 64  # a SHA-256 in hexadecimal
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
    *("0" * length for length in range(1, _LONGEST_ID + 1)),
]
_DIGESTS = [
    hashlib.new(name, word.encode(), usedforsecurity=False).hexdigest()
    for name in ("md5", "sha1", "sha256")
    for word in ("", "null", _ZERO_UUID, "02:00:00:00:00:00")
]
_UNDERSCORES = 4  # of a macro like __ID__
_SLOTS = 1 << 13
_NO_WORDS = np.zeros(_SLOTS, np.int64)
_DOLLAR, _PERCENT, _BRACE, _BRACKET, _UNDERSCORE, _ZERO, _NINE = b"$%{[_09"


class Identifier:
    def __init__(self, extra: tuple[str, ...]) -> None:
        spellings = {spell(word) for word in _WORDS + _DIGESTS for spell in (str, str.upper, str.title)}
        self._known = np.zeros(_SLOTS, np.int64)
        for key in keys_of([*spellings, *extra]):
            slot = slot_of(key, _SLOTS)
            while self._known[slot]:
                slot = slot + 1 & _SLOTS - 1
            self._known[slot] = key

    def identify(self, columns: Columns) -> None:
        """Settle `columns.keys` and `columns.ip_groups`."""
        for field in (ADDRESS, DEVICE, CLICK_ID):
            _drop_known(self._known, *columns.text_of(field), columns.keys[field])
        # A campaign may well be called "0" or "default", so only a macro is no name for one.
        _drop_known(_NO_WORDS, *columns.text_of(CAMPAIGN), columns.keys[CAMPAIGN])
        parse_addresses(
            *columns.text_of(ADDRESS), columns.ip_groups, columns.keys[ADDRESS], columns.keys[SUBNET]
        )


@inlined
def _is_macro(text: Bytes, start: int, end: int) -> bool:
    """As in {click_id}, ${IDFA}, [gaid], %%ID%% or __CLICKID__."""
    first = text[start]
    if not (first == _BRACE or first == _DOLLAR or first == _BRACKET or first == _PERCENT):  # noqa: SIM109
        return bool(
            first == _UNDERSCORE
            and end - start > _UNDERSCORES
            and text[start + 1] == text[end - 1] == _UNDERSCORE
        )
    digits = 0
    for at in range(start, end):
        digits += _ZERO <= text[at] <= _NINE
    return digits == 0


@kernel
def _drop_known(known: Keys, text: Bytes, starts: Keys, lengths: Keys, keys: Keys) -> None:
    for i in range(len(keys)):
        slot = slot_of(keys[i], _SLOTS)
        while known[slot] != 0 and known[slot] != keys[i]:
            slot = slot + 1 & _SLOTS - 1
        if keys[i] != 0 and (known[slot] != 0 or _is_macro(text, starts[i], starts[i] + lengths[i])):
            keys[i] = 0
