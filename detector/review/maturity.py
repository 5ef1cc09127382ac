"""Which of the billed clicks are too young for their conversions to have come."""

from dataclasses import dataclass

import narwhals as nw
import polars as pl

from detector.review.records import MINUTE
from detector.review.tables import Backend, Lazy

MATURE_SHARE = 0.9
_MISDATED_SHARE = 0.001


@dataclass(frozen=True, slots=True)
class Maturity:
    feed_end_us: int
    """How far the conversions reach."""
    delay_us: int
    """`MATURE_SHARE` of the conversions that were read came within this time of their click."""
    young_clicks: int
    young_cost: int
    """In millionths."""


def maturity_of(backend: Backend, clicks: Lazy, won: Lazy, billed: nw.Expr) -> Maturity | None:
    """None without conversions."""
    joined = backend.keep(clicks.select("row", "time").join(won, on="row"))

    def reached(time: nw.Expr, share: float) -> int | None:
        minutes = backend.fetch(joined.select(minute=time // MINUTE).group_by("minute").agg(nw.len()))
        enough = minutes.sort("minute").filter(pl.col("len").cum_sum() >= share * pl.sum("len"))
        return (enough["minute"][0] + 1) * MINUTE if len(enough) else None

    end_us = reached(nw.col("converted_at"), 1 - _MISDATED_SHARE)
    delay_us = reached((nw.col("converted_at") - nw.col("time")).clip(0), MATURE_SHARE)
    if end_us is None or delay_us is None:
        return None
    young = clicks.filter(billed, nw.col("time") > end_us - delay_us)
    count, cost = backend.fetch(young.select(nw.len(), nw.col("cost").sum().fill_null(0))).row(0)
    return Maturity(end_us, delay_us, count, cost)
