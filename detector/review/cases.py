"""Cohorts inside one publisher: each is fitted from a seed, and weighed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
import polars as pl
from scipy.special import logit

from detector.review import evidence
from detector.review.evidence import CONVERSIONS, Fact, Judge, strongest, weight_of
from detector.review.mixture import Profile, fit_profile
from detector.review.sample import Sample
from detector.review.seeds import LEAST_CLICKS, WHOLE, Seed
from detector.review.statistics import TINY, Floats, Mask
from detector.review.tables import Backend, Lazy, looked_up
from detector.review.tally import Tally

SURE = 0.8
"""A click is charged when its chance of being in a convicted cohort is this high."""
_OUTSIDE = 0.03
_SAME_COHORT = 0.8
_FIRST_ROUNDS, _LATER_ROUNDS = 4, 16
_WORTH_FITTING = 2.5
_SETTLED = 9
_DEAD = 1.5
_POOR_QUALITY = 0.7
_MOSTLY = 0.5
_AIMED, _AIMED_CAMPAIGNS = 0.8, 2


@dataclass(frozen=True, slots=True)
class Case:
    publisher: int
    seed: Seed
    facts: list[Fact]
    cohort: Tally
    rest: Tally
    aimed: bool
    """Whether it falls on a campaign or two, as the publisher's other clicks do not."""
    profile: Profile
    every: list


def cases_of(publisher: int, sample: Sample, seeds: list[Seed], judge: Judge) -> Iterator[Case]:
    """A cohort that is beyond doubt is taken out, so that it neither hides nor taints the next."""
    everything, whole = sample.tally(np.ones(len(sample.clicks))), sample.clicks
    for seed in seeds:
        cut = sample.rows[seed.column].cast(pl.Int64).is_in(seed.values).to_numpy()
        gone = (whole - sample.clicks) @ cut / (whole @ cut + TINY)
        if gone >= _SAME_COHORT * seed.excess or sample.clicks @ cut < LEAST_CLICKS:
            continue
        timed, membership = seed.column == "outcome", _start(sample, seed, cut, everything)
        for rounds in (_FIRST_ROUNDS, _LATER_ROUNDS):
            if seed.column != WHOLE:
                membership = fit_profile(sample, membership, rounds, with_outcome=timed).membership
            soft, hard = sample.tally(membership), sample.tally(membership >= SURE)
            rest = everything - soft
            outcomes = judge.outcomes(hard, rest, everything if timed else None)
            facts = strongest([*judge.oddities(soft, rest), *(_discounted(fact, seed) for fact in outcomes)])
            promising = weight_of(facts) > _WORTH_FITTING or soft.share("shared_devices") >= _MOSTLY
            if not promising:
                break
        every = list(evidence.ALL)
        if hard.clicks < LEAST_CLICKS:
            continue
        profile = Profile(-np.inf, [], membership)
        if promising:
            profile = _extent(sample, membership, hard, rest, judge)
        yield Case(
            publisher,
            seed,
            facts,
            hard,
            rest,
            _is_aimed(sample, membership),
            replace(profile, membership=np.zeros(0)),
            every,
        )
        if weight_of(facts) >= _SETTLED:
            sample.leave_out(profile.membership >= SURE)
            everything = sample.tally(np.ones(len(whole)))


def _start(sample: Sample, seed: Seed, cut: Mask, everything: Tally) -> Floats:
    start = np.where(cut, min(seed.excess, 1 - _OUTSIDE), _OUTSIDE * min(1, cut.mean() * 2))
    if seed.column == "outcome":
        # The conversions that came in good time show how many people there are.
        timely = (sample.clicks @ (sample.converted & ~cut) + 1) / (1 - len(seed.values) / 10)
        start[~sample.converted] = np.clip(1 - timely / max(everything.due, 1), _OUTSIDE, seed.excess)
    return start


def _discounted(fact: Fact, seed: Seed) -> Fact:
    if fact.family != CONVERSIONS or fact.strength <= 0:
        return fact
    return replace(fact, strength=max(0.0, fact.strength - np.log(seed.tries)))


def _is_aimed(sample: Sample, membership: Floats) -> bool:
    _, campaigns = np.unique(sample.rows["campaign"], return_inverse=True)
    inside, outside = (np.bincount(campaigns, sample.clicks * each) for each in (membership, 1 - membership))
    top = np.argsort(inside)[-_AIMED_CAMPAIGNS:]
    return bool(
        inside[top].sum() >= _AIMED * inside.sum()
        and outside[top].sum() < _MOSTLY * outside.sum()
        and outside.sum() >= LEAST_CLICKS
    )


def _extent(sample: Sample, membership: Floats, cohort: Tally, rest: Tally, judge: Judge) -> Profile:
    """Once conversions have been weighed, they may also say how many of the other clicks are people's."""
    most = np.inf
    if judge.quality.shortfall(rest.won, rest.due) >= _DEAD:
        most = rest.devices * (rest.won + 1) / (rest.due * _POOR_QUALITY)
    return fit_profile(sample, membership, _FIRST_ROUNDS, with_outcome=True, most_people=most)


def pooled_over_rings(cases: list[Case], partners: dict[int, list[int]], judge: Judge) -> list[Case]:
    """A ring's members may each be too small to judge, but their shared devices are one cohort."""
    in_ring = [each for each in cases if each.cohort.share("shared_devices") >= _MOSTLY]
    best = {
        each.publisher: each for each in sorted(in_ring, key=lambda each: each.cohort.share("shared_devices"))
    }

    def pooled(case: Case) -> Case:
        own = sum(fact.strength for fact in case.facts if fact.family == CONVERSIONS)
        if case.cohort.share("shared_devices") < _MOSTLY or own < 0:
            return case
        ring = [case, *(best[partner] for partner in partners[case.publisher] if partner in best)]
        cohort, rest = (
            sum(parts[1:], parts[0])
            for parts in zip(*((each.cohort, each.rest) for each in ring), strict=True)
        )
        fact = replace(judge.shortfall(cohort, rest), code="ring_conversions")
        if 0 <= fact.strength <= own:
            return case
        return replace(
            case, facts=strongest([fact, *(each for each in case.facts if each.family != CONVERSIONS)])
        )

    return [pooled(case) for case in cases]


def members(backend: Backend, table: Lazy, cases: list[Case]) -> Lazy:
    """`row` and `case`, for every click that one of the cases charges."""
    biases, weights = zip(*(case.profile.weights() for case in cases), strict=True)
    heads = pl.DataFrame({"publisher": [case.publisher for case in cases], "odds": biases}).with_row_index(
        "case"
    )
    terms = pl.concat(
        each.with_columns(case=pl.lit(number, pl.UInt32)) for number, each in enumerate(weights)
    )
    table = table.join(backend.send(heads), on="publisher")
    for (column,), own in terms.group_by("column", maintain_order=True):
        lookup = backend.send(own.select("case", pl.col("value").alias(column), term="weight"))
        table = looked_up(
            table.with_columns(nw.col(column).cast(nw.Int64)), lookup, ["case", column], term=0.0
        )
        table = table.with_columns(odds=nw.col("odds") + nw.col("term")).drop("term")
    return table.filter(nw.col("odds") >= logit(SURE)).select("row", "case")
