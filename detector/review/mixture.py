"""From a rough cut to a cohort: a publisher's clicks as a mixture of its people and one other source.

Each is given a spread over every dimension, by expectation-maximisation from the cut. A click belongs to the
cohort by the odds that the two spreads give it.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, gammaln

from detector.review.sample import OTHER, Dimension, Sample
from detector.review.statistics import TINY, Floats

_SETTLED = 0.005
"""A fit stops once a round moves no more than this share of the cohort."""
_SHAPES = np.array([0.1, 0.3, 1, 3, 10, 30, 300])[:, None]
_MOST_HONEST_LIFT = 2.5
"""In a dimension where honest publishers are like their peers, no value is more common than this among people."""


@dataclass(frozen=True, slots=True)
class Profile:
    """The log odds that a click is in the cohort: `bias`, plus a weight for its value in each dimension."""

    bias: float
    terms: list[tuple[str, pl.Series, Floats]]
    """A column, some of its values, and their weights."""
    membership: Floats
    """For each row of the sample."""

    def weights(self) -> tuple[float, pl.DataFrame]:
        """The bias, and `column`, `value` and `weight`, such that a value that is not listed weighs nothing."""
        bias, parts = self.bias, []
        for column, values, weights in self.terms:
            rare = float(weights[0]) if values[0] == OTHER else 0.0
            bias += rare
            parts.append(
                pl.DataFrame({"column": column, "value": values.cast(pl.Int64), "weight": weights - rare})
            )
        return bias, pl.concat(parts).group_by("column", "value", maintain_order=True).sum()


def _lifts(dimension: Dimension, devices: Floats, most: float) -> tuple[Floats, Floats]:
    """How much more common each value is than usual, and what that sums to under each parent.

    Counts are shrunk to the usual as far as they bear, so a dimension that shows nothing weighs nothing.
    """
    shares = dimension.usual.shares
    observed = np.bincount(dimension.codes, devices, shares.shape[1])
    expected = np.bincount(dimension.parent_codes, devices, len(shares)) @ shares
    fit = gammaln(observed + _SHAPES) - gammaln(_SHAPES) + _SHAPES * np.log(_SHAPES)
    fit -= (observed + _SHAPES) * np.log(expected + _SHAPES)
    shape = _SHAPES[np.argmax(fit.sum(axis=1)), 0]
    lifts = np.minimum((observed + shape) / (expected + shape), most)
    return np.log(lifts), np.log(shares @ lifts)


def fit_profile(
    sample: Sample, start: Floats, rounds: int, *, with_outcome: bool, most_people: float = np.inf
) -> Profile:
    """`start` is each row's chance of belonging. `most_people` bounds the devices outside the cohort."""
    dimensions = [each for each in sample.dimensions if with_outcome or each.column != "outcome"]
    membership = start
    for _ in range(rounds):
        inside = sample.devices * membership
        outside = sample.devices - inside
        outside *= min(1.0, most_people / (outside.sum() + TINY))
        bias = float(np.log((inside.sum() + TINY) / (outside.sum() + TINY)))
        odds, terms = np.full(len(start), bias), []
        for each in dimensions:
            theirs = _lifts(each, inside, np.inf)
            peoples = _lifts(each, outside, _MOST_HONEST_LIFT if each.like_peers else np.inf)
            own, parents = theirs[0] - peoples[0], peoples[1] - theirs[1]
            odds += own[each.codes] + parents[each.parent_codes]
            terms += [(each.column, each.usual.values, own), (each.parent, each.usual.parents, parents)]
        before, membership = membership, expit(odds)
        if sample.devices @ np.abs(membership - before) < _SETTLED * inside.sum():
            break
    return Profile(bias, terms, membership)
