"""What live flags alone can hold against a publisher, where there is no review to say who is behind them.

Flags are grouped by their source: a device, an address or a subnet. A publisher is blamed for a source that
behaves as no crowd of people does, and that works for it. Where there is doubt, nobody is blamed.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from detector.billing.statement import BLAME
from detector.billing.sums import Sums
from detector.events.costs import micros
from detector.messages.counting import Kind
from detector.messages.flags import Flag
from detector.signals.catalogue import SIGNALS

DENIED_PUBLISHER = "denied_publisher"
MACHINELIKE = frozenset(
    {f"device_{habit}" for habit in ("burst", "rate", "persistence", "cadence")}
    | {"address_churn", "address_repetition"}
)
# A crawler, a preview and a campaign's rival pay any publisher alike.
NOBODYS = frozenset({"declared_crawler"} | {signal.code for signal in SIGNALS if signal.aimed_at_campaign})
VOLLEY = "device_volley"
"""With no device id, it is a scanner that opens every link of a message."""
DISGUISE = "device_disguise"
"""From a great many addresses, it may be an id that a faulty app gives to all its users."""

_SOURCES = ("device_", "address_", "subnet_")

_LEAST_FLAGS = 5  # fewer can all fall on one publisher by chance
_LEAST_MACHINELIKE = 0.2  # a flag names only its three strongest reasons
_MOSTLY = 0.5
_LEAST_PART = 0.1
_LEAST_ODDS = 5
_MOST_ROWS = 500_000
_SKETCH_BITS = 64
_MANY_ADDRESSES = 32  # bits of the sketch, which about 44 addresses set

_AMOUNTS = {"publisher_id": pl.String(), "clicks": pl.Int64(), "cost": pl.Int128()}
_SKETCHES = {"campaigns": pl.UInt64(), "addresses": pl.UInt64()}


class _Reading(NamedTuple):
    """What a flag's reasons say."""

    source: int
    """Which of them names it."""
    machinelike: bool
    nobodys: bool
    disguised: bool


_COUNTS = dict.fromkeys(_Reading._fields[1:], pl.Int64())


class LiveBlame:
    def __init__(self) -> None:
        self._denied = Sums(pl.Schema(_AMOUNTS), ["publisher_id"], pl.sum("clicks", "cost"))
        self._sources = Sums(
            pl.Schema({"source": pl.UInt64(), **_AMOUNTS, **_COUNTS, **_SKETCHES}),
            ["source", "publisher_id"],
            pl.sum("clicks", "cost", *_COUNTS),
            pl.col(*_SKETCHES).bitwise_or(),
        )

    def add_denied(self, flags: Sequence[Flag]) -> None:
        """A publisher on the deny list is blamed on the user's own word, with or without a review."""
        denied = [
            flag
            for flag in flags
            if flag.verdict == "invalid" and DENIED_PUBLISHER in [reason.code for reason in flag.reasons]
        ]
        if denied:
            self._denied.add(_amounts(denied))

    def add_flags(self, flags: Sequence[Flag]) -> None:
        fraud, sources, readings = [], [], []
        for flag in flags:
            if not flag.unbillable:
                reasons = flag.reasons
                if reading := _read(flag.device_id is None, *[reason.code for reason in reasons]):
                    fraud.append(flag)
                    sources.append(reasons[reading.source].entity)
                    readings.append(reading)
        if not fraud:
            return
        _, *counts = zip(*readings, strict=True)
        self._sources.add(
            _amounts(fraud).with_columns(
                *map(pl.Series, _COUNTS, counts),
                source=pl.Series(sources).hash(),
                campaigns=_sketch([flag.campaign_id for flag in fraud]),
                addresses=_sketch([flag.ip for flag in fraud]),
            )
        )
        if self._sources.rows > 3 * _MOST_ROWS:
            # Whole sources go, the smallest first, so that none is left looking loyal to one publisher.
            size = pl.col("clicks").sum().over("source")
            self._sources.change(lambda table: table.filter(size.rank("max", descending=True) <= _MOST_ROWS))

    def denied(self) -> pl.DataFrame:
        return _as_blame(self._denied.table())

    def table(self, bill: pl.DataFrame) -> pl.DataFrame:
        """`BLAME`. The `bill` gives each publisher's share of the valid clicks."""
        valid = bill.filter(kind=Kind.NET).select("publisher_id", size=pl.col("clicks") / pl.sum("clicks"))
        rows = self._sources.table().join(valid, on="publisher_id", how="left", nulls_equal=True)
        flags, size = pl.sum("clicks").over("source"), pl.col("size").fill_null(0)
        campaigns, addresses = (pl.col(name).bitwise_or().bitwise_count_ones() for name in _SKETCHES)
        machinelike, nobodys, disguised = (pl.sum(name).over("source") / flags for name in _COUNTS)
        one_campaign = (campaigns > 1) & (campaigns.over("source") == 1)
        shared_id = (disguised >= _MOSTLY) & (addresses.over("source") >= _MANY_ADDRESSES)
        doubtful = (flags < _LEAST_FLAGS) | (nobodys >= _MOSTLY) | one_campaign | shared_id
        part = pl.col("clicks") / flags
        rows = rows.with_columns(
            part=part,
            favoured=(part >= _LEAST_PART) & (part * (1 - size) >= _LEAST_ODDS * size * (1 - part)),
            telling=(machinelike >= _LEAST_MACHINELIKE) & ~doubtful,
        )
        works_for_a_few = (pl.col("part") * pl.col("favoured")).sum().over("source") > _MOSTLY
        blamed = rows.filter("telling", "favoured", works_for_a_few)
        return pl.concat([_as_blame(blamed), self.denied()])


@lru_cache(maxsize=4096)
def _read(anonymous: bool, *codes: str) -> _Reading | None:
    """None for a flag that is about a crowd or a rule alone."""
    for index, code in enumerate(codes):
        if code.startswith(_SOURCES):
            nobodys = not NOBODYS.isdisjoint(codes) or (anonymous and VOLLEY in codes)
            return _Reading(index, not MACHINELIKE.isdisjoint(codes), nobodys, DISGUISE in codes)
    return None


def _sketch(values: list[str | None]) -> pl.Series:
    """A bit for each value. ORed together, they tell one value from a few and from many, in fixed room."""
    texts = pl.Series(values, dtype=pl.String)
    return pl.Series(
        texts.is_not_null().to_numpy().astype(np.uint64) << texts.hash().to_numpy() % _SKETCH_BITS
    )


def _amounts(flags: Sequence[Flag]) -> pl.DataFrame:
    columns = {"publisher_id": [flag.publisher_id for flag in flags], "cost": [flag.cost for flag in flags]}
    rows = pl.DataFrame(columns, {"publisher_id": pl.String, "cost": pl.Float64})
    return rows.with_columns(micros(pl.col("cost")), clicks=1)


def _as_blame(rows: pl.DataFrame) -> pl.DataFrame:
    sums = rows.group_by("publisher_id").agg(pl.sum("clicks", "cost").name.prefix("blamed_"))
    return sums.with_columns(rank=None, odd=False).cast(BLAME)
