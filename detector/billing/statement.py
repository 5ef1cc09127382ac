"""The statement: each publisher's amounts, and the advice to hold, deduct or pay."""

from collections.abc import Collection, Mapping

import polars as pl

from detector.messages.counting import Kind
from detector.settings.output import OutputSettings

UNITS = ("clicks", "cost")
KINDS = ("gross", "invalid", "suspicious", "unbillable", "net")
AMOUNTS = [f"{kind}_{unit}" for unit in UNITS for kind in KINDS]
_SUMS = {kind.name.lower(): [kind] for kind in Kind} | {
    "gross": list(Kind),
    "billable": [Kind.NET, Kind.INVALID, Kind.SUSPICIOUS],
    "fraud": [Kind.INVALID, Kind.SUSPICIOUS],
}

BILL = pl.Schema({"publisher_id": pl.String, "kind": pl.UInt8, "clicks": pl.Int64, "cost": pl.Int128})
BLAME = pl.Schema(
    {
        "publisher_id": pl.String,
        "blamed_clicks": pl.Int64,
        "blamed_cost": pl.Int128,
        "rank": pl.Int64,
        "odd": pl.Boolean,
    }
)
"""The fraud that a publisher is behind, and how it ranks. Where one has several rows, the greatest counts."""


def statement(
    bill: pl.DataFrame, blame: pl.DataFrame, settings: OutputSettings, allowed: Collection[str] = ()
) -> pl.DataFrame:
    """A row for each publisher of the `BILL`: those to hold first, then by the cost of their fraud.

    It has `AMOUNTS`; the clicks and cost that are `billable`, `fraud` and `blamed`; `fraud_share`,
    `blamed_share`, `rank`, `advice` and `watch`. Costs are in millionths.
    """
    blame = blame.filter(~pl.col("publisher_id").is_in(list(allowed))).group_by("publisher_id").max()
    table = amounts(bill, ["publisher_id"], _SUMS).join(blame, on="publisher_id", how="left")
    # A topic's flags run a few seconds ahead of its totals.
    table = table.with_columns(
        pl.min_horizontal(pl.col(f"blamed_{unit}").fill_null(0), f"fraud_{unit}") for unit in UNITS
    )
    shares = (
        pl.when(pl.col(f"billable_{unit}") > 0).then(pl.col(f"blamed_{unit}") / pl.col(f"billable_{unit}"))
        for unit in UNITS
    )
    table = table.with_columns(
        fraud_share=pl.col("fraud_clicks") / pl.col("gross_clicks"),
        blamed_share=pl.max_horizontal(*shares, 0.0),
    )
    hold = (pl.col("blamed_share") >= settings.hold_share) & (pl.col("blamed_clicks") >= settings.hold_clicks)
    deduct = pl.col("fraud_clicks") > 0
    advice = pl.when(hold).then(pl.lit("hold")).when(deduct).then(pl.lit("deduct")).otherwise(pl.lit("pay"))
    watch = ~hold & (pl.col("odd").fill_null(False) | (pl.col("blamed_clicks") > 0))
    order = hold, "fraud_cost", "fraud_clicks", "gross_clicks", "publisher_id"
    return table.with_columns(advice=advice, watch=watch).sort(order, descending=[True] * 4 + [False])


def sum_of(table: pl.DataFrame) -> dict[str, int]:
    """The amounts of some rows of a statement, added up."""
    return table.select(pl.sum("^.*_(clicks|cost)$")).row(0, named=True)


def amounts(bill: pl.DataFrame, keys: list[str], sums: Mapping[str, list[Kind]]) -> pl.DataFrame:
    """By `keys`, the columns `<name>_clicks` and `<name>_cost`, which add up the kinds that `sums` names."""
    return bill.group_by(keys).agg(
        (pl.col(unit) * pl.col("kind").is_in(list(map(int, kinds)))).sum().alias(f"{name}_{unit}")
        for unit in UNITS
        for name, kinds in sums.items()
    )
