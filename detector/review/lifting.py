"""Live flags that hindsight does not bear out."""

import narwhals as nw
import polars as pl

from detector.engine.verdicts import Category
from detector.review.evidence import Judge
from detector.review.features import Features
from detector.review.tables import Backend, Lazy, counted

_LEAST_CONVERSIONS = 2
_LEAST_RATE = 0.15


def lifted(backend: Backend, features: Features, judge: Judge, charges: Lazy) -> Lazy:
    """The `row` of each flagged click that is to be paid after all."""
    left = features.table.join(charges, on="row", how="anti")
    forests = left.filter(nw.col("category") == Category.SIVT).select("row")
    timed = left.filter(nw.col("impossible_timing"))
    sums = timed.group_by("publisher").agg(counted(nw.col("lag_rank") >= 0).alias("won"), nw.col("due").sum())
    cleared = [
        publisher
        for publisher, won, due in backend.fetch(sums).iter_rows()
        if won >= max(_LEAST_CONVERSIONS, _LEAST_RATE * due)
    ]
    wrong_clocks = timed.join(
        backend.send(pl.DataFrame({"publisher": cleared}, {"publisher": pl.Int64})),
        on="publisher",
        how="semi",
    )
    return nw.concat([forests, wrong_clocks.select("row")])
