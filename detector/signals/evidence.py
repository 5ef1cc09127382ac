"""How a reason is declared, and how a kernel writes down what it saw."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined

Notes = NDArray[np.float32]
"""Indexed by [STRENGTH, OBSERVED or TYPICAL; feature; click]. Strength is 0 or more; more is worse.

The other two are undefined where it is 0.
"""

STRENGTH, OBSERVED, TYPICAL = range(3)
_PER_DECADE = 7.5
USUAL = -1.0
"""As a typical value: quote the median of the training window."""


@dataclass(frozen=True, slots=True)
class Signal:
    """Something that can be held against a click."""

    code: str
    entity: str
    needs: tuple[str, ...]
    """The optional fields without which it is off."""
    summary: str
    text: str
    """A sentence for the publisher, with places for {observed} and {typical}."""


@dataclass(frozen=True, slots=True)
class Feature(Signal):
    """A signal for the forest. Training may raise `harmless` and `unit`, but never lowers them."""

    harmless: float
    """The strength up to which it counts for nothing."""
    unit: float
    """The strength beyond that which makes one unit of strangeness. About five units make a flag."""


class Evidence(NamedTuple):
    """One view's findings on a batch."""

    notes: Notes
    weights: NDArray[np.float32]
    """Each click's say in training, so that a busy entity counts for little more than a quiet one."""


def blank_evidence(features: tuple[Feature, ...], clicks: int) -> Evidence:
    notes = np.empty((3, len(features), clicks), np.float32)
    notes[STRENGTH] = 0
    return Evidence(notes, np.zeros(clicks, np.float32))


@inlined
def note(notes: Notes, feature: int, i: int, strength: float, observed: float, typical: float) -> None:
    if strength > 0:
        notes[STRENGTH, feature, i] = strength
        notes[OBSERVED, feature, i] = observed
        notes[TYPICAL, feature, i] = typical


@inlined
def note_count(notes: Notes, feature: int, i: int, count: float) -> None:
    notes[STRENGTH, feature, i] = count
    if count > 1:  # one of anything is never quoted
        note(notes, feature, i, count, count, USUAL)


@inlined
def summed(notes: Notes, i: int) -> float:
    strength = 0.0
    for feature in range(notes.shape[1]):
        strength += notes[STRENGTH, feature, i]
    return strength


@inlined
def strength_of_odds(odds: float) -> float:
    """For features with a unit of 1: odds of about five to one that a click is fraud just make a flag."""
    return _PER_DECADE * math.log10(odds) if odds > 1 else 0.0


@inlined
def odds_of_strength(strength: float) -> float:
    return math.pow(10, strength / _PER_DECADE)
