"""The facts for and against a cohort, drawn from its tally."""

from dataclasses import replace

import numpy as np

from detector.review.contrasts import contrasts
from detector.review.conviction import CHANCE, CONVERSIONS, MOST_SHORTFALL, Fact, strength_of, strongest
from detector.review.features import Features
from detector.review.lags import SOME_CONVERSIONS, lag_facts
from detector.review.quality import Bands, Quality, apart, converts
from detector.review.statistics import TINY, excess_share, share_surprise
from detector.review.tally import Tally
from detector.review.traits import ENOUGH_DEVICES, TRAITS, Rarity

_DOUBT = 1.5
"""Conversions with an oddity of this strength no longer speak for their cohort."""
_MOSTLY = 0.5


class Judge:
    def __init__(self, features: Features) -> None:
        self._features, self.peers = features, features.peers
        self.quality = Quality(features.quality_spread)
        # A trait that is rare in most networks proves little in one where it is not.
        self._rarities = [
            trait.rarity
            if trait.rarity is Rarity.INHUMAN or trait.commonest > _MOSTLY
            else min(trait.rarity, Rarity.UNUSUAL - np.log(share + TINY))
            for trait, share in zip(TRAITS, features.peers.overall, strict=True)
        ]

    def facts(self, cohort: Tally, rest: Tally | None = None) -> list[Fact]:
        """`rest` is the other traffic of the cohort's publisher."""
        bands = apart(cohort.won, cohort.due, rest.won - rest.instant, rest.due) if rest else None
        rate = self.shortfall(cohort, bands)
        return strongest([*self.oddities(cohort, rest), *self.outcomes(cohort, rest, rate)])

    def oddities(self, cohort: Tally, rest: Tally | None) -> list[Fact]:
        return [*self._marks(cohort, rest), *(contrasts(cohort, rest, self._features) if rest else ())]

    def shortfall(self, cohort: Tally, bands: Bands | None = None) -> Fact:
        """Without `bands`, nothing is known of how well the same publishers' other clicks convert."""
        odds = self.quality.shortfall(apart(cohort.won, cohort.due) if bands is None else bands)
        code = "few_conversions" if cohort.won >= 1 else "no_conversions"
        return Fact(code, CONVERSIONS, min(odds, MOST_SHORTFALL), cohort.won, cohort.due, cohort.clicks)

    def outcomes(self, cohort: Tally, rest: Tally | None, rate: Fact) -> list[Fact]:
        """What conversions say, of which `rate` is the `shortfall`."""
        odd, rates = lag_facts(cohort), [rate]
        due = rate.expected * (max(1, rest.won / (rest.due + SOME_CONVERSIONS)) if rest else 1)
        surplus = float(np.clip(self.quality.surplus(rate.observed, due) - CHANCE, 0, Rarity.EXTREME))
        if rate.strength < 0 and max([surplus, *(each.strength for each in odd)]) >= _DOUBT:
            # Conversions that come at the wrong time clear nobody, and too many of them tell against it.
            odd.append(replace(rates.pop(), code="too_many_conversions", strength=surplus))
        # A tester, or one keen buyer, converts in a way of their own.
        enough = min(1, cohort.devices / ENOUGH_DEVICES)
        return [*(replace(each, strength=each.strength * enough) for each in odd), *rates]

    def _marks(self, cohort: Tally, rest: Tally | None) -> list[Fact]:
        clicks, expected = max(cohort.clicks, TINY), cohort.strata @ self.peers.traits
        usual = expected / clicks
        if rest and rest.devices >= ENOUGH_DEVICES and converts(rest.won, rest.due):
            # What the publisher's people have too is no mark of the cohort.
            usual = np.maximum(usual, rest.observed / rest.clicks)
        excess = excess_share(cohort.observed / clicks, usual)
        surprise = share_surprise(cohort.observed / clicks, expected / clicks, cohort.devices)
        facts = []
        for at, trait in enumerate(TRAITS):
            if excess[at] > trait.ramp[0] and usual[at] < trait.commonest:
                strength = strength_of(
                    self._rarities[at], excess[at], trait.ramp, np.inf if trait.proven else surprise[at]
                )
                strength *= min(1, cohort.devices / trait.enough) if trait.enough else 1
                facts.append(
                    Fact(trait.code, trait.family, strength, cohort.observed[at], expected[at], clicks)
                )
        return facts
