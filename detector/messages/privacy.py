"""Dropping or hashing named fields, wherever their values would show."""

from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import msgspec
import polars as pl

from detector.clicks.batch import TEXT_FIELDS
from detector.clicks.mapping import possible_sources
from detector.clicks.names import normalised
from detector.messages.wire import LONGEST_ID, encode
from detector.settings import Settings

DROPPED = "(hidden)"
STAND_IN = "~"

_ENTITY_FIELDS = {
    "address": "ip",
    "subnet": "ip",
    "device": "device_id",
    "publisher": "publisher_id",
    "campaign": "campaign_id",
    "click": "click_id",
}
# A value this long is hidden inside other text too (a URL, a forwarding header); a shorter one, such as
# the id 19, turns up there by chance.
TELLING_LENGTH = 7
_LONGEST_NAME = 8  # in steps of a path

# Numbers keep the digits they were sent with.
_decode = msgspec.json.Decoder(float_hook=lambda digits: msgspec.Raw(digits.encode())).decode


class _Action(IntEnum):
    """Where two apply, the greater wins."""

    SHOW = 0
    HASH = 1
    DROP = 2


class Privacy:
    """Applies `output.drop_fields` and `output.hash_fields`.

    Naming a click's field hides the event's fields that it is read from, and the other way round.
    """

    def __init__(self, settings: Settings) -> None:
        output = settings.output
        secret = output.hash_key.get_secret_value() if output.hash_key else ""
        self._key = blake2b(secret.encode()).digest()
        self._names = dict.fromkeys(map(normalised, output.hash_fields), _Action.HASH)
        self._names |= dict.fromkeys(map(normalised, output.drop_fields), _Action.DROP)
        self.hides_anything = bool(self._names)
        self._fields = self._follow_sources(possible_sources(settings.input)) if self._names else {}
        self._action_at = lru_cache(maxsize=4096)(self._named)

    def value(self, field: str, text: str | None) -> str | None:
        """A click's field as it may be shown."""
        action = self._fields.get(field)
        if not action or text is None:
            return text
        return self._hash(text) if action is _Action.HASH else None

    def columns(self, frame: pl.DataFrame, fields: Iterable[str]) -> list[list[Any]]:
        """Fields of the clicks in `frame` as they may be shown."""
        if not self._fields:
            return [frame.get_column(field).to_list() for field in fields]
        secrets = self._secrets(frame)
        return [
            [self._cell(field, *cell) for cell in zip(frame[field].to_list(), secrets, strict=True)]
            for field in fields
        ]

    def entity(self, entity: str) -> str:
        """An entity, such as `address:192.0.2.1`, as it may be shown."""
        kind, _, name = entity.partition(":")
        fields = [_ENTITY_FIELDS.get(kind, kind)]
        if kind == "device" and name.startswith(STAND_IN):
            fields += ["ip", "user_agent"]
        action = max(self._fields.get(field, _Action.SHOW) for field in fields)
        return f"{kind}:{self._replacement(name, action)}" if action else entity

    def events(self, events: list[bytes], clicks: pl.DataFrame) -> list[bytes]:
        """Events as they may be shown. `clicks` holds what was read from them, row for row."""
        if not self.hides_anything:
            return events
        return [self._event(*pair) for pair in zip(events, self._secrets(clicks), strict=True)]

    def _follow_sources(self, sources: dict[str, list[str]]) -> dict[str, _Action]:
        for field, paths in sources.items():
            if action := self._names.get(normalised(field)):
                for name in map(normalised, paths):
                    self._names[name] = max(action, self._names.get(name, action))
        actions = {
            field: max(self._named(tuple(path.split("."))) for path in (field, *paths))
            for field, paths in sources.items()
        }
        return {field: action for field, action in actions.items() if action}

    def _named(self, path: tuple[str, ...]) -> _Action:
        """A name matches any run of steps in a path: `ip` and `context` both match `context.ip`."""
        steps = [normalised(part) for step in path for part in step.split(".")]
        runs = ("".join(steps[start:end]) for end in range(1, len(steps) + 1) for start in range(end))
        return max(self._names.get(run, _Action.SHOW) for run in runs)

    def _secrets(self, clicks: pl.DataFrame) -> list[list[tuple[str, str]]]:
        """For each click, the hidden values to look for in other text, each with its replacement."""
        secrets: list[list[tuple[str, str]]] = [[] for _ in range(len(clicks))]
        for field, action in self._fields.items():
            if field in TEXT_FIELDS:
                for found, text in zip(secrets, clicks[field].to_list(), strict=True):
                    if text and len(text) >= TELLING_LENGTH:
                        found.append((text, self._replacement(text, action)))
        return secrets

    def _cell(self, field: str, value: Any, secrets: list[tuple[str, str]]) -> Any:
        if not isinstance(value, str):
            return None if field in self._fields else value
        # A publisher's id is never searched: it must match the one in its totals.
        if field in self._fields or field == "publisher_id":
            return self.value(field, value)
        return _without(value, secrets)

    def _event(self, event: bytes, secrets: list[tuple[str, str]]) -> bytes:
        try:
            return encode(self._walk(_decode(event), (), secrets))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            # What cannot be searched cannot be shown.
            return b"null"

    def _walk(self, value: Any, path: tuple[str, ...], secrets: list[tuple[str, str]]) -> Any:
        if isinstance(value, str):
            return _without(value, secrets)
        if isinstance(value, list):
            return [self._walk(item, path, secrets) for item in value]
        if not isinstance(value, dict):
            return value
        shown = {}
        for name, item in value.items():
            inner = (*path[1 - _LONGEST_NAME :], name)
            action = self._action_at(inner) if len(name) <= LONGEST_ID else _Action.SHOW
            if action is _Action.SHOW:
                shown[_without(name, secrets)] = self._walk(item, inner, secrets)
            elif action is _Action.HASH:
                text = item if isinstance(item, str) else encode(item).decode()
                shown[name] = item if item in (None, "") else self._hash(text)
        return shown

    def _replacement(self, text: str, action: _Action) -> str:
        return self._hash(text) if action is _Action.HASH else DROPPED

    def _hash(self, text: str) -> str:
        return blake2b(text.encode(), key=self._key, digest_size=10).hexdigest()


def _without(text: str, secrets: list[tuple[str, str]]) -> str:
    for secret, replacement in secrets:
        text = text.replace(secret, replacement)
    return text
