"""The facts against a cohort, and what they add up to."""

from dataclasses import dataclass, replace

import numpy as np

from detector.review.conversions import LAG_RANKS
from detector.review.features import Features
from detector.review.quality import Quality
from detector.review.statistics import TINY, best_range, count_surprise, excess_share, share_surprise
from detector.review.tally import Tally
from detector.review.traits import TRAITS, Rarity

CONVERSIONS = "conversions"
_LEAST_EXCESS = 0.3
"""Of a trait's `full_excess`: below it the trait counts for nothing."""
_CHANCE = 2
"""The surprise that one of a cohort's many traits reaches by chance."""
_FACT = 0.5
"""The least strength that counts as a fact."""
_MOST_CLEARING = 8
_MOST_SHORTFALL = 10
_LEAST_REST = 20
_FULL_EXCESS = 0.7
_WIDEST_RANGE = 0.35
_SURGE_QUANTILES = (0.02, 0.98)


@dataclass(frozen=True, slots=True)
class Fact:
    code: str
    family: str
    strength: float
    """In nats. Below 0, it speaks for the cohort."""
    observed: float
    expected: float
    among: float
    """The clicks or conversions that it is about."""
    span: tuple[int, int] | None = None
    """The bins that it is about, if it is about a range."""


def _strength(rarity: Rarity, excess: float, full: float, surprise: float) -> float:
    marked = np.clip((excess / full - _LEAST_EXCESS) / (1 - _LEAST_EXCESS), 0, 1)
    return float(max(0.0, min(rarity * marked, surprise - _CHANCE)))


class Judge:
    def __init__(self, features: Features) -> None:
        self.quality = Quality(features.quality_spread)

    def facts(
        self, cohort: Tally, rest: Tally | None = None, sure: tuple[Tally, Tally] | None = None
    ) -> list[Fact]:
        """The strongest of each family. `rest` is the other traffic of the cohort's publisher.

        Where clicks belong to a cohort by degrees, conversions are weighed on those that `sure`ly do, and the rest.
        """
        counted, others = sure or (cohort, rest)
        found = [*_marks(cohort), *_timing(counted)]
        if rest is not None and rest.devices >= _LEAST_REST:
            found += [*_delays(cohort, rest), *_surge(cohort, rest)]
        found.append(self._conversions(counted, others, found))
        strongest = {fact.family: fact for fact in sorted(found, key=lambda fact: fact.strength)}
        telling = (fact for fact in strongest.values() if abs(fact.strength) >= _FACT)
        return sorted(telling, key=lambda fact: -fact.strength)

    def shortfall(self, cohort: Tally, rest: Tally | None) -> Fact:
        odds = self.quality.shortfall(cohort.won, cohort.due, *((rest.won, rest.due) if rest else ()))
        code = "few_conversions" if cohort.won >= 1 else "no_conversions"
        strength = float(np.clip(odds, -_MOST_CLEARING, _MOST_SHORTFALL))
        return Fact(code, CONVERSIONS, strength, cohort.won, cohort.due, cohort.clicks)

    def _conversions(self, cohort: Tally, rest: Tally | None, found: list[Fact]) -> Fact:
        fact = self.shortfall(cohort, rest)
        doubted = max((each.strength for each in found if each.family == "lag"), default=0.0)
        if fact.strength < 0 and doubted >= Rarity.UNUSUAL:
            # Conversions that come at the wrong time clear nobody, and too many of them tell against it.
            surplus = np.clip(self.quality.surplus(cohort.won, cohort.due) - _CHANCE, 0, Rarity.RARE)
            return replace(fact, code="too_many_conversions", strength=float(surplus))
        return fact


def weight_of(facts: list[Fact]) -> float:
    """One oddity convicts nobody, unless no honest traffic comes near it."""
    against = [fact.strength for fact in facts if fact.strength > 0]
    total = sum(fact.strength for fact in facts)
    return total if len(against) > 1 or max(against, default=0) > _MOST_SHORTFALL else min(total, 0.0)


def _marks(cohort: Tally) -> list[Fact]:
    share, usual = cohort.observed / max(cohort.clicks, TINY), cohort.expected / max(cohort.clicks, TINY)
    excess, surprise = excess_share(share, usual), share_surprise(share, usual, cohort.devices)
    return [
        Fact(
            trait.code,
            trait.family,
            # An extreme trait is itself a test of many clicks, which one device can fail.
            _strength(
                trait.rarity,
                excess[at],
                trait.full_excess,
                np.inf if trait.rarity >= Rarity.EXTREME else surprise[at],
            ),
            cohort.observed[at],
            cohort.expected[at],
            cohort.clicks,
        )
        for at, trait in enumerate(TRAITS)
        if excess[at] > _LEAST_EXCESS * trait.full_excess
    ]


def _timing(cohort: Tally) -> list[Fact]:
    if cohort.won < 1:
        return []
    first, stop = best_range(cohort.lag_ranks, np.full(LAG_RANKS, 1 / LAG_RANKS), cohort.won, _WIDEST_RANGE)
    code = (
        "quick_conversions"
        if first == 0
        else "slow_conversions"
        if stop == LAG_RANKS
        else "alike_conversions"
    )
    facts = []
    for name, rarity, count, usual in (
        (code, Rarity.RARE, cohort.lag_ranks[first:stop].sum(), (stop - first) / LAG_RANKS),
        ("instant_conversions", Rarity.EXTREME, cohort.instant, 1 / LAG_RANKS),
    ):
        share = count / cohort.won
        surprise = share_surprise(share, usual, cohort.won) - _CHANCE
        strength = _strength(rarity, excess_share(share, usual), _FULL_EXCESS, surprise)
        facts.append(Fact(name, "lag", strength, count, usual * cohort.won, cohort.won, (first, stop)))
    return facts


def _delays(cohort: Tally, rest: Tally) -> list[Fact]:
    """How long people wait depends on the page and the ad, so one publisher's visitors wait alike."""
    timed = cohort.delays.sum()
    if min(timed / max(cohort.clicks, 1), rest.delays.sum() / rest.clicks) < 0.5:
        return []
    usual = (rest.delays + 1 / len(rest.delays)) / (rest.delays.sum() + 1)
    trials = 1 / (1 / timed + 1 / rest.delays.sum())
    first, stop = best_range(cohort.delays, usual, trials, 1 - _FULL_EXCESS / 2)
    count, expected = cohort.delays[first:stop].sum(), usual[first:stop].sum()
    surprise = share_surprise(count / timed, expected, trials) - _CHANCE
    strength = _strength(Rarity.RARE, excess_share(count / timed, expected), 1.0, surprise)
    return [Fact("unlike_delays", "delay", strength, count, expected * timed, timed, (first, stop))]


def _surge(cohort: Tally, rest: Tally) -> list[Fact]:
    """The publisher's traffic while the cohort was there, against its own at other times."""
    first, last = np.searchsorted(np.cumsum(cohort.slots), np.multiply(_SURGE_QUANTILES, cohort.slots.sum()))
    during = np.zeros(len(cohort.slots), np.bool_)
    during[first : last + 1] = True
    clicks, usual = cohort.slots + rest.slots, cohort.usual_slots + rest.usual_slots
    if usual[~during].sum() < _LEAST_EXCESS * usual.sum():
        return []
    observed, expected = (
        clicks[during].sum(),
        usual[during].sum() * clicks[~during].sum() / usual[~during].sum(),
    )
    strength = _strength(Rarity.COMMON, 1 - expected / observed, 0.4, count_surprise(observed, expected))
    return [Fact("surge", "time", strength, observed, expected, observed, (int(first), int(last) + 1))]
