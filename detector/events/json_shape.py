"""Which keys to read from a batch of JSON records, and how to make a record fit that Polars refuses."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import polars as pl

from detector.events.json_bytes import MAX_KEY_CHARACTERS
from detector.events.mapping import Column, Source
from detector.events.names import normalised

Key = tuple[bytes, int]
"""A key as written, in its quotes, and how its value began: a bracket, the n of null, or else 0."""
Tree = dict[str, "Tree | bool"]
"""Keys that lead to more keys, or to a value; True if that value is a time."""

_MOST_SPELLINGS = 256


class Shape:
    """The wanted keys as one batch spells them. Those that a record lacks read as null, and do no harm."""

    def __init__(self, keys: Iterable[Key], wanted: set[Column], times: set[Column]) -> None:
        spellings: dict[str, dict[str, set[int]]] = {}
        for written, opener in keys:
            name = key_name(written)
            spellings.setdefault(normalised(name), {}).setdefault(name, set()).add(opener)
        self._tree: Tree = {}
        for path in sorted(wanted, key=lambda path: (-len(path), path)):
            self._grow(self._tree, path, spellings, path in times)

    def _grow(self, tree: Tree, path: Column, spellings: dict[str, dict[str, set[int]]], time: bool) -> None:
        for name, openers in sorted(spellings.get(path[0], {}).items()):
            if len(path) == 1 and (time or 0 in openers):
                tree.setdefault(name, time)
            elif len(path) > 1 and ord("{") in openers:
                branch = tree.get(name)
                branch = branch if isinstance(branch, dict) else {}
                self._grow(branch, path[1:], spellings, time)
                if branch:
                    tree[name] = branch

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        return _schema(self._tree)

    @cached_property
    def _validator(self) -> msgspec.json.Decoder[Any]:
        return msgspec.json.Decoder(_struct(self._tree))

    def invalid(self, records: list[bytes]) -> Iterator[int]:
        """A quick forecast of the records that Polars will refuse. It decides nothing."""
        validate = self._validator.decode
        for index, record in enumerate(records):
            try:
                validate(record if record.isascii() else record.decode())
            except (ValueError, RecursionError):
                yield index

    def fitted(self, event: dict[str, Any]) -> dict[str, Any]:
        """The wanted values of an event, less those of the wrong type."""
        return _fitted(event, self._tree)


@lru_cache(maxsize=4096)
def key_name(written: bytes) -> str:
    """Empty for a name that `find_keys` could miss, which would be read only if a neighbour showed it."""
    try:
        name = msgspec.json.decode(written, type=str)
    except ValueError:
        return ""
    return "" if '"' in name or len(name) > MAX_KEY_CHARACTERS else name


def too_many_spellings(keys: frozenset[Key], sources: Iterable[Source]) -> bool:
    """Each spelling takes a column, and so does each combination along a nested path or across a join."""
    counts = Counter(map(normalised, {key_name(written) for written, _ in keys}))
    if counts.total() > _MOST_SPELLINGS:
        return True

    def ways(path: Column) -> int:
        flat = counts["".join(path)] if len(path) > 1 else 0
        return math.prod(counts[step] for step in path) + flat

    return any(math.prod(ways(path) or 1 for path in source) > _MOST_SPELLINGS for source in sources)


def oversized_numbers(records: list[bytes]) -> Iterable[int]:
    """The records that may hold a number such as 1e999, which is valid JSON but too much for Polars."""
    pattern = r"[:,\[]\s*-?(?:[0-9]{39}|[0-9.]+[eE][+-]?[0-9]{3})"
    return pl.Series(records).cast(pl.String).str.contains(pattern).arg_true().to_list()


def parse_slowly(record: bytes) -> tuple[dict[str, Any], bytes]:
    """The event, and the record as strict JSON. Raises ValueError with the cause of a rejection."""
    constants: list[str] = []  # NaN and Infinity, which Python's own json module writes
    try:
        event = json.loads(
            record.decode(), object_pairs_hook=_first_wins, parse_constant=lambda name: constants.append(name)
        )
        strict = msgspec.json.encode(event)
    except UnicodeError:
        raise ValueError("not valid UTF-8") from None
    except ValueError as error:
        raise ValueError(f"not valid JSON: {str(error)[:80]}") from None
    return event, strict if constants else record


def _first_wins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of a repeated key, Polars reads the first value."""
    event = dict(pairs)
    if len(event) < len(pairs):
        msgspec.json.encode(
            pairs
        )  # raises for half a surrogate pair: the record is passed on with every value
        event |= reversed(pairs)
    return event


def _fitted(event: dict[str, Any], tree: Tree) -> dict[str, Any]:
    fitted: dict[str, Any] = {}
    for name in event.keys() & tree.keys():
        value, branch = event[name], tree[name]
        if isinstance(branch, dict):
            fitted[name] = _fitted(value, branch) if isinstance(value, dict) else None
        elif isinstance(value, dict | list):
            # A time that cannot be read must not pass for one that was never sent.
            fitted[name] = ("{...}" if isinstance(value, dict) else "[...]") if branch else None
        elif type(value) is int or (isinstance(value, float) and math.isinf(value)):
            fitted[name] = str(value)
        else:
            fitted[name] = value
    return fitted


def _schema(tree: Tree) -> dict[str, pl.DataType]:
    return {
        name: pl.Struct(_schema(branch)) if isinstance(branch, dict) else pl.String()
        for name, branch in tree.items()
    }


def _struct(tree: Tree) -> Any:
    names = {
        f"key{index}": name for index, name in enumerate(tree) if name.isprintable() and "\\" not in name
    }
    fields = [
        (
            field,
            (_struct(branch) if isinstance(branch := tree[name], dict) else str | float | bool) | None,
            None,
        )
        for field, name in names.items()
    ]
    return msgspec.defstruct("Record", fields, rename=names, gc=False)
