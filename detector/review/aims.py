"""Sources that seek out one campaign, wherever it is shown."""

import narwhals as nw

from detector.review.records import HOUR, MISSING
from detector.review.tables import Backend, Lazy, looked_up

HOUNDING_CLICKS = 20
_LEAST_CLICKS = 5
_LEAST_HOURS = 2
_LEAST_SHARE = 0.75
_LEAST_SURPRISE = 12
_SOURCES = ("actor", "address", "subnet")


def with_aims(backend: Backend, clicks: Lazy, table: Lazy) -> Lazy:
    """Add `campaign_sought` and `campaign_hounded` to `table`."""
    known = clicks.filter(nw.col("campaign") != MISSING)
    shown = known.group_by("publisher", "campaign").agg(nw.col("weight").sum())
    # A visitor cannot be blamed for clicking the only campaign that a publisher shows.
    shown = shown.with_columns(surprise=(nw.col("weight").sum().over("publisher") / nw.col("weight")).log())
    for source in _SOURCES:
        pair = [source, "campaign"]
        totals = known.filter(nw.col(source) != MISSING).group_by(source).agg(nw.len().alias("all"))
        totals = totals.filter(nw.col("all") >= _LEAST_CLICKS)
        devoted = (
            known.join(totals, on=source)
            .group_by(*pair, "all")
            .agg(nw.len())
            .filter((nw.col("len") >= _LEAST_CLICKS) & (nw.col("len") >= _LEAST_SHARE * nw.col("all")))
        )
        aimed = (
            known.join(devoted, on=pair, how="semi")
            .join(shown, on=["publisher", "campaign"])
            .with_columns(hour=nw.col("time") // HOUR)
            .group_by(pair)
            .agg(
                nw.len().alias(f"{source}_aim"),
                nw.col("surprise").sum(),
                nw.col("hour", "publisher").n_unique(),
            )
            .filter(
                nw.col("surprise") >= _LEAST_SURPRISE, nw.col("hour") >= _LEAST_HOURS, nw.col("publisher") > 1
            )
        )
        table = looked_up(table, backend.keep(aimed), pair, **{f"{source}_aim": 0})
    aims = [f"{source}_aim" for source in _SOURCES]
    return table.with_columns(
        campaign_sought=nw.max_horizontal(aims) > 0,
        campaign_hounded=nw.max_horizontal(aims) >= HOUNDING_CLICKS,
    ).drop(aims)
