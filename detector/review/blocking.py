"""The devices, addresses and placements that can be blocked without turning people away."""

import narwhals as nw
import polars as pl

from detector.engine.verdicts import Category
from detector.review.overturns import NO_OVERTURN
from detector.review.records import MISSING
from detector.review.tables import Backend, Lazy, counted, looked_up

BLOCKABLE = pl.Schema(
    {
        "kind": pl.String,
        "value": pl.String,
        "publisher_id": pl.String,  # whose placement it is
        "finding": pl.Int64,
        "last_us": pl.Int64,
    }
)
MOST_PAID = {"device": 0.0, "address": 0.0, "placement": 0.1}
"""By kind, the greatest share of its clicks that may be people's."""
# A botnet borrows homes' addresses for a click or two, and a spammer claims real devices' ids for as few.
_LEAST_CHARGED = {"device": 5, "address": 20, "placement": 50}


def blockable(backend: Backend, clicks: Lazy, won: Lazy, convicted: Lazy, charged: Lazy) -> pl.DataFrame:
    """`BLOCKABLE`, from the rows that are `charged` in the period, each with its finding as `decision`.

    Any of `clicks` may speak for a source, whatever its period. It does if it is neither `convicted` nor
    against a rule, or if it converted: someone whose conversion was stolen is still a person.
    """
    clicks = looked_up(clicks, convicted.with_columns(convicted=nw.lit(True)), ["row"], convicted=False)
    clicks = looked_up(clicks, won.with_columns(won=nw.lit(True)), ["row"], won=False)
    by_rule = nw.col("category").is_in([int(Category.UNBILLABLE), int(Category.GIVT)])
    paid = ~(by_rule | nw.col("convicted")) | (nw.col("overturn") != NO_OVERTURN)
    # A placement that steals or fakes conversions has no audience to lose.
    clicks = clicks.with_columns(paid=paid, personal=paid | nw.col("won"))
    found = []
    for kind, most_paid in MOST_PAID.items():
        keys = ["publisher", kind] if kind == "placement" else [kind]
        theirs = clicks.join(charged, on="row").filter(nw.col(kind) != MISSING)
        sums = theirs.group_by(keys).agg(
            nw.len().alias("charged"),
            nw.col("decision").min().alias("finding"),
            nw.col("time").max().alias("last_us"),
            nw.col(f"{kind}_text").min().alias("value"),
            nw.col("publisher_text").min().alias("publisher_id"),
        )
        suspects = backend.keep(sums.filter(nw.col("charged") >= _LEAST_CHARGED[kind]))
        everything = clicks.join(suspects, on=keys, how="semi").group_by(keys)
        people = everything.agg(
            nw.len(), counted(nw.col("paid" if kind == "placement" else "personal")).alias("people")
        )
        lonely = people.filter(nw.col("people") <= most_paid * nw.col("len"))
        table = backend.fetch(suspects.join(lonely, on=keys, how="semi"))
        owner = pl.col("publisher_id") if "publisher" in keys else None
        found.append(
            table.with_columns(kind=pl.lit(kind), publisher_id=owner)
            .select(BLOCKABLE.names())
            .cast(BLOCKABLE)
        )
    return pl.concat(found).sort("kind", "publisher_id", "value")
