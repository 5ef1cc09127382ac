"""A target against its own past: how much of its traffic is new, and whether all of that is strangers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.signals.evidence import Evidence, Notes, note, strength_of_odds
from detector.signals.targets import STRANGERS, Target, TargetBatch
from detector.state.arrays import Rows, State, record
from detector.state.columns import Columns
from detector.state.counters import fade, ramp
from detector.state.table import Slots, is_new, row_of

_LATEST_MINUTES = 8.0
_RECENT_MINUTES = 30.0
_PAST_MINUTES = 720.0
_SETTLING_MINUTES = 45
_SILENT_MINUTES = 120
_FULL_SAY = 0.02  # a target's say in what is normal stops growing at this share of traffic

# A stranger is a new device at a new address. `past` collects what fades out of `recent`.
_STRANGE, _FAMILIAR = range(2)
_VOLUME = record(
    minute="i8",
    recent=("f8", 2),
    past=("f8", 2),
    latest_strange="f8",
    strange_minutes="f8",
    settled_minutes="f8",
)
_EVERYONE = record(
    minute="i8",
    recent="f8",
    past="f8",
    recent_span="f8",  # what `recent` and `past` would hold at one visit a minute
    past_span="f8",
    projection="f8",  # from a past count to the recent one that it suggests
)


class Growth:
    def __init__(self, state: State, target: Target) -> None:
        self._volumes = target.table.rows("volume", _VOLUME)
        self._everyone = state.zeros(f"{target.name}.everyone", 1, _EVERYONE)

    def observe(self, columns: Columns, target: TargetBatch, evidence: Evidence) -> None:
        _observe(self._volumes, self._everyone, target.slots, columns.clicks, target.facts, *evidence)


@inlined
def _age_everyone(everyone: Any, minute: int) -> None:
    minutes, everyone.minute = minute - everyone.minute, minute
    left, kept = fade(minutes, _RECENT_MINUTES), fade(minutes, _PAST_MINUTES)
    everyone.past = (everyone.past + everyone.recent * (1 - left)) * kept
    everyone.past_span = (everyone.past_span + everyone.recent_span * (1 - left)) * kept
    everyone.recent *= left
    everyone.recent_span = everyone.recent_span * left + 1
    # A target may keep its share of traffic or its rate, whichever is more.
    by_share, by_rate = (
        everyone.recent / (everyone.past + 1),
        everyone.recent_span / (everyone.past_span + 1e-3),
    )
    everyone.projection = max(by_share, by_rate)


@inlined
def _age_volume(volume: Any, everyone: Any, minute: int) -> None:
    minutes, volume.minute = minute - volume.minute, minute
    strange, familiar = (
        volume.past[_STRANGE] * everyone.projection,
        volume.past[_FAMILIAR] * everyone.projection,
    )
    extra = volume.recent[_STRANGE] - strange
    # A stray click a day, like a crawler's before a launch, is no past.
    if minutes > _SILENT_MINUTES:
        volume.settled_minutes *= fade(minutes, _PAST_MINUTES)
    # A new target has no past to be measured against until it has held steady for a while.
    if (
        volume.recent[_STRANGE] + volume.recent[_FAMILIAR] < 2 * (strange + familiar) + 3
        and everyone.past_span > 5
    ):
        volume.settled_minutes += min(max(minutes, 0), 15)
    settled = volume.settled_minutes >= _SETTLING_MINUTES
    # A real crowd brings known devices and second clicks along with its strangers, and soon ebbs.
    only_strangers = (
        settled
        and extra > 15 + 2 * strange
        and volume.past[_FAMILIAR] > max(3.0, 0.1 * volume.past[_STRANGE])
        and volume.recent[_FAMILIAR] < 1.3 * familiar + 2 * math.sqrt(familiar) + 2 + 0.02 * extra
        and volume.latest_strange / _LATEST_MINUTES > 0.75 * volume.recent[_STRANGE] / _RECENT_MINUTES
    )
    step = min(max(minutes, 0), 5)
    volume.strange_minutes = min(90, max(0, volume.strange_minutes + (step if only_strangers else -2 * step)))
    volume.latest_strange *= fade(minutes, _LATEST_MINUTES)

    left, kept = fade(minutes, _RECENT_MINUTES), fade(minutes, _PAST_MINUTES)
    for kind in range(2):
        lesson = volume.recent[kind]
        if settled:  # sudden growth is slow to become the usual
            usual = volume.past[kind] * everyone.projection
            leeway = 0.0 if only_strangers else 0.5 * usual + 2 * math.sqrt(usual) + 1
            lesson = min(lesson, usual + leeway + 0.02 * lesson)
        volume.past[kind] = (volume.past[kind] + lesson * (1 - left)) * kept
        volume.recent[kind] *= left


@kernel
def _observe(
    volumes: Rows,
    totals: Rows,
    slots: Slots,
    clicks: Rows,
    facts: Rows,
    notes: Notes,
    weights: NDArray[np.float32],
) -> None:
    everyone = totals[0]
    for i in range(len(clicks)):
        if slots[i] < 0:
            continue
        click, fact, volume = clicks[i], facts[i], row_of(volumes, slots, i)
        if everyone.minute != click.minute:
            _age_everyone(everyone, click.minute)
        if is_new(slots[i]):
            volume.minute = click.minute
        if volume.minute != click.minute:
            _age_volume(volume, everyone, click.minute)

        stranger = click.new_device and click.new_address
        amount = 1.0 if click.new_visit else 1 / click.hour_clicks
        volume.recent[_STRANGE if stranger else _FAMILIAR] += amount
        volume.latest_strange += stranger
        everyone.recent += amount

        visits = volume.recent[_STRANGE] + volume.recent[_FAMILIAR]
        fact.say = min(1.0, _FULL_SAY * everyone.recent / visits)
        weights[i] = fact.say / click.hour_clicks**2
        if notes.shape[1] <= STRANGERS:  # a campaign
            continue
        fact.hourly_visits = visits * 60 / everyone.recent_span
        past = volume.past[_STRANGE] + volume.past[_FAMILIAR]
        if volume.settled_minutes >= _SETTLING_MINUTES and past > 2:
            fact.growth = max(0.0, 1 - past * everyone.projection / visits)
        if stranger and volume.strange_minutes > 60:
            usual, hourly = volume.past[_STRANGE] * everyone.projection, 60 / everyone.recent_span
            odds = 2.5 * (volume.recent[_STRANGE] / (usual + 1) - 1)
            strength = ramp(volume.strange_minutes, 60, 72) * strength_of_odds(odds)
            note(notes, STRANGERS, i, strength, volume.recent[_STRANGE] * hourly, usual * hourly)
