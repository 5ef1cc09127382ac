"""What all traffic is like, for comparing a cohort with clicks from the same countries and platforms."""

from dataclasses import dataclass

import narwhals as nw
import numpy as np
import polars as pl

from detector.review.statistics import Floats, Ints
from detector.review.tables import Backend, Lazy, counted
from detector.review.traits import CODES

_PRIOR_CLICKS = 200
_MOST_SAY = 0.1
"""No publisher is more than this share of what is usual, so that it cannot vouch for itself."""


@dataclass(frozen=True, slots=True)
class Conditional:
    """The share of devices with each value of a dimension, given each value of another."""

    parents: pl.Series
    values: pl.Series
    shares: Floats


@dataclass(frozen=True, slots=True)
class Peers:
    strata: pl.Series
    platforms: Ints
    """Each stratum's."""
    traits: Floats
    """By stratum, the share of clicks with each trait."""
    slots: pl.Series
    rhythms: Floats
    """By stratum, the share of clicks in each slot."""


def conditional(counts: pl.DataFrame, column: str, parent: str) -> Conditional:
    """From rows of the two columns and a `weight`. A parent with few devices leans on all."""
    parents, values = counts[parent].unique().sort(), counts[column].unique().sort()
    grid = np.zeros((len(parents), len(values)))
    at = parents.search_sorted(counts[parent]).to_numpy(), values.search_sorted(counts[column]).to_numpy()
    np.add.at(grid, at, counts["weight"].to_numpy())
    grid += _PRIOR_CLICKS * grid.sum(axis=0) / grid.sum()
    return Conditional(parents, values, grid / grid.sum(axis=1, keepdims=True))


def conditional_of_all(backend: Backend, table: Lazy, column: str, parent: str) -> Conditional:
    counts = backend.fetch(table.group_by(parent, column).agg(nw.col("weight").sum()))
    return conditional(counts, column, parent)


def describe_peers(backend: Backend, table: Lazy) -> Peers:
    cells = table.group_by("publisher", "stratum").agg(
        nw.len(), counted(nw.col(CODES)), nw.col("country", "platform").min()
    )
    # By the square root of its size, so that a few large and odd publishers are not what is usual.
    say = 1 / nw.col("len").cast(nw.Float64).sqrt()
    cells = cells.with_columns(nw.col("len", *CODES) * say)
    sums = cells.group_by("stratum").agg(nw.col("len", *CODES).sum(), nw.col("country", "platform").min())
    strata = backend.fetch(sums).sort("stratum")
    trait, clicks, prior = pl.col(CODES), pl.col("len"), _PRIOR_CLICKS**0.5
    shares = strata.select((trait + prior * trait.sum() / clicks.sum()) / (clicks + prior))
    days = conditional_of_all(backend, table, "slot", "country")
    rhythms = days.shares[days.parents.search_sorted(strata["country"]).to_numpy()]
    return Peers(strata["stratum"], strata["platform"].to_numpy(), shares.to_numpy(), days.values, rhythms)
