"""The publisher and campaign views: audiences that no single device or address gives away.

An odd audience is charged only to the clicks that take part in it, so that the same publisher's ordinary
visitors stay clean.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.features.columns import Columns
from detector.features.counters import fade, ramp
from detector.features.delays import DelaySpread
from detector.features.evidence import Evidence, Feature, Notes, blank_evidence, note
from detector.features.state import Rows, State, record
from detector.features.table import Slots, Table, row_of
from detector.features.targets import Target, TargetBatch


def _features(target: str) -> tuple[Feature, ...]:
    needs = (f"{target}_id",)
    return (
        Feature(
            f"{target}_repeaters", target, needs, "A crowd of devices that keep coming back, faster than loyal readers do",
            f"{{observed:.0f}}% of this {target}'s recent visits were from devices that click as often as this one; "
            "{typical:.1f}% is typical",
            harmless=0.5, unit=1,
        ),
        Feature(
            f"{target}_surge", target, needs, "Sudden growth made of devices that keep coming back and go nowhere else",
            f"This {target} has about {{observed:,.0f}} visits an hour where its past suggests {{typical:,.0f}}, "
            "and the growth is from devices like this one, which keep coming back",
            harmless=0.5, unit=1,
        ),
        Feature(
            f"{target}_strangers", target, (*needs, "ip", "device_id"), "Lasting growth made only of devices and addresses seen once",
            f"This {target} has about {{observed:,.0f}} clicks an hour from devices and addresses never seen before or again, "
            "where its past suggests {typical:,.0f}, and no more clicks than usual from anybody else",
            harmless=0.5, unit=1,
        ),
        Feature(
            f"{target}_delay", target, (*needs, "impression_time"), "Too many clicks at one delay after the impression",
            f"{{observed:.0f}}% of this {target}'s recent visits came about as long after the impression as this click; "
            "up to {typical:.1f}% would be normal",
            harmless=0.5, unit=1,
        ),
    )  # fmt: skip


FEATURES = {target: _features(target) for target in ("publisher", "campaign")}
REPEATERS, SURGE, STRANGERS, DELAY = range(4)

_RECENT_MINUTES = 30.0
_PAST_MINUTES = 720.0
_FULL_SAY = 0.02  # a target's say in what is normal stops growing at this share of traffic
_LEVELS = np.array([2.0, 3.0, 4.0, 6.0, 9.0])  # of a device's activity: about its visits in three hours
_DEPTH = len(_LEVELS)

VISITS, STRANGE, FAMILIAR = range(3)
_AUDIENCE = record(
    minute="i8",
    recent=("f8", 3),
    past=("f8", 3),  # what has faded out of `recent`
    at_level=("f8", _DEPTH),  # recent visits from devices at each level or above
    activity="f8",  # their summed activity
    alarm="f8",  # recent visits that were charged
    strange_minutes="f8",
)
_EVERYONE = record(
    minute="i8",
    recent="f8",
    past="f8",
    recent_span="f8",  # what `recent` and `past` would hold at one visit a minute
    past_span="f8",
    said="f8",
    at_level=("f8", _DEPTH),
)
MEMBER = record(odd_visits="f4")


class AudienceView:
    def __init__(self, state: State, target: Target, devices: Table) -> None:
        self.features = FEATURES[target.name]
        self._audiences = target.table.rows("audience", _AUDIENCE)
        self._members = devices.rows(f"{target.name}_member", MEMBER)
        self._everyone = state.zeros(f"{target.name}.everyone", 1, _EVERYONE)
        self._delays = DelaySpread(state, target)

    def observe(self, columns: Columns, devices: Slots, target: TargetBatch) -> Evidence:
        evidence = blank_evidence(self.features, columns.count)
        parts = np.zeros(columns.count, np.float32)
        rows = (self._audiences, self._members, self._everyone)
        _observe(*rows, target.slots, devices, columns.clicks, parts, *evidence)
        self._delays.observe(columns, target.slots, parts, evidence, DELAY)
        return evidence


@inlined
def _age_everyone(everyone: Any, minute: int) -> None:
    minutes, everyone.minute = minute - everyone.minute, minute
    left, kept = fade(minutes, _RECENT_MINUTES), fade(minutes, _PAST_MINUTES)
    everyone.past = (everyone.past + everyone.recent * (1 - left)) * kept
    everyone.past_span = (everyone.past_span + everyone.recent_span * (1 - left)) * kept
    everyone.recent *= left
    everyone.recent_span = everyone.recent_span * left + 1
    everyone.said *= left
    for level in range(_DEPTH):
        everyone.at_level[level] *= left


@inlined
def _growth(everyone: Any) -> float:
    """From a past count to the recent one it suggests: keeping its share or its rate, whichever is more."""
    return max(everyone.recent / (everyone.past + 1), everyone.recent_span / (everyone.past_span + 1e-3))  # type: ignore[no-any-return]


@inlined
def _age_audience(audience: Any, everyone: Any, minute: int) -> None:
    minutes, audience.minute = minute - audience.minute, minute
    left, kept = fade(minutes, _RECENT_MINUTES), fade(minutes, _PAST_MINUTES)
    growth = _growth(everyone)

    # A real crowd brings known devices and second clicks along with its strangers.
    extra = audience.recent[STRANGE] - audience.past[STRANGE] * growth
    familiar = audience.past[FAMILIAR] * growth
    only_strangers = (
        extra > 20 + 2 * audience.past[STRANGE] * growth
        and audience.past[FAMILIAR] > 10
        and audience.recent[FAMILIAR] < 1.2 * familiar + 2 * math.sqrt(familiar) + 0.01 * extra
    )
    step = min(max(minutes, 0), 5)
    audience.strange_minutes = min(
        90, max(0, audience.strange_minutes + (step if only_strangers else -3 * step))
    )

    alarmed = only_strangers or audience.alarm > 0.1 * audience.recent[VISITS]
    for kind in range(3):
        lesson = audience.recent[kind]
        if alarmed:  # what is under suspicion is slow to become the usual
            lesson = min(lesson, 1.2 * audience.past[kind] * growth + 0.02 * lesson)
        audience.past[kind] = (audience.past[kind] + lesson * (1 - left)) * kept
        audience.recent[kind] *= left
    for level in range(_DEPTH):
        audience.at_level[level] *= left
    audience.activity *= left
    audience.alarm *= left


@kernel
def _observe(
    audiences: Rows,
    members: Rows,
    totals: Rows,
    slots: Slots,
    devices: Slots,
    clicks: Rows,
    parts: NDArray[np.float32],
    notes: Notes,
    weights: NDArray[np.float32],
) -> None:
    everyone = totals[0]
    for i in range(len(clicks)):
        if devices[i] < 0:
            if slots[i] >= 0:
                row_of(audiences, slots, i)
            continue
        member = row_of(members, devices, i)
        if slots[i] < 0:
            continue
        click, audience = clicks[i], row_of(audiences, slots, i)
        if everyone.minute != click.minute:
            _age_everyone(everyone, click.minute)
        if audience.minute != click.minute:
            _age_audience(audience, everyone, click.minute)

        amount = 1.0 if click.new_visit else 0.5 if click.hour_clicks <= 20 else 0.0
        stranger = click.new_device and click.new_address
        audience.recent[VISITS] += amount
        audience.recent[STRANGE if stranger else FAMILIAR] += amount
        everyone.recent += amount
        visits = audience.recent[VISITS]
        say = min(1.0, _FULL_SAY * (everyone.recent + 1) / (visits + 1e-3))
        weights[i] = say / click.hour_clicks**2
        everyone.said += say * amount

        if stranger and audience.strange_minutes > 0:
            usual = audience.past[STRANGE] * _growth(everyone)
            strength = (
                7
                * ramp(audience.strange_minutes, 20, 50)
                * ramp(audience.recent[STRANGE] / (usual + 2), 3, 8)
            )
            hourly = 60 / everyone.recent_span
            note(notes, STRANGERS, i, strength, audience.recent[STRANGE] * hourly, usual * hourly)

        activity = 0.0 if click.crowded else max(click.visits, click.hour_clicks / 2)
        if activity < _LEVELS[0]:
            continue
        audience.activity += amount * min(activity, 12.0)
        lift = observed = typical = 0.0
        for level in range(_DEPTH):
            if activity >= _LEVELS[level]:
                audience.at_level[level] += amount
                count, share = audience.at_level[level], everyone.at_level[level] / (everyone.said + 1)
                surely = (count - 2 * math.sqrt(count) - 3) / (visits * share + 0.5)
                if surely > lift:
                    lift, observed, typical = surely, count / visits, share
        odd = ramp(lift, 1.5, 4.0)
        for level in range(_DEPTH):
            if activity >= _LEVELS[level]:
                everyone.at_level[level] += say * amount * (1 - 0.9 * odd)

        # An honest regular also clicks elsewhere; a botnet's devices go only where it is paid.
        if click.new_visit or member.odd_visits == 0:
            member.odd_visits += (max(odd, 0.01) - member.odd_visits) * (
                0.7 if member.odd_visits == 0 else 0.5
            )
        part = parts[i] = odd * ramp(member.odd_visits, 0.2, 0.7)
        if part > 0:
            pace = audience.activity / audience.at_level[0]
            note(notes, REPEATERS, i, part * 3 * (pace - 4), 100 * observed, 100 * typical)
            usual = audience.past[VISITS] * _growth(everyone)
            grown = ramp((visits - usual) / audience.at_level[0], 0.3, 0.8) * ramp(everyone.past_span, 30, 90)
            hourly = 60 / everyone.recent_span
            note(notes, SURGE, i, 6 * part * grown * ramp(pace, 2.0, 3.5), visits * hourly, usual * hourly)
            audience.alarm += amount * part * grown
