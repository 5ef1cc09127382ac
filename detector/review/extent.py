"""How many of a cohort's clicks to charge, where they cannot all be told from people's."""

import numpy as np
from scipy.special import logit

from detector.review.conviction import MIXED, Fact
from detector.review.quality import converts
from detector.review.statistics import TINY, Floats
from detector.review.tally import Tally
from detector.review.traits import RISES

SURE = 0.85
"""A click is charged when its chance of being in a convicted cohort is this high."""
_LIKELY, _FILL = 0.5, 0.6
"""So is one that is more likely in it than not, until this share of the cohort's size has been charged."""
_PURE = 0.85
"""With a smaller share of fraud among the charged clicks, the publisher is told."""


def extent(clicks: Floats, membership: Floats, facts: list[Fact], rest: Tally) -> tuple[float, list[Fact]]:
    """The log odds above which a click is charged, and the caveat if many of those are people's."""
    order = np.argsort(-membership, kind="stable")
    so_far, fitted = np.cumsum(clicks[order]), float(clicks @ membership)

    def chance_of(nth: float) -> float:
        return float(membership[order[min(int(np.searchsorted(so_far, nth)), len(order) - 1)]])

    size = _size(fitted, facts, rest)
    least = float(np.clip(chance_of(_FILL * size), _LIKELY, SURE))
    if size < _PURE * fitted:
        least = min(max(least, chance_of(size)), 1 - TINY)
    charged = clicks * (membership > least)
    fraud = float(charged @ membership) * size / (fitted + TINY)
    caveats = [Fact(MIXED, MIXED, 0.0, size, fraud, charged.sum())] * bool(fraud < _PURE * charged.sum())
    return float(logit(least)), caveats


def _size(fitted: float, facts: list[Fact], rest: Tally) -> float:
    """The fit takes in people who resemble a cohort. Its conversions and the rise in traffic show them."""
    found = {fact.code: fact for fact in facts}
    rise, rate = next((found[code] for code in RISES if code in found), None), found.get("few_conversions")
    if not (rise and rate and rate.strength > 0 and converts(rest.won, rest.due)):
        return fitted
    people = rate.observed / rate.expected * rest.due / rest.won
    return min(fitted, max(rise.observed - rise.expected, fitted * (1 - people)))
