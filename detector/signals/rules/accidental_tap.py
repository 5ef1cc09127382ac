"""A click just as the ad appeared, by a finger that was already on its way."""

from typing import Any

from detector.signals.declaration import Basis, Evidence, rule
from detector.signals.rules.click_too_soon import click_too_soon
from detector.signals.shared.timing import delay, hasty
from detector.state.arrays import Mask


@rule(
    hasty,
    delay,
    click_too_soon.evidence,
    basis=Basis.ACCIDENT,
    entity="publisher",
    needs=("impression_time",),
    summary="The click came just as the ad appeared; unbillable, not fraud",
    text="An accidental tap: {observed:g} s after the ad was shown, "
    "where a person needs {typical:g} s to mean it",
)
def accidental_tap(hasty: Mask, delay: Any, habit: Evidence) -> Evidence:
    return habit._replace(strength=hasty & (delay >= 0) & ~habit.strength)
