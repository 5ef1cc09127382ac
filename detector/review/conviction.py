"""What facts add up to, and how much it takes to convict."""

from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from detector.review.causes import INNOCENT_CAUSES
from detector.review.quality import converts
from detector.review.statistics import Floats, discovery_threshold
from detector.review.traits import Rarity

CONVERSIONS = "conversions"
"""The family of the facts about how many clicks converted."""
MIXED = "mixed_with_people"
"""A fact that weighs nothing: the cohort's clicks cannot all be told from people's."""
MOST_SHORTFALL = 10
"""What a lack of conversions can weigh. Only a fact that weighs more convicts alone."""
CHANCE = 2
"""The surprise that one of a cohort's many traits reaches by chance."""
_LEAST_EVIDENCE = 5.1
"""One rare trait and one that any site may show are not quite enough."""
_LEVERAGE = 2.5
"""A lack of conversions counts for no more than so many times the other facts together."""
_FALSE_SHARE = 0.05
_LOW_INTENT = 4.5
"""The strongest lack of conversions that people with little intent explain."""
_FACT = 0.5
"""The least strength that counts as a fact."""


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


def strength_of(
    rarity: float, excess: float | Floats, ramp: tuple[float, float], surprise: float | Floats
) -> float:
    """As far as the cohort is marked, and no further than chance allows."""
    return max(0.0, min(rarity * float(np.interp(excess, ramp, (0, 1))), float(surprise) - CHANCE))


def _strength(fact: Fact) -> float:
    return fact.strength


def strongest(facts: list[Fact]) -> list[Fact]:
    """Of each family, the strongest first."""
    best = {fact.family: fact for fact in sorted(facts, key=_strength)}
    telling = [fact for fact in best.values() if abs(fact.strength) >= _FACT]
    # Conversions that say nothing either way still show whether there were any.
    if CONVERSIONS in best and best[CONVERSIONS] not in telling:
        telling.append(replace(best[CONVERSIONS], strength=0.0))
    return sorted(telling, key=lambda fact: -fact.strength)


def weight_of(facts: list[Fact]) -> float:
    """What is left under the innocent cause that explains most.

    One oddity convicts nobody, unless no honest traffic comes near it.
    """

    def left(explained: frozenset[str]) -> float:
        once = [fact for fact in facts if fact.code in explained and fact.strength > 0]
        parts = [fact for fact in facts if fact not in once] + sorted(once, key=_strength)[-1:]
        if not parts:
            return 0.0
        *others, lead = sorted(parts, key=_strength)
        support = sum(max(0.0, fact.strength) for fact in others)
        if lead.strength > MOST_SHORTFALL or (support and lead.family != CONVERSIONS):
            counted = lead.strength
        else:
            counted = min(lead.strength, max(Rarity.UNUSUAL.value, _LEVERAGE * support))
        return counted + sum(fact.strength for fact in others)

    codes = {fact.code for fact in facts}
    converting = any(fact.family == CONVERSIONS and converts(fact.observed, fact.expected) for fact in facts)
    barren = any(fact.family == CONVERSIONS and fact.strength >= _LOW_INTENT for fact in facts)
    possible = [
        each
        for each in INNOCENT_CAUSES.values()
        if all(signs & codes for signs in each.signs)
        and not (barren and each.low_intent)
        and (converting or not each.converting)
    ]
    return min([left(frozenset()), *(left(each.explains) for each in possible)])


class Weighed(Protocol):
    @property
    def facts(self) -> list[Fact]: ...


Cohort = TypeVar("Cohort", bound=Weighed)


def convicted(cohorts: list[Cohort], tested: int = 0) -> list[Cohort]:
    """The strongest first. The more were tested for each that is found, the more evidence it takes."""
    weights = np.array([weight_of(cohort.facts) for cohort in cohorts])
    least = max(_LEAST_EVIDENCE, discovery_threshold(weights, max(tested, len(cohorts)), _FALSE_SHARE))
    return [cohorts[at] for at in np.argsort(-weights.round(6), kind="stable") if weights[at] >= least]
