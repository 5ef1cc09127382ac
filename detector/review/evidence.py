"""The facts for and against a cohort, drawn from its tally."""

from dataclasses import replace

import numpy as np

from detector.review.conversions import LAG_RANKS
from detector.review.conviction import CONVERSIONS, MOST_SHORTFALL, Fact, strongest
from detector.review.features import Features
from detector.review.quality import Quality, converts
from detector.review.statistics import (
    TINY,
    Floats,
    best_range,
    count_surprise,
    excess_share,
    share_surprise,
)
from detector.review.tally import Tally
from detector.review.traits import CROWD, ENOUGH_DEVICES, TRAITS, Rarity

_DOUBT = 1.5
"""Conversions with an oddity of this strength no longer speak for their cohort."""
_CHANCE = 2
"""The surprise that one of a cohort's many traits reaches by chance."""
_MOST_CLEARING = 8
_LEAST_REST = 20
_MOSTLY = 0.5
_ENOUGH_CONVERSIONS = {"alike_conversions": 30}
_SOME_CONVERSIONS = 10
"""Clicks that come together meet the same delays in the feed, so a few conversions agree by chance."""
_WIDEST_RANGE = 0.35
_SURGE_QUANTILES = (0.02, 0.98)
_QUIET_SHARE = 0.15


def _strength(
    rarity: float, excess: float | Floats, ramp: tuple[float, float], surprise: float | Floats
) -> float:
    """As far as the cohort is marked, and no further than chance allows."""
    return max(0.0, min(rarity * float(np.interp(excess, ramp, (0, 1))), float(surprise) - _CHANCE))


class Judge:
    def __init__(self, features: Features) -> None:
        self.quality, self.peers = Quality(features.quality_spread), features.peers
        # A trait that is rare in most networks proves little in one where it is not.
        self._rarities = [
            trait.rarity
            if trait.rarity is Rarity.INHUMAN or trait.commonest > _MOSTLY
            else min(trait.rarity, Rarity.UNUSUAL - np.log(share + TINY))
            for trait, share in zip(TRAITS, features.peers.overall, strict=True)
        ]

    def oddities(self, cohort: Tally, rest: Tally | None) -> list[Fact]:
        """`rest` is the other traffic of the cohort's publisher."""
        found = self._marks(cohort, rest)
        if rest is not None:
            found += self._surge(cohort, rest)
            if rest.devices >= _LEAST_REST:
                found += [*_delays(cohort, rest), self._platform(cohort, rest)]
        return found

    def shortfall(self, cohort: Tally, rest: Tally | None) -> Fact:
        odds = self.quality.shortfall(
            cohort.won, cohort.due, *((rest.won - rest.instant, rest.due) if rest else ())
        )
        code = "few_conversions" if cohort.won >= 1 else "no_conversions"
        strength = float(np.clip(odds, -_MOST_CLEARING, MOST_SHORTFALL))
        return Fact(code, CONVERSIONS, strength, cohort.won, cohort.due, cohort.clicks)

    def outcomes(self, cohort: Tally, rest: Tally | None, rated: Tally | None = None) -> list[Fact]:
        """What conversions say. If they cut the cohort, its rate is weighed on `rated` instead."""
        odd, fact = _timing(cohort), self.shortfall(rated or cohort, None if rated else rest)
        surplus = float(
            np.clip(self.quality.surplus(fact.observed, fact.expected) - _CHANCE, 0, Rarity.EXTREME)
        )
        rates = [fact]
        if fact.strength < 0 and max([surplus, *(each.strength for each in odd)]) >= _DOUBT:
            # Conversions that come at the wrong time clear nobody, and too many of them tell against it.
            odd.append(replace(rates.pop(), code="too_many_conversions", strength=surplus))
        # A tester, or one keen buyer, converts in a way of their own.
        enough = min(1, cohort.devices / ENOUGH_DEVICES)
        return [*(replace(each, strength=each.strength * enough) for each in odd), *rates]

    def facts(self, cohort: Tally, rest: Tally | None = None) -> list[Fact]:
        return strongest([*self.oddities(cohort, rest), *self.outcomes(cohort, rest)])

    def _marks(self, cohort: Tally, rest: Tally | None) -> list[Fact]:
        clicks, expected = max(cohort.clicks, TINY), cohort.strata @ self.peers.traits
        usual = expected / clicks
        if rest is not None and converts(rest.won, rest.due):
            # What the publisher's people have too is no mark of the cohort.
            usual = np.maximum(usual, rest.observed / rest.clicks)
        excess = excess_share(cohort.observed / clicks, usual)
        surprise = share_surprise(cohort.observed / clicks, expected / clicks, cohort.devices)
        facts = []
        for at, trait in enumerate(TRAITS):
            if excess[at] > trait.ramp[0] and usual[at] < trait.commonest:
                strength = _strength(
                    self._rarities[at], excess[at], trait.ramp, np.inf if trait.proven else surprise[at]
                )
                strength *= 1 if trait.proven else min(1, cohort.devices / trait.enough)
                facts.append(
                    Fact(trait.code, trait.family, strength, cohort.observed[at], expected[at], clicks)
                )
        return facts

    def _platform(self, cohort: Tally, rest: Tally) -> Fact:
        shares, usual = (
            np.bincount(self.peers.platforms, each.strata) / max(each.clicks, TINY) for each in (cohort, rest)
        )
        top, clicks = int(np.argmax(shares)), cohort.clicks
        surprise = share_surprise(
            shares[top], usual[top], 1 / (1 / max(cohort.devices, TINY) + 1 / rest.devices)
        )
        marked = excess_share(shares[top], usual[top]) * (usual[top] < 2 * _WIDEST_RANGE)
        strength = _strength(Rarity.COMMON, marked, (0.5, 0.9), surprise)
        return Fact("one_platform", "platform", strength, shares[top] * clicks, usual[top] * clicks, clicks)

    def _surge(self, cohort: Tally, rest: Tally) -> list[Fact]:
        """The publisher's traffic while the cohort was there, against its own at other times."""
        first, last = np.searchsorted(
            np.cumsum(cohort.slots), np.multiply(_SURGE_QUANTILES, cohort.slots.sum())
        )
        during = np.zeros(len(cohort.slots), np.bool_)
        during[first : last + 1] = True
        clicks, usual = cohort.slots + rest.slots, (cohort.strata + rest.strata) @ self.peers.rhythms
        if usual[~during].sum() < _QUIET_SHARE * usual.sum():
            return []
        observed = clicks[during].sum()
        expected = usual[during].sum() * clicks[~during].sum() / usual[~during].sum()
        strength = _strength(
            Rarity.UNUSUAL, 1 - expected / observed, (0.1, 0.35), count_surprise(observed, expected)
        )
        return [Fact("surge", CROWD, strength, observed, expected, observed, (int(first), int(last) + 1))]


def one_period(cohort: Tally, rest: Tally) -> Fact:
    """For a cohort that is too small to raise its publisher's traffic."""
    usual = (rest.slots + TINY) / (rest.slots + TINY).sum()
    first, stop = best_range(cohort.slots, usual, cohort.devices, 2 * _WIDEST_RANGE)
    share, expected = cohort.slots[first:stop].sum() / max(cohort.clicks, 1), usual[first:stop].sum()
    surprise = share_surprise(share, expected, min(cohort.devices, rest.devices)) - np.log(len(usual))
    strength = _strength(Rarity.UNUSUAL, excess_share(share, expected), (0.6, 0.9), surprise)
    clicks = cohort.clicks
    return Fact("one_period", CROWD, strength, share * clicks, expected * clicks, clicks, (first, stop))


def one_placement(cohort: Tally, rest: Tally) -> Fact:
    """A placement is drawn by the publisher and not by us, so that it alone fails to convert is a fact."""
    strength = Rarity.UNUSUAL.value * bool(converts(rest.won, rest.due))
    return Fact("one_placement", "placement", strength, rest.won, rest.due, cohort.clicks)


def _timing(cohort: Tally) -> list[Fact]:
    if cohort.won < 1:
        return []
    first, stop = best_range(cohort.lag_ranks, np.full(LAG_RANKS, 1 / LAG_RANKS), cohort.won, _WIDEST_RANGE)
    speed = "quick" if first == 0 else "slow" if stop == LAG_RANKS else "alike"
    facts = []
    for name, rarity, count, usual in (
        (f"{speed}_conversions", Rarity.RARE, cohort.lag_ranks[first:stop].sum(), (stop - first) / LAG_RANKS),
        ("instant_conversions", Rarity.EXTREME, cohort.instant, 1 / LAG_RANKS),
    ):
        share = count / cohort.won
        # The best of many ranges is more surprising by chance than one trait is.
        surprise = share_surprise(share, usual, cohort.won) - np.log(LAG_RANKS)
        strength = _strength(rarity, excess_share(share, usual), (0.15, 0.6), surprise)
        strength *= min(1, cohort.won / _ENOUGH_CONVERSIONS.get(name, _SOME_CONVERSIONS))
        facts.append(Fact(name, "lag", strength, count, usual * cohort.won, cohort.won, (first, stop)))
    return facts


def _delays(cohort: Tally, rest: Tally) -> list[Fact]:
    """How long people wait depends on the page and the ad, so one publisher's visitors wait alike."""
    timed = cohort.delays.sum()
    if min(timed / max(cohort.clicks, 1), rest.delays.sum() / rest.clicks) < 0.5:
        return []
    usual = (rest.delays + 1 / len(rest.delays)) / (rest.delays.sum() + 1)
    trials = 1 / (1 / timed + 1 / rest.delays.sum())
    first, stop = best_range(cohort.delays, usual, trials, 2 * _WIDEST_RANGE)
    count, expected = cohort.delays[first:stop].sum(), usual[first:stop].sum()
    surprise = share_surprise(count / timed, expected, trials) - np.log(len(usual))
    strength = _strength(Rarity.RARE, excess_share(count / timed, expected), (0.3, 0.95), surprise)
    return [Fact("unlike_delays", "delay", strength, count, expected * timed, timed, (first, stop))]
