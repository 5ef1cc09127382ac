"""Dropping or hashing named fields, wherever their values would show."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from enum import IntEnum
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec
import polars as pl
from msgspec.structs import replace

from detector.events.batch import TEXT_FIELDS, ClickBatch
from detector.events.mapping import possible_sources
from detector.events.names import normalised
from detector.messages.spellings import Secrets
from detector.messages.wire import LONGEST_ID, encode
from detector.settings import Settings

if TYPE_CHECKING:
    from detector.messages.flags import Flag

DROPPED = "(hidden)"
STAND_IN = "~"

_ENTITY_FIELDS = {
    "address": "ip",
    "subnet": "ip",
    "device": "device_id",
    "publisher": "publisher_id",
    "campaign": "campaign_id",
    "placement": "placement_id",
    "click": "click_id",
}
# A publisher's id is never searched for other values: it must match the one in its totals.
_UNSEARCHED = ("publisher_id", "network")
LONGEST_NAME = 8  # in steps of a path
_LONGEST_NUMBER = 40  # digits; an IPv6 address has 39
# Hidden values times bytes of the event. It keeps the search of any one event to a second or so.
_MOST_SEARCHING = 20_000_000
_UNSEARCHABLE = b"null"

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_QUOTED_VALUE = re.compile(rf"(?<=: ){_QUOTED}")
_VALUE_AND_MEND = re.compile(rf"{_QUOTED}(\. .*)?")

# Numbers keep the digits they were sent with.
_decode = msgspec.json.Decoder(float_hook=lambda digits: msgspec.Raw(digits.encode())).decode


class _Action(IntEnum):
    """Where two apply, the greater wins."""

    SHOW = 0
    HASH = 1
    DROP = 2


_Hidden = list[tuple[_Action, str]]


class Privacy:
    """Applies `output.drop_fields` and `output.hash_fields`.

    Naming a click's field hides the event's fields that it is read from, and the other way round.
    """

    def __init__(self, settings: Settings) -> None:
        output = settings.output
        self._hash = output.hasher()
        self._names = dict.fromkeys(map(normalised, output.hash_fields), _Action.HASH)
        self._names |= dict.fromkeys(map(normalised, output.drop_fields), _Action.DROP)
        self.hides_anything = bool(self._names)
        sources = possible_sources(settings.input) if self._names else {}
        self._fields = self._follow_sources(sources)
        self._usual_keys = {normalised(name) for field, paths in sources.items() for name in (field, *paths)}
        self._action_at = lru_cache(maxsize=4096)(self._named)

    def value(self, field: str, text: str | None) -> str | None:
        """A click's field as it may be shown."""
        return self._shown(text, self._fields.get(field, _Action.SHOW))

    def named(self, name: str, text: str | None) -> str | None:
        """The same for a field that the user names: a click's, a column, or a path such as `user.email`."""
        return self._shown(text, self._action_for(name))

    def hides(self, name: str) -> bool:
        """Whether `named` drops or hashes this field's values."""
        return bool(self._action_for(name))

    def entity(self, entity: str) -> str:
        """An entity, such as `address:192.0.2.1`, as it may be shown."""
        kind, _, name = entity.partition(":")
        fields = [_ENTITY_FIELDS.get(kind, kind)]
        if kind == "device" and name.startswith(STAND_IN):
            fields += ["ip", "user_agent"]
        action = max(self._fields.get(field, _Action.SHOW) for field in fields)
        return f"{kind}:{self._replacement(name, action)}" if action else entity

    def cause(self, cause: str) -> str:
        """Why a record was not read, less its particulars: a broken record may hold anything anywhere."""
        if not self.hides_anything:
            return cause
        kind, _, particulars = cause.partition(": ")
        quoting = _VALUE_AND_MEND.fullmatch(particulars)
        return f"{kind}: {DROPPED}{quoting[1] or ''}" if quoting else kind

    def sentence(self, text: str) -> str:
        """A note or an error, less the values that it quotes after a colon."""
        return _QUOTED_VALUE.sub(DROPPED, text) if self.hides_anything else text

    def conceal(
        self, flags: Sequence["Flag"], clicks: pl.DataFrame, events: list[bytes] | None = None
    ) -> list[bytes]:
        """Take hidden values out of `flags`, in place, and give their events as they may be shown.

        `clicks` and `events` hold what each flag was made from, row for row. Without the events, only
        the values of a click's own fields can be looked for.
        """
        if not self.hides_anything:
            return events or []
        events, shown = events or [b"{}"] * len(flags), []
        for flag, (event, secrets) in zip(flags, self._screened(clicks, events), strict=True):
            for field in flag.__struct_fields__:
                if field in TEXT_FIELDS:
                    setattr(flag, field, self._cell(field, getattr(flag, field), secrets))
            if "cost" in self._fields:
                flag.cost = None
            flag.reasons = [replace(why, entity=self._entity(why.entity, secrets)) for why in flag.reasons]
            flag.culprit = flag.culprit and self._entity(flag.culprit, secrets)
            shown.append(event)
        return shown

    def batch(self, sent: ClickBatch, frame: pl.DataFrame) -> ClickBatch:
        """The batch that was `sent`, whose events and causes of rejection may be shown, with this frame."""
        if not self.hides_anything:
            return ClickBatch(frame, sent.events)
        causes = {cause: self.cause(cause) for cause in frame["rejection"].drop_nulls().unique()}
        return ClickBatch(
            frame.with_columns(pl.col("rejection").replace(causes)),
            lambda rows: [event for event, _ in self._screened(sent.frame[rows], sent.events(rows))],
        )

    def entities(self, entities: list[str], clicks: pl.DataFrame, events: list[bytes]) -> list[str]:
        """As `entity`, and also without any hidden value of the click that each was found in."""
        pairs = zip(entities, self._screened(clicks, events), strict=True)
        return [self._entity(entity, secrets) for entity, (_, secrets) in pairs]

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
        return max(self._names.get(name, _Action.SHOW) for name in names_matching(path))

    def _action_for(self, name: str) -> _Action:
        return max(self._fields.get(name, _Action.SHOW), self._action_at((name,)))

    def _screened(self, clicks: pl.DataFrame, events: list[bytes]) -> Iterator[tuple[bytes, Secrets]]:
        """Each event as it may be shown, and the values that are hidden in it or in its click."""
        columns = [
            (action, clicks.get_column(field).to_list())
            for field, action in self._fields.items()
            if field in TEXT_FIELDS and field in clicks.columns
        ]
        for row, event in enumerate(events):
            hidden = [(action, texts[row]) for action, texts in columns if texts[row]]
            try:
                yield self._screen(event, hidden)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                # What cannot be searched cannot be shown.
                yield _UNSEARCHABLE, self._secrets(hidden)

    def _screen(self, event: bytes, hidden: _Hidden) -> tuple[bytes, Secrets]:
        texts: list[str] = []
        kept = self._without_fields(_decode(event), (), hidden, texts)
        secrets = self._secrets(hidden)
        if len(set(hidden)) * len(event) > _MOST_SEARCHING:
            return _UNSEARCHABLE, secrets
        if secrets.may_be_in("\n".join(texts)):
            kept = self._without_values(kept, secrets)
        return encode(kept), secrets

    def _secrets(self, hidden: _Hidden) -> Secrets:
        return Secrets((text, self._replacement(text, action)) for action, text in sorted(set(hidden)))

    def _without_fields(self, value: Any, path: tuple[str, ...], hidden: _Hidden, texts: list[str]) -> Any:
        """Drop or hash the named fields. Their values join `hidden`, and all other text joins `texts`."""
        if isinstance(value, list):
            return [self._without_fields(item, path, hidden, texts) for item in value]
        if not isinstance(value, dict):
            texts.append(_text(value))
            return value
        texts += value
        shown, parents = {}, path[1 - LONGEST_NAME :]
        for name, item in value.items():
            inner = (*parents, name)
            action = self._action_at(inner) if len(name) <= LONGEST_ID else _Action.SHOW
            if action is _Action.SHOW:
                shown[name] = self._without_fields(item, inner, hidden, texts)
                continue
            hidden += self._values_within(item, inner, action)
            if action is _Action.HASH:
                text = item if isinstance(item, str) else encode(item).decode()
                shown[name] = item if item in (None, "") else self._hash(text)
        return shown

    def _values_within(self, value: Any, path: tuple[str, ...], action: _Action) -> _Hidden:
        """A field that is dropped stays so within one that is hashed."""
        if isinstance(value, list):
            return [each for item in value for each in self._values_within(item, path, action)]
        if not isinstance(value, dict):
            return [(action, _text(value))]
        found: _Hidden = []
        for name, item in value.items():
            inner = (*path[1 - LONGEST_NAME :], name[:LONGEST_ID])
            found += self._values_within(item, inner, max(action, self._action_at(inner)))
        return found

    def _without_values(self, value: Any, secrets: Secrets) -> Any:
        if isinstance(value, list):
            return [self._without_values(item, secrets) for item in value]
        if isinstance(value, dict):
            return {self._name(name, secrets): self._without_values(value[name], secrets) for name in value}
        text = _text(value)
        return value if (shown := secrets.without(text)) == text else shown

    def _name(self, name: str, secrets: Secrets) -> str:
        """A key may be a value, but `publisher_id` keeps its name though a user's role be `publisher`."""
        shown = secrets.without(name)
        return name if shown == name or normalised(name) in self._usual_keys else shown

    def _cell(self, field: str, text: str | None, secrets: Secrets) -> str | None:
        if text is None or field in self._fields or field in _UNSEARCHED:
            return self.value(field, text)
        return secrets.without(text)

    def _entity(self, entity: str, secrets: Secrets) -> str:
        kind, _, name = entity.partition(":")
        if (shown := self.entity(entity)) != entity or _ENTITY_FIELDS.get(kind, kind) in _UNSEARCHED:
            return shown
        return f"{kind}:{secrets.without(name)}"

    def _shown(self, text: str | None, action: _Action) -> str | None:
        if not action or text is None:
            return text
        return self._hash(text) if action is _Action.HASH else None

    def _replacement(self, text: str, action: _Action) -> str:
        return self._hash(text) if action is _Action.HASH else DROPPED


def names_matching(path: tuple[str, ...]) -> Iterator[str]:
    """The normalised names that hide a path, which are the runs of its steps.

    >>> list(names_matching(("context", "IP")))
    ['context', 'contextip', 'ip']
    """
    steps = [normalised(part) for step in path for part in step.split(".")]
    return ("".join(steps[start:end]) for end in range(1, len(steps) + 1) for start in range(end))


def _text(value: Any) -> str:
    """A JSON string or number as text, with 1.5e9 as the whole number that it is. Empty for the rest."""
    if isinstance(value, str):
        return value
    if not isinstance(value, msgspec.Raw):
        return str(value) if type(value) is int else ""
    digits = bytes(value).decode()
    with suppress(ArithmeticError):
        number = Decimal(digits)
        if number.adjusted() < _LONGEST_NUMBER and number == number.to_integral_value():
            return str(int(number))
    return digits
