"""Clicks that come sooner after their impression than a person can react, as a habit.

A finger already on its way makes one too, so a single one is only an accident. A click before its impression
is never an accident, and adds to its source's habit.
"""

import math
from typing import Any

import numpy as np

from detector.settings import Settings
from detector.signals.declaration import Basis, Evidence, rule
from detector.signals.shared import keys
from detector.signals.shared.exemptions import chargeable
from detector.signals.shared.timing import LATEST_CLICKS, delay, hasty
from detector.state.aggregators import (
    Proportion,
    RecentProportion,
)
from detector.state.arrays import Mask
from detector.state.batch import SETTINGS
from detector.state.inputs import Derived, derived

_ACCIDENT_SHARE = 0.3  # of clicks, in a game whose ads lie under the player's thumb
# How much likelier than accidents a habit must be. Five taps of five convict a device, and eight a publisher.
_DEVICE_ODDS, _PUBLISHER_ODDS = 200, 10_000


def _is_habit(taps: Proportion, hasty: Mask, least_share: float, least_odds: float) -> Mask:
    """By the binomial likelihood ratio of the share seen to the most that accidents give."""
    habit = hasty & (taps.hits > least_share * taps.trials)
    if not habit.any():
        return habit
    share, trials = taps.hits[habit] / taps.trials[habit], taps.trials[habit]
    ratio = (share / _ACCIDENT_SHARE) ** share * ((1 - share) / (1 - _ACCIDENT_SHARE)) ** (1 - share)
    habit[habit] = trials * np.log(ratio) >= math.log(least_odds)
    return habit


_timed = Derived(np.isfinite, delay)


@derived(RecentProportion("taps", keys.DEVICE, LATEST_CLICKS, hasty, _timed), hasty)
def _devices_habit(taps: Proportion, hasty: Mask) -> Mask:
    return _is_habit(taps, hasty, _ACCIDENT_SHARE, _DEVICE_ODDS)


# One device's habit must not turn its neighbours' accidents into fraud.
_of_the_rest = Derived(lambda timed, habit: timed & ~habit, _timed, _devices_habit)


@rule(
    _devices_habit,
    RecentProportion("taps", keys.PUBLISHER, LATEST_CLICKS, hasty, _of_the_rest),
    hasty,
    delay,
    chargeable,
    SETTINGS,
    basis=Basis.TIMING,
    entity="publisher",
    needs=("impression_time",),
    summary="The click came sooner than a person can react to the ad, as its source's clicks often do",
    text="Clicked {observed:g} s after the ad was shown, too often for an accident from this device or "
    "publisher; a person needs at least {typical:g} s",
)
def click_too_soon(
    of_device: Mask, taps: Proportion, hasty: Mask, delay: Any, chargeable: Mask, settings: Settings
) -> Evidence:
    habit = of_device | _is_habit(taps, hasty, 1 / 2, _PUBLISHER_ODDS)
    return Evidence(habit & (delay >= 0) & chargeable, delay, settings.rules.min_delay_seconds)
