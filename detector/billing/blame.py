"""What live flags alone can hold against a publisher, where there is no review to say who is behind them.

Flags are grouped by their source: a device, an address or a subnet. A publisher is blamed for a source that
behaves as no crowd of people does, and that works for it. Where there is doubt, nobody is blamed.
"""

from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from detector.billing.statement import BLAME
from detector.billing.sums import Sums
from detector.messages.counting import Kind, micros
from detector.messages.flags import Flag

DENIED_PUBLISHER = "denied_publisher"
# Not `address_publisher` and its like: an office, a town and a publisher's own proxy show those too.
MACHINELIKE = frozenset(
    {
        f"device_{habit}"
        for habit in ("burst", "rate", "persistence", "visits", "publisher", "cadence", "delay")
    }
    | {f"{origin}_{habit}" for origin in ("address", "subnet") for habit in ("churn", "cadence", "delay")}
)
# A crawler, a preview and a campaign's rival pay any publisher alike.
NOBODYS = frozenset(
    {"declared_crawler", "device_pursuit", "device_campaign", "address_campaign", "subnet_campaign"}
)
VOLLEY = "device_volley"
"""With no device id, it is a scanner that opens every link of a message."""

_SOURCES = ("device_", "address_", "subnet_")
_ABOUT_THE_CROWD = "device_company"

_LEAST_FLAGS = 5  # fewer can all fall on one publisher by chance
_LEAST_MACHINELIKE = 0.2  # a flag names only its three strongest reasons
_MOSTLY = 0.5
_LEAST_PART = 0.1
_LEAST_ODDS = 5
_MOST_ROWS = 500_000

_AMOUNTS = {"publisher_id": pl.String(), "clicks": pl.Int64(), "cost": pl.Int128()}
_COUNTS = {"machinelike": pl.Int64(), "nobodys": pl.Int64()}
_CAMPAIGNS = {"low_campaign": pl.UInt64(), "high_campaign": pl.UInt64()}


class LiveBlame:
    def __init__(self) -> None:
        self._denied = Sums(pl.Schema(_AMOUNTS), ["publisher_id"], pl.sum("clicks", "cost"))
        self._sources = Sums(
            pl.Schema({"source": pl.UInt64(), **_AMOUNTS, **_COUNTS, **_CAMPAIGNS}),
            ["source", "publisher_id"],
            pl.sum("clicks", "cost", *_COUNTS),
            pl.min("low_campaign"),
            pl.max("high_campaign"),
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
        fraud, sources, machinelike, nobodys = [], [], [], []
        for flag in flags:
            if not flag.unbillable:
                reasons = flag.reasons
                reading = _read(flag.device_id is None, *[reason.code for reason in reasons])
                if reading:
                    fraud.append(flag)
                    sources.append(reasons[reading[0]].entity)
                    machinelike.append(reading[1])
                    nobodys.append(reading[2])
        if not fraud:
            return
        campaigns = pl.lit(pl.Series([flag.campaign_id for flag in fraud], dtype=pl.String))
        self._sources.add(
            _amounts(fraud).with_columns(
                source=pl.Series(sources).hash(),
                machinelike=pl.Series(machinelike),
                nobodys=pl.Series(nobodys),
                **dict.fromkeys(_CAMPAIGNS, pl.when(campaigns.is_not_null()).then(campaigns.hash())),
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
        several_campaigns = pl.min("low_campaign") != pl.max("high_campaign")
        one_campaign = (several_campaigns & ~several_campaigns.over("source")).fill_null(False)
        part = pl.col("clicks") / flags
        rows = rows.with_columns(
            part=part,
            favoured=(part >= _LEAST_PART) & (part * (1 - size) >= _LEAST_ODDS * size * (1 - part)),
            telling=(flags >= _LEAST_FLAGS)
            & (pl.sum("machinelike").over("source") >= _LEAST_MACHINELIKE * flags)
            & (pl.sum("nobodys").over("source") < _MOSTLY * flags)
            & ~one_campaign,
        )
        works_for_a_few = (pl.col("part") * pl.col("favoured")).sum().over("source") > _MOSTLY
        blamed = rows.filter("telling", "favoured", works_for_a_few)
        return pl.concat([_as_blame(blamed), self.denied()])


@lru_cache(maxsize=4096)
def _read(anonymous: bool, *codes: str) -> tuple[int, bool, bool] | None:
    """Which reason names the source, and whether the flag is machinelike and nobody's. None for a crowd's."""
    for index, code in enumerate(codes):
        if code.startswith(_SOURCES) and code != _ABOUT_THE_CROWD:
            nobodys = not NOBODYS.isdisjoint(codes) or (anonymous and VOLLEY in codes)
            return index, not MACHINELIKE.isdisjoint(codes), nobodys
    return None


def _amounts(flags: Sequence[Flag]) -> pl.DataFrame:
    columns = {"publisher_id": [flag.publisher_id for flag in flags], "cost": [flag.cost for flag in flags]}
    rows = pl.DataFrame(columns, {"publisher_id": pl.String, "cost": pl.Float64})
    return rows.with_columns(micros(pl.col("cost")), clicks=1)


def _as_blame(rows: pl.DataFrame) -> pl.DataFrame:
    sums = rows.group_by("publisher_id").agg(pl.sum("clicks", "cost").name.prefix("blamed_"))
    return sums.with_columns(rank=None, odd=False).cast(BLAME)
