"""The columns of the archive's two tables, and the folders that their rows go to."""

import polars as pl

from detector.archive.cut import Table

TIME = pl.Datetime("us", "UTC")
ORDER = ("timestamp", "source", "position")
"""The order in which rows are read back. The last two identify a row."""
STRAY = "__HIVE_DEFAULT_PARTITION__"
"""The `day` of rows with scattered dates. Warehouses read it as null."""

STAND_INS = pl.Schema(
    {
        "click_key": pl.Int64(),
        "address_key": pl.Int64(),
        "subnet_key": pl.Int64(),
        "block_key": pl.Int64(),
        "asn": pl.String(),
        "network_list": pl.String(),
        "scripted": pl.Boolean(),
    }
)
"""What the review would work out from a field. Null unless that field is hidden."""

CLICKS = pl.Schema(
    {
        "timestamp": TIME,
        "click_id": pl.String(),
        "ip": pl.String(),
        "device_id": pl.String(),
        "user_agent": pl.String(),
        "publisher_id": pl.String(),
        "placement_id": pl.String(),
        "campaign_id": pl.String(),
        "country": pl.String(),
        "referrer": pl.String(),
        "cost": pl.Float64(),
        "currency": pl.String(),
        "impression_time": TIME,
        "conversion_time": TIME,
        "dimensions": pl.String(),
        "verdict": pl.String(),
        "category": pl.String(),
        "score": pl.Float32(),
        "allowed": pl.Boolean(),
        "reasons": pl.String(),
        "evidence": pl.String(),
        "model": pl.String(),
        "culprit": pl.String(),
        "source": pl.String(),
        "position": pl.Int64(),
        **STAND_INS,
    }
)
CONVERSIONS = pl.Schema(
    {
        "timestamp": TIME,
        "click_id": pl.String(),
        "value": pl.Float64(),
        "source": pl.String(),
        "position": pl.Int64(),
        "click_key": pl.Int64(),
    }
)
SCHEMAS: dict[Table, pl.Schema] = {"clicks": CLICKS, "conversions": CONVERSIONS}

TIMES_AS_NUMBERS = pl.col(TIME).cast(pl.Int64)
"""The rest of the program counts time in microseconds since the epoch."""


def in_schema(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    """The table's columns, with nulls for those that `rows` lacks."""
    return rows.select(
        (pl.col(name) if name in rows else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in SCHEMAS[table].items()
    )


def without_unused_stand_ins(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop(name for name in STAND_INS if name in rows and not rows[name].count())


def folder_of(table: Table, day: int | None) -> str:
    """`day` counts from the epoch.

    >>> folder_of("clicks", 20822)
    'clicks/day=2027-01-04'
    """
    return f"{table}/day={STRAY if day is None else pl.Series([day]).cast(pl.Date).cast(pl.String).item()}"
