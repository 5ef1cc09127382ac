"""Impression times that are no impression's: absurd ones, and constants that stand for "unknown"."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.state.arrays import Rows, State, record
from detector.state.clock import LATE
from detector.state.columns import DEVICE, PUBLISHER, Columns
from detector.state.counters import DAY, MINUTE
from detector.state.hashing import Keys
from detector.state.table import Slots, Table, row_of

_LONGEST_DELAY = 30 * DAY
_MOST_AHEAD = 25 * MINUTE  # just short of the least that a mix-up of time zones gives
_USUAL_DELAY = MINUTE
_LEAST_SPAN = 10.0  # seconds; in a busy stream of whole seconds, real impressions coincide for a moment
_VOTE, _MOST_VOTES = 4, 256  # against 1 for any other value, so that a constant needs no majority

# A running vote for the commonest impression time, among clicks whose delay is not a usual one.
_COMMONEST = record(impression_us="f8", first_us="i8", first_device="i8", votes="i4", constant="?")


class PlaceholderImpressions:
    """A time is a constant once different devices keep giving it, on one publisher or in the whole stream."""

    def __init__(self, state: State) -> None:
        self._table = Table(state, "impressions", 0.005, _COMMONEST.itemsize, tallied=False)
        self._by_publisher = self._table.rows("commonest", _COMMONEST)
        self._overall = state.zeros("impressions.overall", 1, _COMMONEST)

    def drop(self, columns: Columns) -> None:
        """Make them missing, for rules and features alike."""
        slots, devices = self._table.locate(columns.keys[PUBLISHER]), columns.keys[DEVICE]
        _drop(self._by_publisher, self._overall, slots, devices, columns.clicks, columns.impressions_us)


@inlined
def _is_constant(commonest: Any, impression_us: float, click_us: int, device: int) -> bool:
    if commonest.votes > 0 and impression_us == commonest.impression_us:
        commonest.votes = min(_MOST_VOTES, commonest.votes + _VOTE)
        if device != commonest.first_device and abs(click_us - commonest.first_us) >= _LEAST_SPAN * 1e6:
            commonest.constant = True
        return bool(commonest.constant)
    if not 0 <= click_us - impression_us <= _USUAL_DELAY * 1e6:
        commonest.votes -= 1
        if commonest.votes <= 0:
            commonest.impression_us, commonest.votes, commonest.constant = impression_us, _VOTE, False
            commonest.first_us, commonest.first_device = click_us, device
    return False


@inlined
def from_two_clocks(impression: float, click: float, now: float) -> bool:
    """Where the impression is on time and the click is not, two clocks that disagree have stamped them."""
    return abs(click - now) > LATE and abs(impression - now) < abs(impression - click)


@inlined
def _is_absurd(impression: float, click: float, now: float) -> bool:
    return from_two_clocks(impression, click, now) or not -_MOST_AHEAD < click - impression < _LONGEST_DELAY


@kernel
def _drop(
    by_publisher: Rows,
    overall: Rows,
    slots: Slots,
    devices: Keys,
    clicks: Rows,
    impressions_us: NDArray[np.float64],
) -> None:
    for i in range(len(clicks)):
        impression_us, click_us = impressions_us[i], clicks[i].timestamp_us
        constant = False
        if slots[i] >= 0:
            commonest = row_of(by_publisher, slots, i)
            constant = not math.isnan(impression_us) and _is_constant(
                commonest, impression_us, click_us, devices[i]
            )
        if math.isnan(impression_us):
            continue
        constant |= _is_constant(overall[0], impression_us, click_us, devices[i])
        if constant or _is_absurd(impression_us / 1e6, click_us / 1e6, clicks[i].clock):
            impressions_us[i] = np.nan
