"""Which clicks converted, how soon, and how many conversions each click was due to bring.

Nothing is due of a campaign that tracks nothing, of a click too young to have converted, or of hours in
which the feed was down: all three fall out of rates that are fitted by campaign and by time.
"""

from dataclasses import dataclass

import narwhals as nw
import numpy as np
import polars as pl

from detector.review.records import HOUR, MISSING, SECOND
from detector.review.statistics import TINY, Floats, Ints, robust_spread
from detector.review.tables import Backend, Lazy, case, counted, looked_up

LAG_RANKS = 20
INSTANT_SECONDS = 30
_LAG_BINS = 52
_INSTANT_SHARE = 0.1
_PRIOR_CONVERSIONS = 3
_LEAST_EXPOSURE = 0.1
_FIT_ROUNDS = 12
_MEASURED_DUE = 8
_LEAST_SPREAD, _UNKNOWN_SPREAD = 0.5, 0.8
_ENOUGH_PUBLISHERS = 20
_CONDITIONS = (["slot"], ["campaign", "season"], ["country"], ["platform"], ["delay_bin"])
_SLOTS_PER_SEASON = 12
_ABOVE_FRAUD = (0.35, 0.85)
_MOST_BOOST = 1.5
_MISDATED = 0.005


@dataclass(frozen=True, slots=True)
class Joined:
    """What became of the conversions. `joined`, `duplicates` and `orphans` add up to `read`."""

    read: int
    joined: int
    duplicates: int
    """Further conversions of a click that has one."""
    orphans: int
    """Their click is not among those read."""
    early: int = 0
    """Of the joined, those dated before their click."""


def _lag_bin(micros: nw.Expr) -> nw.Expr:
    """Two bins to each doubling."""
    return (2 * (1 + micros.clip(0) / SECOND).log(2)).floor().clip(0, _LAG_BINS - 1).cast(nw.Int64)


def join_conversions(backend: Backend, clicks: Lazy, conversions: Lazy) -> tuple[Lazy, Joined]:
    """`row` and `converted_at` of each click's first conversion. A copy of a click gets none."""
    firsts = conversions.group_by("click").agg(nw.col("time").min().alias("converted_at"), nw.len())
    named = clicks.filter(nw.col("click") != MISSING).select("click", "row")
    found = named.join(firsts, on="click").group_by("click").agg(nw.col("row", "converted_at", "len").min())
    inline = clicks.filter(~nw.col("conversion_time").is_null())
    inline = inline.select("row", converted_at="conversion_time", len=nw.lit(1, nw.Int64))
    both = nw.concat([found.select("row", "converted_at", nw.col("len").cast(nw.Int64)), inline])
    won = backend.keep(both.group_by("row").agg(nw.col("converted_at").min(), nw.col("len").sum()))
    joined, matched = backend.fetch(won.select(nw.len().alias("rows"), nw.col("len").sum().fill_null(0))).row(
        0
    )
    read = sum(backend.fetch(each.select(nw.len())).item() for each in (conversions, inline))
    early = backend.fetch(
        clicks.join(won, on="row").filter(nw.col("converted_at") < nw.col("time")).select(nw.len())
    ).item()
    return won.select("row", "converted_at"), Joined(read, joined, matched - joined, read - matched, early)


def with_conversions(backend: Backend, clicks: Lazy, table: Lazy) -> tuple[Lazy, float]:
    """Add `due`, `lag_rank` (-1 for no conversion) and `instant`; and give the spread of honest quality."""
    converted = ~nw.col("converted_at").is_null()
    won = backend.keep(
        clicks.filter(converted).select(
            "row",
            "campaign",
            "publisher",
            "time",
            "slot",
            "converted_at",
            lag_bin=_lag_bin(nw.col("converted_at") - nw.col("time")),
        )
    )
    # The feed ends in the hour that completes nearly all of it. What follows may be misdated.
    hours = won.with_columns(hour=nw.col("converted_at") // HOUR).group_by("hour")
    last = backend.fetch(hours.agg(nw.len(), nw.col("converted_at").max())).sort("hour")
    last = last.filter(pl.col("len").cum_sum() >= (1 - _MISDATED) * pl.col("len").sum() - _PRIOR_CONVERSIONS)
    if last.is_empty():
        return table.with_columns(
            due=nw.lit(0.0), lag_rank=nw.lit(-1), instant=nw.lit(False)
        ), _UNKNOWN_SPREAD
    age = _lag_bin(last["converted_at"].min() - nw.col("time")).alias("age_bin")
    season = (nw.col("slot") // _SLOTS_PER_SEASON).alias("season")
    lags = backend.send(_lag_curves(backend, clicks.with_columns(age), won))
    maturity = lags.select("campaign", age_bin="bin", mature="before", reach="through")

    def matured(rows: Lazy) -> Lazy:
        return looked_up(
            rows.with_columns(age, season), maturity, ["campaign", "age_bin"], mature=0.0, reach=0.0
        )

    outcome = counted(converted).alias("won")
    cells = matured(clicks).group_by("publisher", "campaign").agg(outcome, nw.col("mature").sum())
    rates, qualities, spread = _rates(backend.fetch(cells))

    def rated(rows: Lazy) -> Lazy:
        rows = looked_up(matured(rows), backend.send(rates), ["campaign"], rate=0.0)
        return rows.with_columns(due=nw.col("mature") * nw.col("rate"))

    usual = rated(clicks).join(backend.send(qualities), on="publisher")
    usual = usual.with_columns(due=nw.col("due") * nw.col("quality"))
    usual = backend.keep(
        usual.select("due", "converted_at", *{name: 0 for keys in _CONDITIONS for name in keys})
    )
    table = rated(table)
    for keys in _CONDITIONS:
        sums = usual.group_by(keys).agg(outcome, nw.col("due").sum())
        factor = (nw.col("won") + _PRIOR_CONVERSIONS) / (nw.col("due") + _PRIOR_CONVERSIONS)
        table = looked_up(table, sums.with_columns(factor=factor.clip(0, _MOST_BOOST)), keys, factor=1.0)
        table = table.with_columns(due=nw.col("due") * nw.col("factor")).drop("factor")
    table = looked_up(table, _ranks(matured(won), lags), ["row"], lag_rank=-1, instant=False)
    return table.drop("mature", "reach", "rate", "age_bin", "season"), spread


def _ranks(won: Lazy, lags: Lazy) -> Lazy:
    """Where each conversion's delay lies among its campaign's, for a click of its age."""
    won = won.join(lags, left_on=["campaign", "lag_bin"], right_on=["campaign", "bin"])
    # Spread evenly over the bin, or a campaign that reports in batches would look all alike.
    within = nw.col("row") * 7919 % 1009 / 1009
    share = (nw.col("before") + within * (nw.col("through") - nw.col("before"))) / (nw.col("reach") + TINY)
    share = case(nw.col("through") > nw.col("reach"), within, share)
    soon = nw.col("converted_at") - nw.col("time") <= INSTANT_SECONDS * SECOND
    return won.with_columns(
        lag_rank=(share * LAG_RANKS).floor().clip(0, LAG_RANKS - 1).cast(nw.Int32),
        instant=soon & (nw.col("through") <= _INSTANT_SHARE),
    )


def _grid(campaigns: Ints, table: pl.DataFrame, bins: str, values: str) -> Floats:
    grid = np.zeros((len(campaigns), _LAG_BINS))
    np.add.at(
        grid,
        (np.searchsorted(campaigns, table["campaign"]), table[bins].to_numpy()),
        table[values].to_numpy(),
    )
    return grid


def _lag_curves(backend: Backend, clicks: Lazy, won: Lazy) -> pl.DataFrame:
    """By campaign and bin of delay, the share of its conversions that come `before` and `through` it."""
    ages = backend.fetch(clicks.group_by("campaign", "age_bin").agg(nw.len()))
    cells = won.group_by("campaign", "publisher", "lag_bin").agg(nw.len())
    cells = cells.with_columns(own=nw.col("len").sum().over("campaign", "publisher"))
    # A publisher that steals or fakes conversions must not set the standard for them.
    cells = cells.with_columns(say=nw.col("len") / nw.col("own").cast(nw.Float64).sqrt())
    lags = backend.fetch(cells.group_by("campaign", "lag_bin").agg(nw.col("say").sum()))
    campaigns = np.unique(ages["campaign"])
    aged, seen = _grid(campaigns, ages, "age_bin", "len"), _grid(campaigns, lags, "lag_bin", "say")
    # Only a click that is old enough can show a long delay.
    old_enough = np.cumsum(aged[:, ::-1], axis=1)[:, ::-1] - aged / 2
    counts = seen / np.maximum(old_enough / aged.sum(axis=1, keepdims=True), _LEAST_EXPOSURE)
    counts += counts.sum(axis=0) / counts.sum()
    through = np.cumsum(counts, axis=1) / counts.sum(axis=1, keepdims=True)
    return pl.DataFrame(
        {
            "campaign": np.repeat(campaigns, _LAG_BINS),
            "bin": np.tile(np.arange(_LAG_BINS), len(campaigns)),
            "before": np.hstack([np.zeros((len(campaigns), 1)), through[:, :-1]]).ravel(),
            "through": through.ravel(),
        }
    )


def _rates(cells: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, float]:
    """Conversions as a campaign's rate times a publisher's quality, with the median publisher's at 1."""
    cells = cells.sort("publisher", "campaign")
    publishers, publisher = np.unique(cells["publisher"], return_inverse=True)
    campaigns, campaign = np.unique(cells["campaign"], return_inverse=True)
    won, mature = cells["won"].to_numpy(), cells["mature"].to_numpy()
    own, quality = np.bincount(publisher, won), np.ones(len(publishers))
    for _ in range(_FIT_ROUNDS):
        # Divided by its quality, a publisher that converts suspiciously well has no more say than another.
        say = 1 / np.maximum(quality, 1)[publisher]
        rate = np.bincount(campaign, won * say) / (
            np.bincount(campaign, mature * quality[publisher] * say) + TINY
        )
        due = np.bincount(publisher, mature * rate[campaign])
        quality = (own + 1) / (due + 1)
        measured = due >= _MEASURED_DUE
        centre = np.median(quality[measured]) if measured.sum() >= _ENOUGH_PUBLISHERS else 1.0
        quality /= centre
    spread = _UNKNOWN_SPREAD
    if measured.sum() >= _ENOUGH_PUBLISHERS:
        spread = max(
            _LEAST_SPREAD, robust_spread(np.log(quality[measured]), 1 / (own[measured] + 1), _ABOVE_FRAUD)
        )
    return (
        pl.DataFrame({"campaign": campaigns, "rate": rate * centre}),
        pl.DataFrame({"publisher": publishers, "quality": quality}),
        spread,
    )
