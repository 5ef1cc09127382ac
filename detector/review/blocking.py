"""The devices, addresses and placements that can be blocked without turning people away."""

from typing import NamedTuple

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


class Test(NamedTuple):
    """What the clicks that have these `keys` in common must show."""

    keys: list[str]
    least_charged: int
    most_people: float
    """The greatest share of them that may be people's."""


TESTS = {
    # A spammer claims a real device's id for a click or two.
    "device": [Test(["device"], 5, 0.0)],
    # Where people are its neighbours, an address is a home's or a carrier's, and passes from hand to hand.
    "address": [Test(["address"], 3, 0.0), Test(["subnet"], 20, 0.01)],
    "placement": [Test(["publisher", "placement"], 50, 0.1)],
}


def blockable(backend: Backend, clicks: Lazy, won: Lazy, convicted: Lazy, charged: Lazy) -> pl.DataFrame:
    """`BLOCKABLE`, from the rows that are `charged` in the period, each with its finding as `decision`.

    Any of `clicks` may speak for a source, whatever its period. It does if it is neither `convicted` nor
    against a rule, or if it converted: someone whose conversion was stolen is still a person.
    """
    guilty = backend.keep(clicks.join(charged, on="row"))
    clicks = looked_up(clicks, convicted.with_columns(convicted=nw.lit(True)), ["row"], convicted=False)
    clicks = looked_up(clicks, won.with_columns(won=nw.lit(True)), ["row"], won=False)
    by_rule = nw.col("category").is_in([int(Category.UNBILLABLE), int(Category.GIVT)])
    paid = ~(by_rule | nw.col("convicted")) | (nw.col("overturn") != NO_OVERTURN)
    found = []
    for kind, tests in TESTS.items():
        # A placement that steals or fakes conversions has no audience to lose.
        marked = clicks.with_columns(person=paid if kind == "placement" else paid | nw.col("won"))
        theirs = guilty.filter(nw.col(kind) != MISSING)
        for test in tests:
            theirs = theirs.join(_passing(backend, test, guilty, marked), on=test.keys, how="semi")
        sums = theirs.group_by(tests[0].keys).agg(
            nw.col("decision").min().alias("finding"),
            nw.col("time").max().alias("last_us"),
            nw.col(f"{kind}_text").min().alias("value"),
            nw.col("publisher_text").min().alias("publisher_id"),
        )
        owner = pl.col("publisher_id") if kind == "placement" else None
        table = backend.fetch(sums).with_columns(kind=pl.lit(kind), publisher_id=owner)
        found.append(table.select(BLOCKABLE.names()).cast(BLOCKABLE))
    return pl.concat(found).sort("kind", "publisher_id", "value")


def _passing(backend: Backend, test: Test, guilty: Lazy, clicks: Lazy) -> Lazy:
    sizes = guilty.group_by(test.keys).agg(nw.len())
    suspects = backend.keep(sizes.filter(nw.col("len") >= test.least_charged))
    sums = clicks.join(suspects, on=test.keys, how="semi").group_by(test.keys)
    people = sums.agg(nw.len(), counted(nw.col("person")))
    return backend.keep(people.filter(nw.col("person") <= test.most_people * nw.col("len")))
