"""How much of a publisher's audience has some habit, against the audiences of other publishers."""

from typing import NamedTuple

import numpy as np

from detector.signals.shared import keys
from detector.signals.shared.activity import one_person
from detector.signals.shared.keys import FEW, MANY
from detector.state.aggregators import DecayedSum, Previous
from detector.state.arrays import Floats, Mask, Rows
from detector.state.batch import TIMES
from detector.state.hashing import Keys
from detector.state.inputs import Derived, Input, derived
from detector.units import HOUR

VISIT = HOUR / 2
"""A device counts once on a publisher in each such period, so that one busy device makes no crowd."""


class Crowd(NamedTuple):
    percent: Floats
    """Of the publisher's recent visits."""
    percent_elsewhere: Floats
    excess: Floats
    """The share of its visits beyond chance, and beyond a few times the other publishers' share."""


@derived(TIMES)
def _period(times: Rows) -> Keys:
    periods: Keys = (times["clock"] / VISIT).astype(np.int64)
    return periods


def _visits(name: str, where: Input) -> tuple[Input, Input]:
    """Recent visits with a click `where` something holds: to the click's publisher, and to all."""
    period = Derived(np.multiply, _period, where)
    first = Derived(_is_first, period, Previous(name, keys.DEVICE_PUBLISHER, period), keys.DEVICE_PUBLISHER)
    return DecayedSum(name, keys.PUBLISHER, VISIT, first), DecayedSum(name, keys.STREAM, VISIT, first)


def _is_first(period: Keys, previous: Keys, slots: Keys) -> Mask:
    first: Mask = (period != 0) & (period != previous) & (slots >= 0)
    return first


_all_visits = _visits("visits", one_person)


def crowd(name: str, habit: Input) -> Input:
    """Its value is the `Crowd` of the visits in which a device showed the `habit`."""
    return Derived(_compare, *_visits(name, Derived(np.logical_and, habit, one_person)), *_all_visits)


def _compare(members: Floats, all_members: Floats, visits: Floats, all_visits: Floats) -> Crowd:
    share = np.minimum(1, members / np.maximum(visits, 1))
    # With no other publishers to compare with, its own share is the usual one.
    usual = np.maximum(0, all_members - members + MANY * share) / np.maximum(all_visits - visits + MANY, 1)
    surely = members - 2 * np.sqrt(members) - FEW * usual * visits
    return Crowd(100 * share, 100 * usual, np.maximum(surely, 0) / (visits + MANY))
