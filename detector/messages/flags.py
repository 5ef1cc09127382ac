"""The `flag` message: one flagged click, why it was flagged, and the event as it was sent."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from pathlib import PurePath
from typing import Any

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from detector.engine.verdicts import Category, Reason, Verdict, Verdicts
from detector.events.batch import ClickBatch
from detector.events.currencies import currencies_of
from detector.messages.privacy import Privacy
from detector.messages.wire import LONGEST_ID, SCHEMA, Message, clipped, encode, encode_into, iso_times
from detector.settings import Settings

NO_CLICK = msgspec.Raw(b"null")
_VERDICT_NAMES = [verdict.name.lower() for verdict in Verdict]
_CATEGORY_NAMES = [category.name.lower() for category in Category]
_ID_FIELDS = ("click_id", "publisher_id", "campaign_id", "ip", "device_id")
_SHORTEST_TEXT = 32


class Flag(msgspec.Struct, tag_field="type", tag="flag", gc=False):
    schema: int
    flag_id: str
    click_id: str | None
    timestamp: str
    verdict: str
    unbillable: bool
    score: float | None
    model: str | None
    reasons: list[Reason]
    culprit: str | None
    publisher_id: str | None
    campaign_id: str | None
    ip: str | None
    device_id: str | None
    cost: float | None
    category: str | None = None
    """Absent only from what 0.1.0 published."""
    currency: str | None = None
    source: Mapping[str, Any] | None = None
    shortened: bool = False
    click: msgspec.Raw = NO_CLICK


class FlagWriter:
    """Turns verdicts into flags, with the fields that the settings name dropped or hashed."""

    def __init__(self, settings: Settings) -> None:
        self._privacy = Privacy(settings)

    def write(
        self,
        batch: ClickBatch,
        verdicts: Verdicts,
        sources: Sequence[Mapping[str, Any]],
        max_bytes: int | None = None,
    ) -> list[Message]:
        """One message per flagged row. One whose key and value exceed `max_bytes` is shortened to fit."""
        messages: list[Message] = []
        limit, scratch = max_bytes or math.inf, bytearray()  # one buffer, rather than growing one for each
        for flag in self.complete(batch, verdicts, sources):
            encode_into(flag, scratch)
            key = _key(flag.publisher_id)
            fits = len(scratch) + len(key or b"") <= limit
            messages.append((key, bytes(scratch)) if fits else _shortened(flag, int(limit)))
        return messages

    def complete(
        self, batch: ClickBatch, verdicts: Verdicts, sources: Sequence[Mapping[str, Any]]
    ) -> list[Flag]:
        """The flags of a batch. `sources` says where each flagged row came from."""
        rows = verdicts.flags.rows
        if not len(rows):
            return []
        clicks = batch.frame[rows]
        flags = self._describe(clicks, verdicts)
        events = self._privacy.conceal(flags, clicks, batch.events(rows))
        for flag, source, event in zip(flags, sources, events, strict=True):
            # The id is made from the event as published, so it cannot be used to guess a hidden field.
            flag.flag_id = sha256(_position(source) + event).hexdigest()[:32]
            flag.source = source
            flag.click = msgspec.Raw(event)
        return flags

    def describe(self, frame: pl.DataFrame, verdicts: Verdicts) -> list[Flag]:
        """The flags of a batch without id, source or event, which a summary has no use for."""
        rows = verdicts.flags.rows
        if not len(rows):
            return []
        clicks = frame[rows]
        flags = self._describe(clicks, verdicts)
        self._privacy.conceal(flags, clicks)
        return flags

    def _describe(self, clicks: pl.DataFrame, verdicts: Verdicts) -> list[Flag]:
        rows = verdicts.flags.rows
        click_ids, *others = (clicks.get_column(name).to_list() for name in (*_ID_FIELDS, "cost"))
        scores = verdicts.score[rows].astype(np.float64).round(4).tolist()
        return list(
            map(
                Flag,
                [SCHEMA] * len(rows),
                [""] * len(rows),
                click_ids,
                iso_times(clicks["timestamp"].to_numpy()),
                [_VERDICT_NAMES[verdict] for verdict in verdicts.verdict[rows].tolist()],
                verdicts.unbillable[rows].tolist(),
                [score if score == score else None for score in scores],
                verdicts.flags.models,
                verdicts.flags.reasons,
                verdicts.flags.culprits,
                *others,
                [_CATEGORY_NAMES[category] for category in verdicts.category[rows].tolist()],
                currencies_of(clicks).to_list(),
            )
        )


def _position(source: Mapping[str, Any]) -> bytes:
    """A file's record is the same one wherever the file lies, and whatever is scanned with it."""
    if "file" in source:
        return encode((_file_name(source["file"]), source["line"]))
    return encode(source)


@lru_cache(maxsize=256)
def _file_name(path: str) -> str:
    return PurePath(path).name


@lru_cache(maxsize=4096)
def _key(publisher_id: str | None) -> bytes | None:
    return clipped(publisher_id).encode() if publisher_id else None


def _shortened(flag: Flag, max_bytes: int) -> Message:
    """Give up the event first, since `source` points to it; then long ids; then all reasons but one."""
    flag = replace(flag, click=NO_CLICK, shortened=True)
    for length, reasons in ((LONGEST_ID, flag.reasons), (_SHORTEST_TEXT, flag.reasons[:1])):
        ids = {
            name: clipped(text, length) for name in (*_ID_FIELDS, "culprit") if (text := getattr(flag, name))
        }
        reasons = [replace(reason, entity=clipped(reason.entity, length)) for reason in reasons]
        short = replace(flag, reasons=reasons, **ids)
        key, value = _key(short.publisher_id), encode(short)
        if len(key or b"") + len(value) <= max_bytes:
            break
    return key, value
