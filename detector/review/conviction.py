"""What facts add up to, and how much it takes to convict."""

from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from detector.review.causes import INNOCENT_CAUSES
from detector.review.quality import converts
from detector.review.statistics import discovery_threshold
from detector.review.traits import Rarity

CONVERSIONS = "conversions"
"""The family of the facts about how many clicks converted."""
MOST_SHORTFALL = 10
"""What a lack of conversions can weigh. Only a fact that weighs more convicts alone."""
_LEAST_EVIDENCE = 5.0
_FALSE_SHARE = 0.05
_LOW_INTENT = 4.0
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


def strongest(facts: list[Fact]) -> list[Fact]:
    """Of each family, the strongest first."""
    best = {fact.family: fact for fact in sorted(facts, key=lambda fact: fact.strength)}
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
        others = [fact.strength for fact in facts if fact.code not in explained or fact.strength < 0]
        parts = [*others, max((fact.strength for fact in facts if fact.code in explained), default=0.0)]
        convincing = sum(part > 0 for part in parts) > 1 or max(parts) > MOST_SHORTFALL
        return sum(parts) if convincing else min(sum(parts), Rarity.UNUSUAL.value)

    codes = {fact.code for fact in facts}
    converting = any(
        fact.code == "few_conversions"
        and fact.strength < _LOW_INTENT
        and converts(fact.observed, fact.expected)
        for fact in facts
    )
    possible = [
        each for each in INNOCENT_CAUSES if each.signs & codes and (converting or not each.converting)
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
    return [cohorts[at] for at in np.argsort(-weights, kind="stable") if weights[at] >= least]
