"""A click that is dated before its ad was shown."""

from typing import Any

from detector.settings import Settings
from detector.signals.declaration import Basis, Evidence, rule
from detector.signals.shared.timing import delay, hasty
from detector.state.arrays import Mask
from detector.state.batch import SETTINGS


@rule(
    delay,
    hasty,
    SETTINGS,
    basis=Basis.TIMING,
    entity="publisher",
    needs=("impression_time",),
    summary="The click is dated before its impression",
    text="Clicked {observed:,g} s before the ad was shown",
)
def click_before_impression(delay: Any, hasty: Mask, settings: Settings) -> Evidence:
    return Evidence(hasty & (delay < 0), -delay, settings.rules.min_delay_seconds)
