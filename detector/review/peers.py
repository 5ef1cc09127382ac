"""What all traffic is like, for comparing a cohort with clicks from the same countries and platforms."""

from dataclasses import dataclass

import narwhals as nw
import numpy as np
import polars as pl

from detector.review.statistics import TINY, Floats, Ints
from detector.review.tables import Backend, Lazy, counted
from detector.review.traits import CODES

DELAY_BINS = 40
LIKE_PEERS = {
    "device_class": "no_device_id",
    "habit_class": "everyone",
    "network_class": "everyone",
    "agent_class": "platform",
    "bursts": "everyone",
    "slot": "country",
    "outcome": "everyone",
}
"""Dimensions over which any honest publisher is spread much as all traffic is, and what each depends on."""
_PRIOR_DEVICES = 200
"""A stratum with far fewer leans on all traffic."""


@dataclass(frozen=True, slots=True)
class Conditional:
    """The share of devices with each value of a dimension, given each value of another."""

    parents: Ints
    values: Ints
    shares: Floats


@dataclass(frozen=True, slots=True)
class Peers:
    strata: Ints
    platforms: Ints
    """Each stratum's."""
    traits: Floats
    """By stratum, the share of clicks with each trait."""
    overall: Floats
    """The same over all strata."""
    rhythms: Floats
    """By stratum, the share of clicks in each of `slots`."""
    delays: Floats
    """The share of timed clicks in each bin of delay."""
    spreads: dict[str, Conditional]
    """One for each of `LIKE_PEERS`."""

    @property
    def slots(self) -> Ints:
        return self.spreads["slot"].values


def conditional(values: Ints, parents: Ints, devices: Floats) -> Conditional:
    (values, columns), (parents, rows) = (np.unique(each, return_inverse=True) for each in (values, parents))
    grid = np.bincount(rows * len(values) + columns, devices, len(parents) * len(values)).reshape(
        len(parents), -1
    )
    grid += _PRIOR_DEVICES * grid.sum(axis=0) / (grid.sum() + TINY) + TINY
    return Conditional(parents, values, grid / grid.sum(axis=1, keepdims=True))


def _delays(backend: Backend, table: Lazy) -> Floats:
    cells = table.filter(nw.col("delay_bin") >= 0).group_by("publisher", "delay_bin").agg(nw.len())
    say = nw.col("len") / nw.col("len").sum().over("publisher").cast(nw.Float64).sqrt()
    bins = backend.fetch(cells.with_columns(say=say).group_by("delay_bin").agg(nw.col("say").sum()))
    counts = np.bincount(bins["delay_bin"], bins["say"], DELAY_BINS) + TINY
    return counts / counts.sum()  # type: ignore[no-any-return]


def describe_peers(backend: Backend, table: Lazy) -> Peers:
    kinds = nw.col("country", "platform").min()
    cells = table.group_by("publisher", "stratum").agg(nw.len(), counted(nw.col(CODES)), kinds)
    # By the square root of its size, so that a few large and odd publishers are not what is usual.
    cells = cells.with_columns(nw.col("len", *CODES) / nw.col("len").cast(nw.Float64).sqrt())
    strata = backend.fetch(cells.group_by("stratum").agg(nw.col("len", *CODES).sum(), kinds)).sort("stratum")
    trait, clicks, prior = pl.col(CODES), pl.col("len"), _PRIOR_DEVICES**0.5
    shares = strata.select((trait + prior * trait.sum() / clicks.sum()) / (clicks + prior))
    overall, spreads = strata.select(trait.sum() / clicks.sum()).to_numpy()[0], {}
    for column, parent in LIKE_PEERS.items():
        counts = backend.fetch(table.group_by(column, parent).agg(nw.col("weight").sum())).sort(
            column, parent
        )
        values, parents = (counts[name].to_numpy().astype(np.int64) for name in (column, parent))
        spreads[column] = conditional(values, parents, counts["weight"].to_numpy())
    rhythms = spreads["slot"].shares[np.searchsorted(spreads["slot"].parents, strata["country"].to_numpy())]
    return Peers(
        strata["stratum"].to_numpy(),
        strata["platform"].to_numpy(),
        shares.to_numpy(),
        overall,
        rhythms,
        _delays(backend, table),
        spreads,
    )
