"""Finding a value inside other text, however that text spells it.

Both are reduced to their letters and digits, without case or accents, so separators do not matter. Text is
searched as it stands and again after each layer of escapes is undone, since a `%` need not begin one.
"""

import html
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from ipaddress import AddressValueError, IPv6Address
from urllib.parse import unquote

# So many letters and digits do not meet by chance, and are found even inside a longer word or number.
TELLING_LENGTH = 7
# Fewer are found only as a word of their own, and a value as short as the id 19 or the cost 0.25 not at all.
SHORTEST_VALUE = 5
_FEWEST_LETTERS = 4  # as in 1.2.3.4
_MOST_LAYERS = 4  # a URL within a redirect within a redirect, in JSON
_MOST_ADDRESSES = 16  # in one value, such as a forwarding header
_WHOLE_ADDRESSES = range(2**24, 2**32)  # numbers that may be an IPv4 address

_ESCAPE = re.compile(
    r"%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}|%[0-9a-f]{2}"
    r"|(?-i:\\u)d[89ab][0-9a-f]{2}(?-i:\\u)d[c-f][0-9a-f]{2}|(?-i:\\u)[0-9a-f]{4}|(?-i:\\[bfnrt\\])"
    r"|&#?[0-9a-z]{1,8};",
    re.IGNORECASE | re.ASCII,
)
_SEPARATORS = re.compile(r"[\W_]+")
_ASCII_SEPARATORS = bytes(code for code in range(128) if not chr(code).isalnum())
_IPV4 = re.compile(r"(?<![0-9])([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})")
_IPV6 = re.compile(r"[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}", re.IGNORECASE)

_Span = tuple[int, int, str]
"""Start, end and replacement."""


class Secrets:
    """Values to keep out of other text, each with what to put in its place.

    >>> secrets = Secrets([("Ann@example.org", "*"), ("203.0.113.7", "#")])
    >>> secrets.without("/c?to=%2Fp%253Fu%253DANN%2540example.org&id=ip-203-000-113-007-a&n=3405803783")
    '/c?to=%2Fp%253Fu%253D*&id=ip-#-a&n=#'
    """

    def __init__(self, values: Iterable[tuple[str, str]], *, however_short: bool = False) -> None:
        """Of two replacements for one value, the later is used."""
        self._replacements = {
            spelling: replacement
            for value, replacement in values
            for spelling in _spellings(value)
            if however_short or (len(value) >= SHORTEST_VALUE and len(spelling) >= _FEWEST_LETTERS)
        }

    def may_be_in(self, text: str) -> bool:
        """A quick look, which errs only toward True."""
        if not self._replacements:
            return False
        return any(any(map(_letters(layer).__contains__, self._replacements)) for layer in _layers(text))

    def without(self, text: str) -> str:
        if not self.may_be_in(text):
            return text
        pieces, done = [], 0
        for start, end, replacement in sorted(self._spans(text), key=lambda span: (span[0], -span[1])):
            if start >= done:
                pieces += [text[done:start], replacement]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def _spans(self, text: str) -> Iterator[_Span]:
        # Where in `text` each character of the layer begins, and lastly where the text ends.
        origins = list(range(len(text) + 1))
        for layer in _layers(text):
            for start, end, replacement in self._spans_in(layer):
                yield origins[start], origins[end], replacement
            origins = _origins_after_unescaping(layer, origins)

    def _spans_in(self, layer: str) -> Iterator[_Span]:
        letters = _letters(layer)
        if not (found := [spelling for spelling in self._replacements if spelling in letters]):
            return
        places = [place for place, character in enumerate(layer) for _ in _letters_of(character)]
        for spelling in found:
            at, size = letters.find(spelling), len(spelling)
            while at >= 0:
                start, end = places[at], places[at + size - 1] + 1
                matches = size >= TELLING_LENGTH or (_word_breaks(layer, start) and _word_breaks(layer, end))
                if matches:
                    yield start, end, self._replacements[spelling]
                at = letters.find(spelling, at + (size if matches else 1))


def _word_breaks(text: str, at: int) -> bool:
    """Whether no run of letters, or of digits, goes on across this place."""
    pair = text[max(0, at - 1) : at + 1]
    return len(pair) < 2 or not (pair.isalpha() or pair.isdigit())


def _letters(text: str) -> str:
    if text.isascii():
        return text.encode().translate(None, _ASCII_SEPARATORS).decode().lower()
    return "".join(map(_letters_of, text))


@lru_cache(maxsize=4096)
def _letters_of(character: str) -> str:
    return _SEPARATORS.sub("", unicodedata.normalize("NFKD", character).casefold())


def _layers(text: str) -> Iterator[str]:
    yield text
    for _ in range(_MOST_LAYERS):
        if not ("%" in text or "\\" in text or ";" in text):
            return
        if text == (text := _ESCAPE.sub(lambda escape: _unescaped(escape[0]), text)):
            return
        yield text


@lru_cache(maxsize=4096)
def _unescaped(escape: str) -> str:
    if escape[0] == "%":
        return unquote(escape, "utf-8" if len(escape) > len("%00") else "latin-1")
    return html.unescape(escape) if escape[0] == "&" else str(json.loads(f'"{escape}"'))


def _origins_after_unescaping(layer: str, origins: list[int]) -> list[int]:
    after: list[int] = []
    done = 0
    for escape in _ESCAPE.finditer(layer):
        after += origins[done : escape.start() + len(_unescaped(escape[0]))]
        done = escape.end()
    return after + origins[done:]


@lru_cache(maxsize=1024)
def _spellings(value: str) -> tuple[str, ...]:
    """The letters and digits by which a value is known."""
    layers = list(_layers(value))
    plain = _letters(layers[-1])
    # An id loses its leading zeros as a number, and gains `.0` as a float.
    others = [_letters(layers[-1].removesuffix(".0")).lstrip("0")]
    if plain.isdecimal() and len(plain) <= len(str(2**32)) and int(plain) in _WHOLE_ADDRESSES:
        others += _ipv4_spellings(int(plain).to_bytes(4)) if plain == value else []
    for groups in _IPV4.findall(layers[-1])[:_MOST_ADDRESSES]:
        with suppress(ValueError):
            others += _ipv4_spellings(bytes(map(int, groups)))
    for written in _IPV6.findall(layers[-1])[:_MOST_ADDRESSES] if ":" in layers[-1] else ():
        with suppress(AddressValueError):
            others += _ipv6_spellings(IPv6Address(written))
    telling = (each for each in others if len(each) >= _FEWEST_LETTERS)
    return tuple(filter(None, dict.fromkeys([*map(_letters, layers), *telling])))


def _ipv4_spellings(octets: bytes) -> list[str]:
    """Dotted, reversed as in a host name, padded with zeros, in hexadecimal, and as a number."""
    return [
        "{}{}{}{}".format(*octets),
        "{3}{2}{1}{0}".format(*octets),
        "{:03}{:03}{:03}{:03}".format(*octets),
        octets.hex(),
        f"{int.from_bytes(octets[:2]):x}{int.from_bytes(octets[2:]):x}",
        str(int.from_bytes(octets)),
        str(abs(int.from_bytes(octets, signed=True))),
    ]


def _ipv6_spellings(address: IPv6Address) -> list[str]:
    if address.ipv4_mapped:
        return _ipv4_spellings(address.ipv4_mapped.packed)
    groups = address.packed.hex(":", 2).split(":")
    return [
        _letters(address.compressed),
        "".join(groups),
        "".join(group.lstrip("0") or "0" for group in groups),
        "".join(group for group in groups if int(group, 16)),
        str(int(address)),
    ]
