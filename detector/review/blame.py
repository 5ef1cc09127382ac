"""Who profits: whether a publisher is behind a cohort, or it only passed through."""

import narwhals as nw
import polars as pl

from detector.review.statistics import share_surprise
from detector.review.cases import Case
from detector.review.tables import Backend, Lazy
from detector.review.tally import Tally

_MOSTLY = 0.5
_LEAST_PART = 0.1
_LEAST_ODDS = 5
_LEAST_SURPRISE = 8
_PROFITING = 0.6
_AT_HOME = 0.4


def is_nobodys(cohort: Tally) -> bool:
    """A rival's clicks on one campaign, and a scanner's on every link of a message, pay any publisher alike."""
    scans = cohort.share("no_device_id") >= _MOSTLY and cohort.share("volleys") >= _MOSTLY
    return scans or cohort.share("campaign_sought") >= _MOSTLY


def profiting(spread: pl.DataFrame) -> pl.Series:
    """For each row of `source`, `clicks` and the publisher's `size` as a share of all, whether it is blamed.

    A source works for publishers when most of its clicks go to a few, far beyond what their sizes predict.
    """
    total = spread.select(pl.col("clicks").sum().over("source")).to_series().to_numpy()
    share, size = spread["clicks"].to_numpy() / total, spread["size"].to_numpy()
    favoured = (share >= _LEAST_PART) & (share * (1 - size) >= _LEAST_ODDS * size * (1 - share))
    favoured &= share_surprise(share, size, total) >= _LEAST_SURPRISE
    rows = spread.with_columns(favoured=favoured, share=share)
    most = (pl.col("share") * pl.col("favoured")).sum().over("source") >= _PROFITING
    return rows.select(blamed=pl.col("favoured") & most).to_series()


def passing_botnets(backend: Backend, table: Lazy, charged: Lazy, cases: list[Case]) -> set[int]:
    """The cases whose shared devices do most of their clicking where nobody is convicted for it.

    `charged` has each `case`'s `row`s. Such devices roam, and some small publishers get many by chance.
    """
    clicks = table.select("row", "actor", "actor_clicks", "shared_devices").join(charged, on="row")
    clicks = clicks.filter(nw.col("shared_devices"))
    caught = clicks.unique("row").group_by("actor").agg(nw.len().alias("caught"))
    sums = clicks.unique(["case", "actor"]).join(caught, on="actor").group_by("case").agg(nw.col("caught", "actor_clicks").sum())
    roaming = backend.fetch(sums.filter(nw.col("caught") < _AT_HOME * nw.col("actor_clicks")))["case"]
    return {number for number in roaming if cases[number].cohort.share("shared_devices") >= _MOSTLY}
