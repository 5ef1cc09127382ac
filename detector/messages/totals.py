"""The `totals` message: a publisher's clicks and cost in one hour, as an upsert."""

from collections import defaultdict
from collections.abc import Container, Iterable

import msgspec
import polars as pl

from detector.engine.verdicts import Verdicts
from detector.events.costs import micros
from detector.messages.counting import SCORE_BINS, Kind, billed
from detector.messages.privacy import Privacy
from detector.messages.wire import SCHEMA, Message, clipped, encode, iso_time, times_us
from detector.settings import Settings
from detector.units import HOUR_US, MICROS

_QUEUED_ROWS = 200_000
_QUEUED_BATCHES = 64

# A line of the ledger holds clicks by kind, then cost by kind, then clicks by score bin (the last: unscored).
_COST = len(Kind)
_SCORES = 2 * len(Kind)
_WIDTH = _SCORES + SCORE_BINS + 1

_Key = tuple[str | None, int, str | None, str | None]
"""Publisher, hours since the epoch, part, and currency."""


class Totals(msgspec.Struct, tag_field="type", tag="totals", gc=False):
    """A reader keeps the last message of each key, and adds up an hour's parts in each currency."""

    schema: int
    publisher_id: str | None
    hour: str
    part: str | None
    clicks: dict[str, int]
    cost: dict[str, float]
    cost_micros: dict[str, int]
    scores: list[int]
    currency: str | None = None


_decode = msgspec.json.Decoder(Totals).decode


class Ledger:
    """Running totals for the open hours.

    Messages hold absolute values, so publishing one twice is harmless. Clicks for a closed hour are
    published once, as a part of their own, so that they cannot overwrite a total the ledger has forgotten.
    """

    def __init__(self, settings: Settings) -> None:
        self._privacy = Privacy(settings)
        self._lines: dict[_Key, list[int]] = {}
        self._changed: set[_Key] = set()
        self._late: dict[_Key, list[int]] = {}
        self._first_open_hour = -(2**63)
        self._queues: dict[str | None, list[pl.DataFrame]] = defaultdict(list)
        self._queued_rows = 0

    def __len__(self) -> int:
        self._enter_queues()
        return len(self._lines)

    def add(self, frame: pl.DataFrame, verdicts: Verdicts, part: str | None = None) -> None:
        """Count a batch. It is only queued, since grouping costs as much for ten clicks as for thousands."""
        self._queues[part].append(billed(frame, verdicts))
        self._queued_rows += len(frame)
        if self._queued_rows >= _QUEUED_ROWS or len(self._queues[part]) >= _QUEUED_BATCHES:
            self._enter_queues()

    def load(self, values: Iterable[bytes], parts: Container[str | None]) -> None:
        """Carry on from published totals of the given parts, oldest first."""
        self._enter_queues()
        latest = {(each.publisher_id, each.hour, each.part): each for each in map(_decode, values)}
        wanted = [totals for totals in latest.values() if _without_currency(totals) in parts]
        hours = (times_us([totals.hour for totals in wanted]) // HOUR_US).tolist()
        names = [kind.name.lower() for kind in Kind]
        for totals, hour in zip(wanted, hours, strict=True):
            if hour >= self._first_open_hour:
                amounts = [by_kind[name] for by_kind in (totals.clicks, totals.cost_micros) for name in names]
                key = totals.publisher_id, hour, _without_currency(totals), totals.currency
                self._lines[key] = [*amounts, *totals.scores, 0]

    def changed(self, position: str = "", everything: bool = False) -> list[Message]:
        """The totals changed since the last call, or all open ones. `position` must be unique to the call."""
        self._enter_queues()
        late_part = f"late-{clipped(position)}"
        lines = {key: self._lines[key] for key in (self._lines if everything else self._changed)}
        lines |= {(*key[:2], late_part, key[3]): line for key, line in self._late.items()}
        for key in self._changed:
            if key[1] < self._first_open_hour:
                del self._lines[key]
        self._changed, self._late = set(), {}
        hours = {hour: iso_time(hour * HOUR_US) for hour in {key[1] for key in lines}}
        return [
            _message(publisher, hours[hour], part, currency, line)
            for (publisher, hour, part, currency), line in lines.items()
        ]

    def close_before(self, time_us: int) -> None:
        """Forget the hours before the one that holds `time_us`, each once it has been published."""
        hour = time_us // HOUR_US
        if hour > self._first_open_hour:
            self._enter_queues()
            self._first_open_hour = hour
            self._lines = {
                key: line for key, line in self._lines.items() if key[1] >= hour or key in self._changed
            }

    def _enter_queues(self) -> None:
        for part, queue in self._queues.items():
            self._enter(pl.concat(queue), part)
        self._queues.clear()
        self._queued_rows = 0

    def _enter(self, clicks: pl.DataFrame, part: str | None) -> None:
        keys = "publisher_id", pl.col("timestamp") // HOUR_US, "currency", "kind", "score_bin"
        groups = clicks.group_by(*keys).agg(pl.len(), micros(pl.col("cost")).sum())
        shown = {
            publisher: (name := self._privacy.value("publisher_id", publisher)) and clipped(name)
            for publisher in groups["publisher_id"].unique().to_list()
        }
        key: _Key
        for publisher, hour, currency, kind, score_bin, count, cost in groups.iter_rows():
            if hour < self._first_open_hour:
                lines, key = self._late, (shown[publisher], hour, None, currency)
            else:
                lines, key = self._lines, (shown[publisher], hour, part, currency)
                self._changed.add(key)
            line = lines.get(key) or lines.setdefault(key, [0] * _WIDTH)
            line[kind] += count
            line[_COST + kind] += cost
            line[_SCORES + score_bin] += count


def _without_currency(totals: Totals) -> str | None:
    """The part as the ledger knows it."""
    if totals.currency and totals.part:
        return totals.part.removesuffix(f"in-{totals.currency}").removesuffix("-") or None
    return totals.part


def _message(
    publisher: str | None, hour: str, part: str | None, currency: str | None, line: list[int]
) -> Message:
    if currency:  # a part of its own, so that readers need no other key
        part = f"{part}-in-{currency}" if part else f"in-{currency}"
    clicks, cost_micros = _by_kind(line[:_COST]), _by_kind(line[_COST:_SCORES])
    cost = {kind: amount / MICROS for kind, amount in cost_micros.items()}
    totals = Totals(SCHEMA, publisher, hour, part, clicks, cost, cost_micros, line[_SCORES:-1], currency)
    return "|".join([publisher or "", hour, *([part] if part else [])]).encode(), encode(totals)


def _by_kind(amounts: list[int]) -> dict[str, int]:
    net, invalid, suspicious, unbillable = amounts
    return {
        "gross": sum(amounts),
        "invalid": invalid,
        "suspicious": suspicious,
        "unbillable": unbillable,
        "net": net,
    }
