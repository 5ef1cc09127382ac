"""The `totals` message: a publisher's clicks and cost in one hour, as an upsert."""

from collections.abc import Mapping

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.verdicts import Verdicts
from detector.messages.counting import SCORE_BINS, Kind, billed, micros
from detector.messages.privacy import Privacy
from detector.messages.wire import HOUR_US, MICROS, SCHEMA, Message, clipped, encode, iso_time
from detector.settings import Settings

_QUEUED_ROWS = 200_000
_QUEUED_BATCHES = 64
_ALL_PARTITIONS = -1

# A line of the ledger holds clicks by kind, then cost by kind, then clicks by score bin (the last: unscored).
_COST = len(Kind)
_SCORES = 2 * len(Kind)
_WIDTH = _SCORES + SCORE_BINS + 1

_Key = tuple[str | None, int, int]
"""Publisher, hours since the epoch, and partition."""


class Totals(msgspec.Struct, tag_field="type", tag="totals", gc=False):
    schema: int
    publisher_id: str | None
    hour: str
    part: str | None
    clicks: dict[str, int]
    cost: dict[str, float]
    cost_micros: dict[str, int]
    scores: list[int]


class _State(msgspec.Struct):
    schema: int
    first_open_hour: int | None
    lines: list[tuple[_Key, list[int]]]
    changed: list[_Key]


class Ledger:
    """Running totals for the open hours.

    Messages hold absolute values, so publishing one twice is harmless. A click for a closed hour is
    published once, as a part of its own, so that it cannot overwrite a total the ledger has forgotten.
    """

    def __init__(self, settings: Settings) -> None:
        self._privacy = Privacy(settings)
        self._lines: dict[_Key, list[int]] = {}
        self._changed: set[_Key] = set()
        self._late: dict[_Key, list[int]] = {}
        self._first_open_hour: int | None = None
        self._queue: list[pl.DataFrame] = []
        self._queued_rows = 0

    def add(
        self,
        frame: pl.DataFrame,
        verdicts: Verdicts,
        partitions: NDArray[np.integer] | None = None,
        *,
        replay: bool = False,
    ) -> None:
        """Count a batch, per partition if each row's is given. A replay leaves out the closed hours."""
        partition = np.empty(len(frame), np.int32)
        partition[:] = _ALL_PARTITIONS if partitions is None else partitions
        clicks = billed(frame, verdicts, partition=partition)
        if self._first_open_hour is not None and len(clicks):
            late = clicks.get_column("timestamp").to_numpy() < self._first_open_hour * HOUR_US
            if late.any():
                if not replay:
                    self._enter(clicks.filter(late), self._late)
                clicks = clicks.filter(~late)
        self._queue.append(clicks)
        self._queued_rows += len(clicks)
        if self._queued_rows >= _QUEUED_ROWS or len(self._queue) >= _QUEUED_BATCHES:
            self._enter_queue()

    @property
    def has_late(self) -> bool:
        """Whether clicks of closed hours wait. They must go out in the transaction that consumes them."""
        return bool(self._late)

    def changed(self, position: str = "") -> list[Message]:
        """The totals that have changed since the last call. `position` must be unique to this commit."""
        self._enter_queue()
        hours = {hour: iso_time(hour * HOUR_US) for hour in {key[1] for key in (*self._changed, *self._late)}}
        messages = [_message(key, hours[key[1]], self._lines[key], None) for key in self._changed]
        messages += [_message(key, hours[key[1]], line, position) for key, line in self._late.items()]
        for key in self._changed:
            if self._is_closed(key):
                del self._lines[key]
        self._changed.clear()
        self._late.clear()
        return messages

    def close_before(self, time_us: int) -> None:
        """Forget the hours before the one that holds `time_us`, each once it has been published."""
        hour = time_us // HOUR_US
        if self._first_open_hour is not None and hour <= self._first_open_hour:
            return
        self._enter_queue()
        self._first_open_hour = hour
        self._lines = {
            key: line for key, line in self._lines.items() if key in self._changed or not self._is_closed(key)
        }

    def export_state(self) -> dict[str, NDArray[np.uint8]]:
        self._enter_queue()
        state = _State(SCHEMA, self._first_open_hour, list(self._lines.items()), list(self._changed))
        return {"ledger": np.frombuffer(encode(state), np.uint8)}

    def restore_state(self, arrays: Mapping[str, NDArray[np.uint8]]) -> None:
        state = msgspec.json.decode(arrays["ledger"].tobytes(), type=_State)
        self._first_open_hour = state.first_open_hour
        self._lines, self._changed = dict(state.lines), set(state.changed)
        self._late, self._queue, self._queued_rows = {}, [], 0

    def _is_closed(self, key: _Key) -> bool:
        return self._first_open_hour is not None and key[1] < self._first_open_hour

    def _enter_queue(self) -> None:
        if self._queue:
            self._changed |= self._enter(pl.concat(self._queue), self._lines)
            self._queue, self._queued_rows = [], 0

    def _enter(self, clicks: pl.DataFrame, lines: dict[_Key, list[int]]) -> set[_Key]:
        hour = pl.col("timestamp") // HOUR_US
        groups = clicks.group_by("publisher_id", hour, "partition", "kind", "score_bin").agg(
            pl.len(), micros(pl.col("cost")).sum()
        )
        shown = {
            publisher: (name := self._privacy.value("publisher_id", publisher)) and clipped(name)
            for publisher in groups["publisher_id"].unique().to_list()
        }
        touched = set()
        for publisher, hours, partition, kind, score_bin, count, cost in groups.iter_rows():
            key = (shown[publisher], hours, partition)
            line = lines.get(key) or lines.setdefault(key, [0] * _WIDTH)
            line[kind] += count
            line[_COST + kind] += cost
            line[_SCORES + score_bin] += count
            touched.add(key)
        return touched


def _message(key: _Key, hour: str, line: list[int], late_position: str | None) -> Message:
    publisher, _, partition = key
    labels = [] if late_position is None else [f"late-{clipped(late_position)}"]
    if partition != _ALL_PARTITIONS:
        labels.append(f"partition-{partition}")
    part = "-".join(labels) or None
    clicks, cost_micros = _by_kind(line[:_COST]), _by_kind(line[_COST:_SCORES])
    cost = {kind: amount / MICROS for kind, amount in cost_micros.items()}
    totals = Totals(SCHEMA, publisher, hour, part, clicks, cost, cost_micros, line[_SCORES:-1])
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
