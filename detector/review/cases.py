"""Cohorts inside one publisher: each is fitted from a seed, and weighed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
import polars as pl
from scipy.special import logit

from detector.review.evidence import CONVERSIONS, Fact, Judge, weight_of
from detector.review.mixture import Profile, fit_profile
from detector.review.sample import Sample
from detector.review.seeds import LEAST_CLICKS, Seed
from detector.review.tables import Backend, Lazy, looked_up
from detector.review.tally import Tally

SURE = 0.7
"""A click is charged when its chance of being in a convicted cohort is this high."""
_OUTSIDE = 0.02
_SAME_COHORT = 0.8
_WORTH_FITTING = 2
_SETTLED = 10
_DEAD = 1.5
_POOR_QUALITY = 0.7
_MOSTLY = 0.5


@dataclass(frozen=True, slots=True)
class Case:
    publisher: int
    seed: Seed
    facts: list[Fact]
    cohort: Tally
    rest: Tally
    profile: Profile


def cases_of(publisher: int, sample: Sample, seeds: list[Seed], judge: Judge) -> Iterator[Case]:
    covered = np.zeros(len(sample.clicks), np.bool_)
    everything = sample.tally(np.ones(len(covered)))
    for seed in seeds:
        cut = sample.rows[seed.column].cast(pl.Int64).is_in(seed.values).to_numpy()
        if (sample.clicks @ (cut & covered)) >= _SAME_COHORT * seed.excess * (sample.clicks @ cut):
            continue
        timed = seed.column == "outcome"
        start = np.where(cut, min(seed.excess, 1 - _OUTSIDE), _OUTSIDE * min(1, cut.mean() * 2))
        if timed:
            people = (
                (sample.clicks @ (sample.converted & ~cut) + 1)
                / (1 - len(seed.values) / 10)
                / max(everything.due, 1)
            )
            start[~sample.converted] = np.clip(1 - people, 0.1, seed.excess)
        profile = fit_profile(sample, start, with_outcome=timed)
        soft, hard = sample.tally(profile.membership), sample.tally(profile.membership >= SURE)
        if hard.clicks < LEAST_CLICKS:
            continue
        rest = everything - soft
        facts = judge.facts(soft, rest, (hard, rest))
        facts = [
            replace(f, strength=max(0, f.strength - np.log(seed.tries)))
            if f.family == CONVERSIONS and f.strength > 0
            else f
            for f in facts
        ]
        if weight_of(facts) >= _WORTH_FITTING or soft.share("shared_devices") >= _MOSTLY:
            profile = _extent(sample, profile, rest, judge)
            covered |= (profile.membership >= SURE) & (weight_of(facts) >= _SETTLED)
        yield Case(publisher, seed, facts, hard, rest, replace(profile, membership=np.zeros(0)))


def _extent(sample: Sample, profile: Profile, rest: Tally, judge: Judge) -> Profile:
    """Once conversions have been weighed, they may also say how many of the other clicks are people's."""
    most = np.inf
    if judge.quality.shortfall(rest.won, rest.due) >= _DEAD:
        most = rest.devices * (rest.won + 1) / (rest.due * _POOR_QUALITY)
    return fit_profile(sample, profile.membership, with_outcome=True, most_people=most)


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
        facts = [fact, *(each for each in case.facts if each.family != CONVERSIONS)]
        return replace(case, facts=sorted(facts, key=lambda each: -each.strength))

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
