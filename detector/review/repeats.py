"""Copies of a click that the live pass could not remember, or that another worker saw."""

import narwhals as nw
import polars as pl

from detector.engine.verdicts import Category
from detector.review.records import MISSING, SECOND
from detector.review.tables import Backend, Lazy, case, looked_up
from detector.settings.detection import RuleSettings

COPIES = pl.Schema({"row": pl.Int64, "gap": pl.Float64})


def void_copies(
    backend: Backend, clicks: Lazy, billed: nw.Expr, rules: RuleSettings
) -> tuple[Lazy, pl.DataFrame]:
    """The clicks with every copy unbillable; and the billed `COPIES`, with the seconds since the one before.

    The original is the first with its id that the live pass did not take for a copy. A `repeat_seconds` below
    the default says that ids are used again, so after that time a copy must also have the same sender.
    """
    if not (rules.enabled and rules.repeat_seconds):
        return clicks, COPIES.to_frame()
    named = clicks.filter(nw.col("click") != MISSING, ~nw.col("repeated"))
    repeated = backend.keep(named.group_by("click").agg(nw.len()).filter(nw.col("len") > 1))
    if not backend.fetch(repeated.select(nw.len())).item():
        return clicks, COPIES.to_frame()
    copies = named.join(repeated, on="click", how="semi").with_columns(
        before=nw.col("time").shift(1).over("click", order_by="row"),
        senders_first=nw.col("row").min().over("click", "device", "address"),
    )
    copies = copies.drop_nulls("before").with_columns(gap=(nw.col("time") - nw.col("before")).abs() / SECOND)
    if rules.repeat_seconds < RuleSettings().repeat_seconds:
        copies = copies.filter(
            (nw.col("gap") <= rules.repeat_seconds) | (nw.col("row") != nw.col("senders_first"))
        )
    copies = backend.keep(copies.select("row", "time", "gap").with_columns(copy=nw.lit(True)))
    clicks = looked_up(clicks, copies, ["row"], copy=False).with_columns(
        category=case(nw.col("copy"), int(Category.UNBILLABLE), nw.col("category")),
        reviewable=nw.col("reviewable") & ~nw.col("copy"),
    )
    return clicks.drop("copy"), backend.fetch(copies.filter(billed).select(COPIES.names())).cast(COPIES)
