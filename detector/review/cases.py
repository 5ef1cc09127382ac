"""Cohorts inside one publisher: each is fitted from a seed, and weighed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
import polars as pl

from detector.review.contrasts import one_period, one_placement
from detector.review.conviction import CONVERSIONS, MIXED, Fact, strongest, weight_of
from detector.review.evidence import Judge
from detector.review.extent import SURE, extent
from detector.review.features import LAG_CLASSES
from detector.review.mixture import Profile, fit_profile
from detector.review.quality import Bands, apart
from detector.review.sample import Sample
from detector.review.seeds import CUT_BY_CONVERSIONS, LEAST_CLICKS, WHOLE, Seed
from detector.review.statistics import TINY, Floats, Mask
from detector.review.tables import Backend, Lazy
from detector.review.tally import Tally

_ROUNDING = 1e-6
"""Of log odds. A click may lie exactly on the limit, where the order of addition must not decide."""
_OUTSIDE = 0.03
_SAME_COHORT = 0.8
_ANCHORED = 0.3
_CERTAIN = 20.0
_FIRST_ROUNDS, _LATER_ROUNDS = 4, 16
_WORTH_FITTING = 2.5
_SETTLED = 9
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
    bands: Bands
    focus: tuple[float, float]
    """The share of its clicks on its two main campaigns, and that of the publisher's other clicks."""
    profile: Profile


def cases_of(publisher: int, sample: Sample, seeds: list[Seed], judge: Judge) -> Iterator[Case]:
    """Guesses at the same hidden clicks must not add up, so only the strongest is kept."""
    whole, guessed = sample.clicks, list[Floats]()
    fitted = sorted(_fitted(publisher, sample, seeds, judge), key=lambda each: -weight_of(each[0].facts))
    for case, membership in fitted:
        clicks = whole * membership
        if not any(clicks @ other >= _MOSTLY * min(clicks.sum(), whole @ other) for other in guessed):
            guessed += [membership] * any(fact.code == MIXED for fact in case.facts)
            yield case


def _fitted(publisher: int, sample: Sample, seeds: list[Seed], judge: Judge) -> Iterator[tuple[Case, Floats]]:
    """A cohort that is beyond doubt is taken out, so that it neither hides nor taints the next."""
    everything, whole = sample.tally(np.ones(len(sample.clicks))), sample.clicks
    for seed in seeds:
        cut = np.isin(sample.rows[seed.column].to_numpy(), seed.values)
        gone = (whole - sample.clicks) @ cut / (whole @ cut + TINY)
        if gone >= _SAME_COHORT * seed.excess or sample.clicks @ cut < LEAST_CLICKS:
            continue
        timed, membership = seed.column == "outcome", _start(sample, seed, cut, everything)
        strayed, rise = False, cut if seed.lasting else None
        for rounds in (_FIRST_ROUNDS, _LATER_ROUNDS):
            if seed.column != WHOLE and not strayed:
                membership = fit_profile(sample, membership, rounds, with_outcome=timed, rise=rise)[1]
                # A few busy bots must not take a crowd of their neighbours with them.
                devices = sample.devices * membership
                if strayed := bool(seed.proven and devices @ cut < _ANCHORED * devices.sum()):
                    membership = cut.astype(np.float64)
            soft, sure = sample.tally(membership), sample.tally(membership >= SURE)
            rest = everything - soft
            # Where conversions cut the cohort, their rate is weighed on the whole publisher.
            bands = sample.bands(np.ones(len(whole)) if timed else membership)
            likely = sure if 2 * sure.clicks >= soft.clicks else soft
            rate = judge.shortfall(everything if timed else likely, bands)
            found = [*judge.oddities(soft, rest), *judge.outcomes(likely, None if timed else rest, rate)]
            if timed:
                found.append(one_period(sure, rest))
            if seed.placed and sample.clicks @ (cut & (membership >= SURE)) >= _SAME_COHORT * sure.clicks:
                found.append(one_placement(likely, rest))
            facts = strongest([_discounted(fact, seed) for fact in found])
            promising = weight_of(facts) > _WORTH_FITTING or sure.share("shared_devices") >= _MOSTLY
            if not promising:
                break
        if likely.clicks < LEAST_CLICKS:
            continue
        profile = Profile(-np.inf, [])
        if strayed:
            profile = Profile(-_CERTAIN, [(seed.column, np.array(seed.values), np.array([2 * _CERTAIN]))])
        elif promising:
            profile, membership = fit_profile(
                sample,
                membership,
                _FIRST_ROUNDS,
                with_outcome=timed,
                rise=rise,
                most_people=_most_people(rest, judge),
            )
            least_odds, caveats = extent(sample.clicks, membership, facts, rest)
            profile, facts = replace(profile, bias=profile.bias - least_odds), [*facts, *caveats]
        yield (
            Case(publisher, seed, facts, likely, rest, bands, _focus(sample, membership), profile),
            membership * (sample.clicks > 0),
        )
        if weight_of(facts) >= _SETTLED:
            sample.leave_out(membership >= SURE)
            everything = sample.tally(np.ones(len(whole)))


def _start(sample: Sample, seed: Seed, cut: Mask, everything: Tally) -> Floats:
    start = np.where(cut, min(seed.excess, 1 - _OUTSIDE), _OUTSIDE * min(1, cut.mean() * 2))
    if seed.column == "outcome":
        # The conversions that came in good time show how many people there are.
        timely = (sample.clicks @ (sample.converted & ~cut) + 1) / max(
            1 - len(seed.values) / LAG_CLASSES, TINY
        )
        start[~sample.converted] = np.clip(1 - timely / max(everything.due, 1), _OUTSIDE, seed.excess)
    return start


def _discounted(fact: Fact, seed: Seed) -> Fact:
    """A cut chosen for its lack of conversions is bound to lack some, and to be odd where it was cut."""
    if seed.tries is None or fact.strength <= 0:
        return fact
    if fact.family == CONVERSIONS:
        return replace(fact, strength=max(0.0, fact.strength - np.log(seed.tries)))
    return replace(fact, strength=0.0) if fact.family == CUT_BY_CONVERSIONS.get(seed.column) else fact


def _focus(sample: Sample, membership: Floats) -> tuple[float, float]:
    inside, outside = (
        np.bincount(sample.campaigns, sample.clicks * each) for each in (membership, 1 - membership)
    )
    top = np.argsort(inside)[-2:]
    # With few other clicks, the cohort's campaigns may be all that the publisher shows.
    return inside[top].sum() / (inside.sum() + TINY), (outside[top].sum() + LEAST_CLICKS) / (
        outside.sum() + LEAST_CLICKS
    )


def _most_people(rest: Tally, judge: Judge) -> float:
    """Where the other clicks do not convert either, their few conversions say how many people they hold."""
    if judge.quality.shortfall(apart(rest.won, rest.due)) < _DEAD:
        return np.inf
    return rest.devices * (rest.won + 1) / (rest.due * _POOR_QUALITY)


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
        cohort = sum((each.cohort for each in ring[1:]), case.cohort)
        bands = np.sum([each.bands for each in ring], axis=0)
        fact = replace(judge.shortfall(cohort, bands), code="ring_conversions")
        if 0 <= fact.strength <= own:
            return case
        return replace(case, facts=[fact, *(each for each in case.facts if each.family != CONVERSIONS)])

    return [pooled(case) for case in cases]


def members(backend: Backend, table: Lazy, cases: list[Case]) -> Lazy:
    """`row` and `case`, for every click that one of the cases charges: those whose odds are above 0."""
    terms = defaultdict(list)
    for number, case in enumerate(cases):
        for column, values, weights in case.profile.terms:
            terms[column].append((np.full(len(values), number), values, weights))
    heads = pl.DataFrame(
        [(at, case.publisher, case.profile.bias) for at, case in enumerate(cases)],
        ["case", "publisher", "odds"],
        orient="row",
    )
    table = table.select("row", "publisher", nw.col(*terms).cast(nw.Int64)).join(
        backend.send(heads), on="publisher"
    )
    for column, parts in terms.items():
        lookup = pl.DataFrame(
            dict(
                zip(
                    ("case", column, f"{column}_weight"),
                    map(np.concatenate, zip(*parts, strict=True)),
                    strict=True,
                )
            )
        )
        table = table.join(
            backend.send(lookup.group_by("case", column).sum()), on=["case", column], how="left"
        )
    odds = nw.sum_horizontal("odds", *(f"{column}_weight" for column in terms))
    return table.filter(odds > _ROUNDING).select("row", "case")
