"""Live flags that hindsight does not bear out."""

import narwhals as nw

from detector.engine.verdicts import Category
from detector.review.tables import Lazy, counted

_LEAST_CONVERSIONS = 2
_LEAST_RATE = 0.15
_BUSY_CLICKS = 10
_MANY_DEVICES = 20


def lifted(left: Lazy) -> Lazy:
    """The `row` of each flagged click to pay after all, among the clicks `left` with no conviction.

    The review has looked at every crowd again, so a flag for one falls. A flag for what one device did, or for
    impossible timing, stands unless such clicks convert as people's do: then it was a person, or a wrong clock.
    """
    flagged = left.filter(nw.col("category") == Category.SIVT)
    # An id that a crowd shares has been told apart by now, and leaves no busy device behind.
    of_devices = flagged.filter(nw.col("device_flag"), nw.col("actor_clicks") >= _BUSY_CLICKS)
    theirs = left.join(of_devices.select("actor").unique(), on="actor", how="semi")
    for scope in ("actor", "publisher", "everyone"):
        of_devices = of_devices.join(_converting(theirs, scope), on=scope, how="anti")
    timed = left.filter(nw.col("impossible_timing"))
    wrong_clocks = timed.join(_wrong_clocks(left, timed), on="publisher", how="semi")
    return nw.concat(
        [flagged.join(of_devices, on="row", how="anti").select("row"), wrong_clocks.select("row")]
    )


def _wrong_clocks(left: Lazy, timed: Lazy) -> Lazy:
    """Where such clicks are many but too few to have converted, their publisher's other clicks vouch for them."""
    sums = timed.group_by("publisher").agg(nw.col("due", "weight").sum())
    untested = sums.filter(
        nw.col("due") < _LEAST_CONVERSIONS / _LEAST_RATE, nw.col("weight") >= _MANY_DEVICES
    )
    vouched = _converting(left, "publisher").join(untested, on="publisher", how="semi")
    return nw.concat([_converting(timed, "publisher"), vouched])


def _converting(clicks: Lazy, scope: str) -> Lazy:
    sums = clicks.group_by(scope).agg(counted(nw.col("converted")), nw.col("due").sum())
    won = nw.col("converted")
    return sums.filter(won >= _LEAST_CONVERSIONS, won >= _LEAST_RATE * nw.col("due")).select(scope)
