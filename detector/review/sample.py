"""A bounded sample of one publisher's clicks, as codes: what a cohort's profile is fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import polars as pl

from detector.review.conversions import LAG_RANKS
from detector.review.features import DELAY_BINS, Features
from detector.review.peers import Conditional, conditional, conditional_of_all
from detector.review.statistics import Floats, Ints, Mask
from detector.review.tables import Backend, Lazy, case
from detector.review.tally import Tally
from detector.review.traits import CODES

_ROWS_PER_CLASS = 6000
_ROWS_AT_ONCE = 1_000_000
_MOST_VALUES = 200
OTHER = -2
"""Stands for the values of a dimension that are too rare to have a share of their own."""

# Each dimension, and the one that it depends on.
_LIKE_PEERS = {
    "device_class": "no_device_id",
    "habit_class": "everyone",
    "network_class": "everyone",
    "agent_class": "platform",
    "bursts": "everyone",
    "slot": "country",
    "outcome": "everyone",
}
_ITS_OWN = {
    "country": "everyone",
    "platform": "everyone",
    "no_device_id": "platform",
    "delay_bin": "everyone",
    "campaign": "country",
    "placement": "everyone",
}


@dataclass(frozen=True, slots=True)
class Dimension:
    column: str
    parent: str
    like_peers: bool
    """Whether the honest clicks of any publisher are spread over it much as all clicks are."""
    usual: Conditional
    codes: Ints
    parent_codes: Ints


class Sample:
    def __init__(self, rows: pl.DataFrame, features: Features, peers: dict[str, Conditional]) -> None:
        self.rows, self._peers = rows, features.peers
        self.clicks: Floats = rows["stands_for"].to_numpy()
        self.devices: Floats = self.clicks * rows["weight"].to_numpy()
        self.converted = rows["lag_rank"].to_numpy() >= 0
        self.due: Floats = self.clicks * rows["due"].to_numpy()
        self._traits = rows.select("instant", *CODES).to_numpy().astype(np.float32)
        self._strata = features.peers.strata.search_sorted(rows["stratum"]).to_numpy()
        self._bins = [rows[name].to_numpy() + 1 for name in ("lag_rank", "delay_bin")]
        self._slots = features.peers.slots.search_sorted(rows["slot"]).to_numpy()
        own = _ITS_OWN | dict.fromkeys(features.fields, "everyone")
        lumped = rows.with_columns(
            *(_lumped(rows[name]) for name in own if name not in _LIKE_PEERS.values()), weight=self.devices
        )
        self.dimensions = []
        for column, parent in (_LIKE_PEERS | own).items():
            usual = peers.get(column) or conditional(lumped, column, parent)
            codes = usual.values.search_sorted(lumped[column]).to_numpy().astype(np.int64)
            parent_codes = usual.parents.search_sorted(lumped[parent]).to_numpy().astype(np.int64)
            if codes.min() < codes.max() or column in peers:
                self.dimensions.append(Dimension(column, parent, column in peers, usual, codes, parent_codes))

    def leave_out(self, rows: Mask) -> None:
        self.clicks, self.devices, self.due = (each * ~rows for each in (self.clicks, self.devices, self.due))

    def tally(self, membership: Floats) -> Tally:
        clicks = self.clicks * membership
        instant, *observed = clicks.astype(np.float32) @ self._traits
        return Tally(
            clicks.sum(),
            self.devices @ membership,
            clicks[self.converted].sum(),
            self.due @ membership,
            float(instant),
            np.array(observed, np.float64),
            np.bincount(self._strata, clicks, len(self._peers.strata)),
            np.bincount(self._bins[0], clicks, LAG_RANKS + 1)[1:],
            np.bincount(self._bins[1], clicks, DELAY_BINS + 1)[1:],
            np.bincount(self._slots, clicks, len(self._peers.slots)),
        )


def _lumped(values: pl.Series) -> pl.Series:
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    least = max(2, np.sort(counts)[-_MOST_VALUES:][0] * (len(counts) > _MOST_VALUES))
    return pl.Series(values.name, np.where(counts > least, distinct, OTHER)[codes])


def samples(
    backend: Backend, features: Features, table: Lazy, sizes: dict[int, float]
) -> Iterator[tuple[int, Sample]]:
    """One for each publisher in `sizes`, which holds its clicks. Only a few are in memory at a time.

    Conversions and clicks with rare traits are sampled apart, so a small cohort in a large publisher is whole.
    """
    peers = {
        column: conditional_of_all(backend, _coded(table, features), column, parent)
        for column, parent in _LIKE_PEERS.items()
    }
    rare = nw.any_horizontal(
        nw.col("habit_class", "network_class", "agent_class") > 0,
        nw.col("busy_devices", "shared_devices"),
        ignore_nulls=True,
    )
    table = table.with_columns(kind=case(nw.col("lag_rank") >= 0, 2, rare.cast(nw.Int32)))
    rows = np.minimum(list(sizes.values()), 2 * _ROWS_PER_CLASS)
    turns = pl.DataFrame({"publisher": list(sizes), "turn": np.cumsum(rows) // _ROWS_AT_ONCE})
    for _, turn in turns.group_by("turn", maintain_order=True):
        theirs = table.join(backend.send(turn), on="publisher", how="semi")
        classes = theirs.group_by("publisher", "kind").agg(nw.len())
        theirs = theirs.join(classes, on=["publisher", "kind"])
        theirs = theirs.with_columns(stands_for=(nw.col("len") / _ROWS_PER_CLASS).clip(1))
        drawn = _coded(theirs.filter(nw.col("draw") * nw.col("stands_for") < 1), features)
        wanted = {
            *_LIKE_PEERS,
            *_ITS_OWN,
            *features.fields,
            *CODES,
            "everyone",
            "publisher",
            "row",
            "stratum",
        }
        wanted |= {"stands_for", "weight", "due", "lag_rank", "instant"}
        frame = backend.fetch(drawn.select(sorted(wanted))).sort("publisher", "row")
        for (publisher,), own in frame.group_by("publisher", maintain_order=True):
            yield publisher, Sample(own, features, peers)


def _coded(table: Lazy, features: Features) -> Lazy:
    return table.with_columns(nw.col("no_device_id", "bursts").cast(nw.Int64))
