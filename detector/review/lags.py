"""Conversions that come too soon, too late or too alike for their campaigns."""

from dataclasses import dataclass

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
_RAMP = (0.15, 0.6)


@dataclass(frozen=True, slots=True)
class LagRange:
    first: int
    stop: int
    share: float
    usual: float
    surprise: float


def crowded_range(ranks: Floats, widest: float = NARROW) -> LagRange:
    """`ranks` counts conversions in bins that each hold as many of their campaigns'."""
    won, bins = ranks.sum(), len(ranks)
    first, stop = best_range(ranks, np.full(bins, 1 / bins), won, widest)
    share, usual = ranks[first:stop].sum() / max(won, 1), (stop - first) / bins
    return LagRange(first, stop, share, usual, float(share_surprise(share, usual, won)))


def lag_facts(cohort: Tally) -> list[Fact]:
    if cohort.won < 1:
        return []
    best, won = crowded_range(cohort.lag_ranks, WIDE), cohort.won
    speed = "quick" if best.first == 0 else "slow" if best.stop == LAG_RANKS else "alike"
    facts = []
    for name, rarity, share, usual in (
        (speed, Rarity.RARE, best.share, best.usual),
        ("instant", Rarity.EXTREME, cohort.instant / won, 1 / LAG_RANKS),
    ):
        # The best of many ranges is more surprising by chance than one trait is.
        surprise = share_surprise(share, usual, won) - np.log(LAG_RANKS**2 / 2)
        strength = strength_of(rarity, excess_share(share, usual), _RAMP, surprise)
        strength *= min(1, won / (_ENOUGH_ALIKE if name == "alike" else SOME_CONVERSIONS))
        span = best.first, best.stop
        facts.append(Fact(f"{name}_conversions", "lag", strength, share * won, usual * won, won, span))
    return facts
