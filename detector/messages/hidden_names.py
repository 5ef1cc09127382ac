"""Refusing a name in `output.drop_fields` or `output.hash_fields` that would hide nothing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import Any

import msgspec
import numpy as np
import polars as pl

from detector.errors import UsageError
from detector.events.batch import FIELDS, ClickBatch, readable_rows
from detector.events.mapping import Column, listed
from detector.events.names import normalised
from detector.messages.privacy import LONGEST_NAME, Privacy, names_matching
from detector.messages.wire import LONGEST_ID
from detector.settings import Settings
from detector.settings.output import OPTIONAL

_SKELETON = r'"(?:[^"\\]|\\.)*"\s*:|[{}]'  # an event's keys and braces
_MOST_PATHS = 2000  # kept for suggestions; events whose keys are ids have no end of them

_decode = msgspec.json.Decoder(float_hook=str).decode


class HiddenNames:
    """The names that no click has yet been seen to carry. A click's own fields need no showing."""

    def __init__(self, settings: Settings) -> None:
        own = set(map(normalised, FIELDS))
        self.unseen = {
            normalised(name): (setting, name)
            for setting in ("hash_fields", "drop_fields")
            for name in getattr(settings.output, setting)
            if not name.endswith(OPTIONAL) and normalised(name) not in own
        }
        self.clicks = 0
        """How many have been searched."""
        self._paths: dict[Column, None] = {}

    def search(self, batches: Iterable[ClickBatch]) -> None:
        """Takes no more of `batches` than it needs to see every name."""
        for batch in batches if self.unseen else ():
            rows = np.flatnonzero(readable_rows(batch.frame))
            self.clicks += len(rows)
            events = batch.events(rows)
            skeletons = pl.Series(events, dtype=pl.Binary).cast(pl.String).str.extract_all(_SKELETON)
            for index in skeletons.list.join("").arg_unique():
                with suppress(msgspec.DecodeError, RecursionError):
                    self._note(_decode(events[index]), ())
                if not self.unseen:
                    return

    def require(self, place: str) -> None:
        """Raises UsageError if a name is in none of the clicks searched, unless there were none."""
        if not (self.unseen and self.clicks):
            return
        wanted, (setting, name) = next(iter(self.unseen.items()))
        real = {normalised(field): field for field in FIELDS}
        for path in self._paths:
            for start in range(len(path)):
                real.setdefault(normalised(".".join(path[start:])), ".".join(path))
        nearest = get_close_matches(wanted, real, n=1)
        hint = (
            f"Did you mean `{listed(((real[nearest[0]],),))}`?"
            if nearest
            else f"They have: {listed(tuple(self._paths))}."
        )
        raise UsageError(
            f"{place}: output.{setting} names `{name}`, but no click has such a field ({self.clicks:,} "
            f"searched), so it would hide nothing. {hint} "
            f"If it is rare or yet to come, write `{name}{OPTIONAL}`"
        )

    def _note(self, value: Any, parents: Column) -> None:
        for item in value if isinstance(value, list) else ():
            self._note(item, parents)
        for name, item in value.items() if isinstance(value, dict) else ():
            path = (*parents[1 - LONGEST_NAME :], name)
            if path not in self._paths and len(name) <= LONGEST_ID:
                for match in names_matching(path):
                    self.unseen.pop(match, None)
                if len(self._paths) < _MOST_PATHS:
                    self._paths[path] = None
            self._note(item, path)


@contextmanager
def guarding_hidden_fields(settings: Settings, place: str, batches: Iterable[ClickBatch]) -> Iterator[None]:
    """For files: first check the names against `batches`, then keep values out of the block's errors."""
    try:
        names = HiddenNames(settings)
        names.search(batches)
        names.require(place)
        yield
    except UsageError as error:
        error.args = (Privacy(settings).sentence(str(error)),)
        raise
