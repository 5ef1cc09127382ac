"""A cohort in numbers: all that its evidence is drawn from."""

from dataclasses import dataclass, fields
from typing import Self

import narwhals as nw
import numpy as np
import polars as pl

from detector.review.conversions import LAG_RANKS
from detector.review.features import DELAY_BINS, Features
from detector.review.statistics import Floats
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
    expected: Floats
    """The same among peers' clicks from the same countries and platforms."""
    lag_ranks: Floats
    delays: Floats
    slots: Floats
    usual_slots: Floats
    """How peers' clicks from the same countries would be spread over the slots."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    def __sub__(self, other: Self) -> Self:
        differences = (getattr(self, each.name) - getattr(other, each.name) for each in fields(self))
        return type(self)(*(np.maximum(difference, 0) for difference in differences))

    def share(self, code: str) -> float:
        return float(self.observed[CODES.index(code)] / max(self.clicks, 1))


def tally_by(backend: Backend, features: Features, table: Lazy, key: str) -> dict[int, Tally]:
    """A tally for each value of `key`, of which there must be few."""
    converted = counted(nw.col("lag_rank") >= 0).alias("won")
    sums = (nw.len(), nw.col("weight", "due").sum(), converted, counted(nw.col("instant", *CODES)))
    cells = backend.fetch(table.group_by(key, "stratum").agg(sums)).sort(key, "stratum")
    keys, owner = np.unique(cells[key], return_inverse=True)
    stratum = features.peers.strata.search_sorted(cells["stratum"]).to_numpy()
    mix = np.zeros((len(keys), len(features.peers.strata)))
    mix[owner, stratum] = cells["len"]
    totals = cells.group_by(key, maintain_order=True).sum()

    def histogram(column: str, values: pl.Series) -> Floats:
        counts = backend.fetch(table.group_by(key, column).agg(nw.len()))
        counts = counts.filter(pl.col(column).is_in(values.implode()))
        grid = np.zeros((len(keys), len(values)))
        grid[np.searchsorted(keys, counts[key]), values.search_sorted(counts[column])] = counts["len"]
        return grid

    parts = (
        *(totals[name].to_list() for name in ("len", "weight", "won", "due", "instant")),
        totals.select(CODES).to_numpy().astype(np.float64),
        mix @ features.peers.traits,
        histogram("lag_rank", pl.Series(range(LAG_RANKS))),
        histogram("delay_bin", pl.Series(range(DELAY_BINS))),
        histogram("slot", features.peers.slots),
        mix @ features.peers.rhythms,
    )
    return {int(value): Tally(*rest) for value, *rest in zip(keys, *parts, strict=True)}
