"""Conversions that come too soon, too late or too alike for their campaigns."""

from dataclasses import dataclass, replace

import numpy as np

from detector.review.conversions import LAG_RANKS
from detector.review.conviction import Fact, strength_of
from detector.review.statistics import Floats, best_range, excess_share, share_surprise
from detector.review.tally import Tally
from detector.review.traits import Rarity

NARROW, WIDE = 0.35, 0.7
"""The share of a campaign's conversions that a range may hold. A wide one shows that a tail is missing."""
SOME_CONVERSIONS = 10
"""Clicks that come together meet the same delays in the feed, so a few conversions agree by chance."""
_ENOUGH_ALIKE = 30
_RAMP, _NEARLY_ALL = (0.15, 0.6), (0.55, 0.9)
"""A feed's delays thin a tail out for honest clicks too, so a wide range must hold nearly all."""


@dataclass(frozen=True, slots=True)
class LagRange:
    first: int
    stop: int
    share: float
    usual: float
    surprise: float

    @property
    def speed(self) -> str:
        return "quick" if self.first == 0 else "slow" if self.stop == LAG_RANKS else "alike"


def crowded_range(ranks: Floats, widest: float = NARROW) -> LagRange:
    """`ranks` counts conversions in bins that each hold as many of their campaigns'."""
    won, bins = ranks.sum(), len(ranks)
    first, stop = best_range(ranks, np.full(bins, 1 / bins), won, widest)
    share, usual = ranks[first:stop].sum() / max(won, 1), (stop - first) / bins
    return LagRange(first, stop, share, usual, float(share_surprise(share, usual, won)))


def lag_facts(cohort: Tally) -> list[Fact]:
    if cohort.won < 1:
        return []
    won, facts = cohort.won, []
    narrow, wide = (crowded_range(cohort.lag_ranks, widest) for widest in (NARROW, WIDE))
    for name, rarity, ramp, best in (
        (narrow.speed, Rarity.RARE, _RAMP, narrow),
        (wide.speed, Rarity.RARE, _NEARLY_ALL, wide),
        ("instant", Rarity.EXTREME, _RAMP, replace(narrow, share=cohort.instant / won, usual=1 / LAG_RANKS)),
    ):
        # The best of many ranges is more surprising by chance than one trait is.
        surprise = share_surprise(best.share, best.usual, won) - np.log(LAG_RANKS**2 / 2)
        strength = strength_of(rarity, excess_share(best.share, best.usual), ramp, surprise)
        strength *= min(1, won / (_ENOUGH_ALIKE if name == "alike" else SOME_CONVERSIONS))
        figures = best.share * won, best.usual * won, won
        facts.append(Fact(f"{name}_conversions", "lag", strength, *figures, (best.first, best.stop)))
    return facts
