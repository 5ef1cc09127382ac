"""When clicks came: the period's slots, each country's night, and each publisher's bursts."""

import narwhals as nw
import polars as pl

from detector.review.crowding import far_above
from detector.review.records import DAY, HOUR, MINUTE
from detector.review.tables import Backend, Lazy, looked_up

_WIDTHS = [minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720, 1440, 10_080)]
_MOST_SLOTS = 190
_USUAL_SLOTS = 48
_NIGHT_LEVEL = 0.4
"""Of a country's mean traffic in an hour."""
_NIGHT_CLICKS = 500
_BURST = 3 * MINUTE
_BURST_LIFT = 3
_LEAST_COVERED = 10


def slot_width(backend: Backend, clicks: Lazy) -> int:
    """Fine enough to see an attack start and stop; from the minutes in use, so a stray date costs nothing."""
    minutes = backend.fetch(clicks.select(nw.col("time") // MINUTE * MINUTE).unique())["time"]
    for width in _WIDTHS:
        if (minutes // width).n_unique() <= (_MOST_SLOTS if width >= HOUR else _USUAL_SLOTS + 1):
            return width
    return _WIDTHS[-1]


def with_time_traits(backend: Backend, clicks: Lazy, table: Lazy) -> Lazy:
    """Add `at_night` and `bursts` to `table`."""
    hour, burst = (nw.col("time") % DAY // HOUR).alias("hour"), (nw.col("time") // _BURST).alias("burst")
    hours = clicks.with_columns(hour).group_by("publisher", "country", "hour").agg(nw.col("weight").sum())
    # By the square root of its size, so that a large publisher whose bots never sleep cannot hide the night.
    say = nw.col("weight") / nw.col("weight").sum().over("publisher", "country").sqrt()
    hours = hours.with_columns(say=say).group_by("country", "hour").agg(nw.col("weight", "say").sum())
    nights = backend.send(_nights(backend.fetch(hours)))
    table = looked_up(table.with_columns(hour, burst), nights, ["country", "hour"], at_night=False)

    place = ["publisher", "burst"]
    counts = clicks.with_columns(burst).group_by(place).agg(nw.col("visit_weight").sum().alias("visits"))
    counts = counts.with_columns(stretch=nw.col("burst") // (HOUR // _BURST))
    around = nw.col("visits").sum().over("publisher", "stretch") - nw.col("visits")
    # Only over the part of the hour that the log covers.
    covered = counts.group_by("stretch").agg(nw.col("burst").n_unique().alias("covered"))
    counts = counts.join(covered.filter(nw.col("covered") >= _LEAST_COVERED), on="stretch")
    counts = counts.with_columns(usual=around / (nw.col("covered") - 1))
    bursts = counts.filter(far_above(nw.col("visits"), nw.col("usual"), _BURST_LIFT))
    bursts = backend.keep(bursts.with_columns(bursts=nw.lit(True)))
    return looked_up(table, bursts, place, bursts=False).drop("hour", "burst")


def _nights(hours: pl.DataFrame) -> pl.DataFrame:
    """Found from the traffic, so no time zone has to be known. Less than a whole day shows no night."""
    clicks = pl.col("weight")
    whole = (pl.len().over("country") == DAY // HOUR) & (clicks.sum().over("country") >= _NIGHT_CLICKS)
    return hours.with_columns(
        at_night=whole & (pl.col("say") < _NIGHT_LEVEL * pl.col("say").mean().over("country"))
    )
