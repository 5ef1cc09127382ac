"""Clicks that come too soon: after the same device's last one, or after their own impression.

Coarse times get the benefit of the doubt: a rule is broken only if it would be at any true time they allow.
"""

import math

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.signals.evidence import Signal
from detector.signals.rules.breach import Breach
from detector.signals.rules.taps import CLICK_TOO_SOON
from detector.state.arrays import Rows
from detector.state.columns import Columns

DOUBLE_CLICK = Signal(
    "double_click",
    "device",
    ("campaign_id",),
    "The same device clicked the same campaign a moment before; unbillable, not fraud",
    "A double click: {observed:g} s from this device's last click on the same campaign; "
    "clicks within {typical:g} s are billed once",
)
CLICK_BEFORE_IMPRESSION = Signal(
    "click_before_impression",
    "publisher",
    ("impression_time",),
    "The click is dated before its impression",
    "Clicked {observed:,g} s before the ad was shown",
)


def double_clicks(columns: Columns, gaps: NDArray[np.float32], limit_seconds: float) -> Breach:
    broken = np.empty(columns.count, np.bool_)
    _double_clicks(columns.clicks, gaps, limit_seconds, broken)
    return Breach(DOUBLE_CLICK, broken, gaps, limit_seconds)


@kernel
def _double_clicks(clicks: Rows, gaps: NDArray[np.float32], limit: float, broken: NDArray[np.bool_]) -> None:
    for i in range(len(clicks)):
        broken[i] = gaps[i] + clicks[i].resolution <= limit and not clicks[i].crowded


def impossible_delays(columns: Columns, least_seconds: float) -> list[Breach]:
    early, hasty = np.zeros((2, columns.count), np.bool_)
    seconds = np.zeros(columns.count, np.float32)
    _impossible_delays(columns.clicks, columns.impressions_us, least_seconds, early, hasty, seconds)
    return [
        Breach(CLICK_BEFORE_IMPRESSION, early, seconds, least_seconds),
        Breach(CLICK_TOO_SOON, hasty, seconds, least_seconds),
    ]


@kernel
def _impossible_delays(
    clicks: Rows,
    impressions_us: NDArray[np.float64],
    least: float,
    early: NDArray[np.bool_],
    hasty: NDArray[np.bool_],
    seconds: NDArray[np.float32],
) -> None:
    for i in range(len(clicks)):
        if math.isnan(impressions_us[i]):
            continue
        delay = (clicks[i].timestamp_us - impressions_us[i]) / 1e6
        if delay + clicks[i].delay_resolution < least:
            early[i], hasty[i], seconds[i] = delay < 0, delay >= 0, abs(delay)
