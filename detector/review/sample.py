"""A bounded sample of one publisher's clicks, as codes: what a cohort's profile is fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import polars as pl

from detector.review.conversions import LAG_RANKS
from detector.review.features import Features
from detector.review.peers import DELAY_BINS, LIKE_PEERS, Conditional, conditional
from detector.review.prices import PRICE_RANKS
from detector.review.quality import Bands
from detector.review.records import OTHER
from detector.review.statistics import Floats, Ints, Mask
from detector.review.tables import Backend, Lazy, case
from detector.review.tally import Tally
from detector.review.traits import CODES

_ROWS_PER_CLASS = 5000
_ROWS_AT_ONCE = 500_000
_MOST_VALUES = 200
_RARE_ROWS = 2
_BAND_EDGES = (0.2, 0.5, 0.8)

# Dimensions in which each publisher has a mix of its own, and the one that each depends on.
_ITS_OWN = {
    "country": "everyone",
    "platform": "everyone",
    "no_device_id": "platform",
    "delay_bin": "everyone",
    "campaign": "country",
    "placement": "everyone",
    "address_class": "country",
}
_MEASURES = (
    "publisher",
    "row",
    "stratum",
    "stands_for",
    "weight",
    "due",
    "lag_rank",
    "price_rank",
    "instant",
    "everyone",
)


@dataclass(frozen=True, slots=True)
class Dimension:
    column: str
    parent: str
    like_peers: bool
    usual: Conditional
    codes: Ints
    parent_codes: Ints


class Sample:
    def __init__(self, rows: pl.DataFrame, features: Features) -> None:
        self.rows, peers = rows, features.peers
        self.clicks: Floats = rows["stands_for"].to_numpy()
        self.devices: Floats = self.clicks * rows["weight"].to_numpy()
        self.due: Floats = self.clicks * rows["due"].to_numpy()
        self.converted: Mask = rows["lag_rank"].to_numpy() >= 0
        self.campaigns = np.unique(rows["campaign"].to_numpy(), return_inverse=True)[1]
        self._traits = np.array([rows[name].to_numpy() for name in ("instant", *CODES)], np.float32)
        # Each histogram of a tally, whose bin 0 is for the clicks that have no such value.
        self._bins = [
            (np.searchsorted(peers.strata, rows["stratum"].to_numpy()) + 1, len(peers.strata)),
            (rows["lag_rank"].to_numpy() + 1, LAG_RANKS),
            (rows["delay_bin"].to_numpy() + 1, DELAY_BINS),
            (np.searchsorted(peers.slots, rows["slot"].to_numpy()) + 1, len(peers.slots)),
            (rows["price_rank"].to_numpy() + 1, PRICE_RANKS),
        ]
        self.dimensions = []
        for column, parent in (LIKE_PEERS | _ITS_OWN | dict.fromkeys(features.fields, "everyone")).items():
            values, parents = (rows[name].to_numpy().astype(np.int64) for name in (column, parent))
            if column in LIKE_PEERS:
                usual = peers.spreads[column]
            elif values.min() == values.max():
                continue
            else:
                values = values if column in LIKE_PEERS.values() else _lumped(values)
                usual = conditional(values, parents, self.devices)
            codes = np.searchsorted(usual.values, values), np.searchsorted(usual.parents, parents)
            self.dimensions.append(Dimension(column, parent, column in LIKE_PEERS, usual, *codes))

    def leave_out(self, rows: Mask) -> None:
        self.clicks, self.devices, self.due = (each * ~rows for each in (self.clicks, self.devices, self.due))

    def tally(self, membership: Floats | Mask) -> Tally:
        clicks = self.clicks * membership
        marked = (self._traits @ clicks.astype(np.float32)).astype(np.float64)
        totals = clicks.sum(), self.devices @ membership, clicks @ self.converted, self.due @ membership
        count, devices, won, due = map(float, totals)
        histograms = (np.bincount(bins, clicks, size + 1)[1:].astype(np.float64) for bins, size in self._bins)
        return Tally(count, devices, won, due, marked[0], marked[1:], *histograms)

    def bands(self, membership: Floats) -> Bands:
        band = np.digitize(membership, _BAND_EDGES)
        # Stolen conversions do not show how well a publisher's people convert.
        won = self.clicks * self.converted * np.where(membership < 0.5, 1 - self._traits[0], 1)
        return np.array(
            [np.bincount(band, each, len(_BAND_EDGES) + 1) for each in (won, self.due, self.due * membership)]
        )


def _lumped(values: Ints) -> Ints:
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    least = max(_RARE_ROWS, np.sort(counts)[-_MOST_VALUES] if len(counts) > _MOST_VALUES else 0)
    return np.where(counts > least, distinct, OTHER)[codes]


def samples(
    backend: Backend, features: Features, table: Lazy, sizes: dict[int, float]
) -> Iterator[tuple[int, Sample]]:
    """One for each publisher in `sizes`, which holds its clicks. Only a few are in memory at a time.

    Conversions and clicks with rare traits are sampled apart, so that a small cohort stays whole.
    """
    marked = nw.col("habit_class", "network_class", "agent_class") > 0
    rare = nw.any_horizontal(marked, nw.col("busy_devices", "shared_devices"), ignore_nulls=True)
    table = table.with_columns(kind=case(nw.col("converted"), 2, rare.cast(nw.Int32)))
    wanted = sorted({*LIKE_PEERS, *_ITS_OWN, *features.fields, *CODES, *_MEASURES})
    rows = np.minimum(list(sizes.values()), 2 * _ROWS_PER_CLASS)
    turns = pl.DataFrame({"publisher": list(sizes), "turn": np.cumsum(rows) // _ROWS_AT_ONCE})
    for _, turn in turns.group_by("turn", maintain_order=True):
        classes = (
            table.join(backend.send(turn), on="publisher", how="semi")
            .group_by("publisher", "kind")
            .agg(nw.len())
        )
        classes = classes.with_columns(stands_for=(nw.col("len") / _ROWS_PER_CLASS).clip(1))
        drawn = table.join(classes, on=["publisher", "kind"]).filter(
            nw.col("draw") * nw.col("stands_for") < 1
        )
        frame = backend.fetch(drawn.select(wanted)).sort("publisher", "row")
        first = 0
        for count, publisher in frame["publisher"].rle().struct.unnest().iter_rows():
            yield publisher, Sample(frame.slice(first, count), features)
            first += count
