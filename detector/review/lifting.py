"""Live flags that hindsight does not bear out."""

import narwhals as nw

from detector.engine.verdicts import Category
from detector.review.quality import LEAST_CONVERSIONS, LEAST_RATE, converts
from detector.review.tables import Lazy, counted

_BUSY_CLICKS = 10


def lifted(left: Lazy) -> Lazy:
    """The `row` of each flagged click to pay after all, among the clicks `left` with no conviction.

    The review has looked at every crowd again, so a flag for one falls. One for what a device did, or for
    impossible timing, stands unless such clicks convert: then it was a person, or a wrong clock.
    """
    flagged = left.filter(nw.col("category") == Category.SIVT)
    # An id that a crowd shares has been told apart by now, and leaves no busy device behind.
    of_devices = flagged.filter(nw.col("device_flag"), nw.col("actor_clicks") >= _BUSY_CLICKS)
    theirs = left.join(of_devices.select("actor").unique(), on="actor", how="semi")
    for scope in ("actor", "publisher", "everyone"):
        of_devices = of_devices.join(_converting(theirs, scope), on=scope, how="anti")
    timed = left.filter(nw.col("impossible_timing"))
    wrong_clocks = timed.join(_wrong_clocks(timed), on="publisher", how="semi")
    return nw.concat(
        [flagged.join(of_devices, on="row", how="anti").select("row"), wrong_clocks.select("row")]
    )


def _wrong_clocks(timed: Lazy) -> Lazy:
    """Publishers whose such clicks convert; or are too few to tell, while those of all publishers do."""
    sums = timed.group_by("everyone", "publisher").agg(nw.col("due").sum())
    untested = sums.filter(nw.col("due") < LEAST_CONVERSIONS / LEAST_RATE)
    vouched = untested.join(_converting(timed, "everyone"), on="everyone").select("publisher")
    return nw.concat([_converting(timed, "publisher"), vouched])


def _converting(clicks: Lazy, scope: str) -> Lazy:
    sums = clicks.group_by(scope).agg(counted(nw.col("converted")), nw.col("due").sum())
    return sums.filter(converts(nw.col("converted"), nw.col("due"))).select(scope)
