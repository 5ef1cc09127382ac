"""A cohort in numbers: all that its evidence is drawn from."""

from dataclasses import dataclass, fields
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl

from detector.review.conversions import LAG_RANKS
from detector.review.features import Features
from detector.review.peers import DELAY_BINS
from detector.review.prices import PRICE_RANKS
from detector.review.statistics import Floats, Ints
from detector.review.tables import Backend, Lazy, counted
from detector.review.traits import CODES


@dataclass(frozen=True, slots=True)
class Tally:
    clicks: float
    devices: float
    won: float
    """Clicks that converted."""
    due: float
    """Those that would have, at the median publisher."""
    instant: float
    observed: Floats
    """Clicks with each of `TRAITS`."""
    strata: Floats
    """Clicks by country and platform, from which `Peers` tells what to expect."""
    lag_ranks: Floats
    delays: Floats
    slots: Floats
    prices: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    def __sub__(self, other: Self) -> Self:
        differences = (getattr(self, each.name) - getattr(other, each.name) for each in fields(self))
        return type(self)(*(np.maximum(difference, 0) for difference in differences))

    def share(self, code: str) -> float:
        return float(self.observed[CODES.index(code)] / max(self.clicks, 1))


def tally_by(
    backend: Backend, features: Features, table: Lazy, key: str, *, across: bool = False
) -> dict[int, Tally]:
    """One for each value of `key`, of which there must be few. With `across`, a value spans publishers."""
    devices = (1 / nw.col("actor_clicks") if across else nw.col("weight")).alias("devices")
    sums = (nw.len(), nw.col("devices", "due").sum(), counted(nw.col("converted", "instant", *CODES)))
    totals = backend.fetch(table.with_columns(devices).group_by(key).agg(sums)).sort(key)
    keys = totals[key]

    def histogram(column: str, values: Ints) -> Floats:
        counts = backend.fetch(table.group_by(key, column).agg(nw.len()))
        counts = counts.filter(pl.col(column).is_in(values.tolist()))
        grid = np.zeros((len(keys), len(values)))
        grid[keys.search_sorted(counts[key]), np.searchsorted(values, counts[column].to_numpy())] = counts[
            "len"
        ]
        return grid

    parts: tuple[Any, ...] = (
        *(totals[name].to_list() for name in ("len", "devices", "converted", "due", "instant")),
        totals.select(CODES).to_numpy().astype(np.float64),
        histogram("stratum", features.peers.strata),
        histogram("lag_rank", np.arange(LAG_RANKS)),
        histogram("delay_bin", np.arange(DELAY_BINS)),
        histogram("slot", features.peers.slots),
        histogram("price_rank", np.arange(PRICE_RANKS)),
    )
    return dict(zip(keys, map(Tally, *parts), strict=True))
