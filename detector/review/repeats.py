"""Copies of a click that the live pass could not remember, or that another worker saw."""

import narwhals as nw
import polars as pl

from detector.engine.verdicts import Category
from detector.review.records import MISSING, SECOND
from detector.review.tables import Backend, Lazy, case, looked_up

COPIES = pl.Schema({"row": pl.Int64, "gap": pl.Float64})


def void_copies(backend: Backend, clicks: Lazy, billed: nw.Expr) -> tuple[Lazy, pl.DataFrame]:
    """The clicks with every copy unbillable; and the billed `COPIES`, with the seconds since the original.

    The original is the first with its id that the live pass did not take for a copy.
    """
    named = clicks.filter(nw.col("click") != MISSING, ~nw.col("repeated"))
    sums = named.group_by("click").agg(
        nw.len(), nw.col("row").min().alias("original"), nw.col("time").min().alias("first")
    )
    repeated = backend.keep(sums.filter(nw.col("len") > 1))
    if not backend.fetch(repeated.select(nw.len())).item():
        return clicks, COPIES.to_frame()
    copies = named.join(repeated, on="click").filter(nw.col("row") != nw.col("original"))
    gap = (nw.col("time") - nw.col("first")) / SECOND
    copies = backend.keep(
        copies.with_columns(gap=gap, copy=nw.lit(True)).select("row", "time", "gap", "copy")
    )
    clicks = looked_up(clicks, copies, ["row"], copy=False).with_columns(
        category=case(nw.col("copy"), int(Category.UNBILLABLE), nw.col("category")),
        reviewable=nw.col("reviewable") & ~nw.col("copy"),
    )
    return clicks.drop("copy"), backend.fetch(copies.filter(billed).select(COPIES.names())).cast(COPIES)
