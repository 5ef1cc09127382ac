"""From a rough cut to a cohort: a publisher's clicks as a mixture of its people and one other source.

Each is given a spread over every dimension, by expectation-maximisation from the cut. A click belongs to the
cohort by the odds that the two spreads give it.
"""

import math
from dataclasses import dataclass

import numpy as np

from detector.compiled import kernel
from detector.review.records import OTHER
from detector.review.sample import Sample
from detector.review.statistics import TINY, Floats, Ints, Mask

_SETTLED = 0.005
"""A fit stops once a round moves no more than this share of the cohort."""
_SHAPES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 300.0)
"""Of the gamma prior on a dimension's lifts: from "anything goes" to "all as usual"."""
Bounds = tuple[float, float]
"""On how much more common a value is than usual."""
_FREE = (0.0, math.inf)
_LIKE_PEERS = (0.0, 2.5)
"""Among people, in a dimension where honest publishers are like their peers."""
_STEADY = (0.8, 1.25)
"""Of a publisher's people over time, where its traffic rose for days: the rise is not theirs."""


@dataclass(frozen=True, slots=True)
class Profile:
    """The log odds that a click is in the cohort: `bias`, plus a weight for its value in each column."""

    bias: float
    terms: list[tuple[str, Ints, Floats]]
    """A column, some of its values, and their weights. A value that is not listed weighs nothing."""


@kernel
def _lifts(observed: Floats, parents: Floats, usual: Floats, bounds: Bounds) -> tuple[Floats, Floats]:
    """The logs of how much more common each value is than usual, and of what that sums to under each parent.

    Counts are shrunk to the usual as far as they bear, so a dimension that shows nothing weighs nothing.
    """
    expected, sums = np.zeros(len(observed)), np.zeros(len(parents))
    for parent in range(len(parents)):
        for value in range(len(observed)):
            expected[value] += parents[parent] * usual[parent, value]
    best, best_fit = 0.0, -math.inf
    for shape in _SHAPES:
        fit = len(observed) * (shape * math.log(shape) - math.lgamma(shape))
        for value in range(len(observed)):
            count = observed[value] + shape
            fit += math.lgamma(count) - count * math.log(expected[value] + shape)
        if fit > best_fit:
            best, best_fit = shape, fit
    lifts = np.clip((observed + best) / (expected + best), *bounds)
    for parent in range(len(parents)):
        for value in range(len(observed)):
            sums[parent] += usual[parent, value] * lifts[value]
    return np.log(lifts), np.log(sums)


@kernel
def _weigh(
    codes: Ints,
    parent_codes: Ints,
    usual: Floats,
    inside: Floats,
    outside: Floats,
    bounds: Bounds,
    odds: Floats,
) -> tuple[Floats, Floats]:
    """One dimension's weights for its values and for their parents, which are also added to `odds`."""
    values, parents = np.zeros((2, usual.shape[1])), np.zeros((2, usual.shape[0]))
    for row in range(len(codes)):
        values[0, codes[row]] += inside[row]
        values[1, codes[row]] += outside[row]
        parents[0, parent_codes[row]] += inside[row]
        parents[1, parent_codes[row]] += outside[row]
    cohort, cohort_sums = _lifts(values[0], parents[0], usual, _FREE)
    people, people_sums = _lifts(values[1], parents[1], usual, bounds)
    own, theirs = cohort - people, people_sums - cohort_sums
    for row in range(len(codes)):
        odds[row] += own[codes[row]] + theirs[parent_codes[row]]
    return own, theirs


def fit_profile(
    sample: Sample,
    start: Floats,
    rounds: int,
    *,
    with_outcome: bool,
    rise: Mask | None,
    most_people: float = math.inf,
) -> tuple[Profile, Floats]:
    """The profile, and each row's chance of belonging. `most_people` bounds the devices outside.

    `rise` has the rows of a span of days in which traffic rose, if the cohort is to be that rise.
    """
    dimensions = [each for each in sample.dimensions if with_outcome or each.column != "outcome"]
    membership = start
    for _ in range(rounds):
        inside = sample.devices * membership * (1 if rise is None else rise)
        outside = sample.devices - inside
        outside *= min(1.0, most_people / (outside.sum() + TINY))
        bias = math.log((inside.sum() + TINY) / (outside.sum() + TINY))
        odds, terms = np.full(len(start), bias), []
        for each in dimensions:
            bounds = (
                _STEADY
                if rise is not None and each.column == "slot"
                else _LIKE_PEERS
                if each.like_peers
                else _FREE
            )
            own, theirs = _weigh(
                each.codes, each.parent_codes, each.usual.shares, inside, outside, bounds, odds
            )
            terms += [(each.column, each.usual.values, own), (each.parent, each.usual.parents, theirs)]
        before, membership = membership, 0.5 + 0.5 * np.tanh(odds / 2)
        if sample.devices @ np.abs(membership - before) < _SETTLED * inside.sum():
            break
    # The rare values, which are not listed, weigh what they did together.
    rare = [weights[0] if values[0] == OTHER else 0.0 for _, values, weights in terms]
    terms = [
        (column, values, weights - shift)
        for (column, values, weights), shift in zip(terms, rare, strict=True)
    ]
    return Profile(bias + sum(rare), terms), membership
