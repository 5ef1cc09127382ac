"""Clicks that come sooner after their impression than a person can react.

A finger already on its way makes one too, so it is an accident unless its source makes a habit of it.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.signals.evidence import Signal
from detector.signals.rules.breach import Breach
from detector.state.arrays import Rows, State, record
from detector.state.columns import DEVICE, PUBLISHER, Columns
from detector.state.table import Slots, Table, row_of

ACCIDENTAL_TAP = Signal(
    "accidental_tap",
    "publisher",
    ("impression_time",),
    "The click came just as the ad appeared; unbillable, not fraud",
    "An accidental tap: {observed:g} s after the ad was shown, where a person needs {typical:g} s to mean it",
)
CLICK_TOO_SOON = Signal(
    "click_too_soon",
    "publisher",
    ("impression_time",),
    "The click came sooner after its impression than a person can react, as its source's clicks often do",
    "Clicked {observed:g} s after the ad was shown, too often for an accident from this device or publisher; "
    "a person needs at least {typical:g} s",
)

_ACCIDENT_SHARE = 0.3  # of clicks, in a game whose ads lie under the player's thumb
_KEPT = 1 - 1 / 200  # the counts cover about the last 200 clicks
# How much likelier than accidents a habit must be. Five taps of five convict a device, and eight a publisher.
_DEVICE_EVIDENCE, _PUBLISHER_EVIDENCE = math.log(200), math.log(10_000)
_MOST = 0.5

_RECENT = record(clicks="f4", hasty="f4")


class Taps:
    def __init__(self, state: State) -> None:
        self._devices = Table(state, "device_taps", 0.02, _RECENT.itemsize, tallied=False)
        self._publishers = Table(state, "publisher_taps", 0.005, _RECENT.itemsize, tallied=False)
        self._recent = self._devices.rows("recent", _RECENT), self._publishers.rows("recent", _RECENT)

    def tell_apart(self, columns: Columns, hasty: Breach, early: Breach) -> tuple[Breach, Breach]:
        """The hasty clicks that are a habit, and those that are accidents.

        A click that is `early`, before its impression, is never an accident, and adds to its source's habit.
        """
        timed = ~np.isnan(columns.impressions_us)
        habitual = np.zeros(columns.count, np.bool_)
        if timed.any():
            devices = self._devices.locate(columns.keys[DEVICE] * timed)
            publishers = self._publishers.locate(columns.keys[PUBLISHER] * timed)
            _find_habits(*self._recent, devices, publishers, hasty.broken | early.broken, habitual)
            habitual &= hasty.broken
        accidents = hasty._replace(signal=ACCIDENTAL_TAP, broken=hasty.broken & ~habitual)
        return hasty._replace(broken=habitual), accidents


@inlined
def _count(recent: Any, hasty: bool) -> None:
    recent.clicks = recent.clicks * _KEPT + 1
    recent.hasty = recent.hasty * _KEPT + hasty


@inlined
def _is_habit(recent: Any, least_share: float, least_evidence: float) -> bool:
    """By the binomial log-likelihood ratio of the share seen to the most that accidents give."""
    share = recent.hasty / recent.clicks
    if share <= least_share:
        return False
    evidence = recent.hasty * math.log(share / _ACCIDENT_SHARE)
    if share < 1:
        evidence += (recent.clicks - recent.hasty) * math.log((1 - share) / (1 - _ACCIDENT_SHARE))
    return bool(evidence >= least_evidence)


@kernel
def _find_habits(
    by_device: Rows,
    by_publisher: Rows,
    devices: Slots,
    publishers: Slots,
    hasty: NDArray[np.bool_],
    habitual: NDArray[np.bool_],
) -> None:
    for i in range(len(hasty)):
        if devices[i] >= 0:
            device = row_of(by_device, devices, i)
            _count(device, hasty[i])
            habitual[i] = hasty[i] and _is_habit(device, _ACCIDENT_SHARE, _DEVICE_EVIDENCE)
        if publishers[i] >= 0:
            publisher = row_of(by_publisher, publishers, i)
            # One device's habit must not turn its neighbours' accidents into fraud.
            if not habitual[i]:
                _count(publisher, hasty[i])
                habitual[i] = hasty[i] and _is_habit(publisher, _MOST, _PUBLISHER_EVIDENCE)
