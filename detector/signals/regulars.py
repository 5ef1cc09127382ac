"""Botnets: many devices that each click too little to stand out, but all keep coming back to one target.

Two questions are kept apart, because a loyal audience answers the first as a botnet does:

1. What are the odds that this click belongs to a crowd which the target's ordinary visitors do not explain?
2. Is that crowd guilty: faster than loyal readers, scripted in its delays, or sprung up from nowhere?
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.signals.evidence import STRENGTH, Evidence, Notes, note, strength_of_odds, summed
from detector.signals.targets import DELAY, REPEATERS, SURGE, Target, TargetBatch
from detector.state.arrays import Rows, State, record
from detector.state.columns import Columns
from detector.state.counters import HOUR, fade, ramp
from detector.state.table import Slots, Table, row_of

# A visitor's activity is about its visits in three hours. These are the lower ends of the levels.
_LEVELS = np.array([1.0, 2.0, 3.0, 4.0, 6.0, 9.0, 13.0])
_DEPTH = len(_LEVELS)
_LEVEL_OF = np.searchsorted(_LEVELS, np.arange(14), side="right").clip(1) - 1
_LATEST_MINUTES = 5.0
_RECENT_MINUTES = 30.0
_NORM_MINUTES = 25.0
_QUICK_RETURN = 40 * 60.0

_CROWD = record(
    minute="i8",
    at_level=("f8", _DEPTH),
    latest=("f8", _DEPTH),
    returns="f8",
    quick_returns="f8",
    oddness="f8",  # of late, from 0 to 1
)
_NORM = record(
    minute="i8",
    minutes="i8",
    total="f8",
    at_level=("f8", _DEPTH),
    on_odd="f8",
    returns="f8",
    to_same="f8",  # returns to the target of the device's last click
)
HAUNTS = record(last="i4", before="i4", held="f4")
"""The two latest targets of a device, as row numbers plus 1, and the strength last held against it."""


class Regulars:
    def __init__(self, state: State, target: Target, devices: Table) -> None:
        self._crowds = target.table.rows("crowd", _CROWD)
        self._haunts = devices.rows(f"{target.name}_haunts", HAUNTS)
        self._norm = state.zeros(f"{target.name}.activity_norm", 1, _NORM)

    def observe(self, columns: Columns, devices: Slots, target: TargetBatch, evidence: Evidence) -> None:
        rows = (self._crowds, self._haunts, self._norm)
        _observe(
            *rows, target.slots, devices, columns.clicks, target.repeats.gaps, target.facts, evidence.notes
        )


@inlined
def _age(crowd: Any, norm: Any, minute: int) -> None:
    if norm.minute != minute:
        # The norm must never lag behind the crowds, or a cold start or a drift would look like a botnet.
        norm.minutes += 1
        left = fade(minute - norm.minute, min(_NORM_MINUTES, norm.minutes / 2))
        norm.minute = minute
        norm.total *= left
        norm.on_odd *= left
        norm.returns *= left
        norm.to_same *= left
        for level in range(_DEPTH):
            norm.at_level[level] *= left
    minutes, crowd.minute = minute - crowd.minute, minute
    left, lately = fade(minutes, _RECENT_MINUTES), fade(minutes, _LATEST_MINUTES)
    for level in range(_DEPTH):
        crowd.at_level[level] *= left
        crowd.latest[level] *= lately
    crowd.returns *= left
    crowd.quick_returns *= left
    crowd.oddness *= math.sqrt(left)


@inlined
def _stays_among_odd(haunts: Any, row: int, crowds: Rows) -> float:
    """Near 0 for a device that also clicks on ordinary targets: a botnet goes only where it is paid."""
    if haunts.last != row + 1:
        haunts.last, haunts.before = row + 1, haunts.last
    return 1.0 if haunts.before == 0 else 0.1 + 0.9 * ramp(crowds[haunts.before - 1].oddness, 0.05, 0.3)


@inlined
def _survey(
    crowd: Any, norm: Any, level: int, fact: Any
) -> tuple[float, float, float, float, float, float, float]:
    """Hold a target's visitors against the norm, from the most active down to about this click's level.

    Gives how many are ordinary; the lift and the odds of the most crowded range of levels, with its share
    and the typical one; and the mean activity of the surplus visitors, with their share of all.
    """
    everyone = 0.0
    for other in range(_DEPTH):
        everyone += crowd.at_level[other]
    per_count = 1 / (norm.total + 1)
    ordinary = min(everyone, (crowd.at_level[0] + 1) / (norm.at_level[0] * per_count + 0.01))
    # A botnet's first clicks pass for ordinary ones, unless their delays give them away.
    ordinary = min(ordinary, everyone * (1 - fact.delay_oddness * max(0.5, 0.9 * fact.growth)))

    count = share = lift = observed = typical = odds = surplus = paced = 0.0
    for other in range(_DEPTH - 1, 0, -1):
        here, usual = crowd.at_level[other], norm.at_level[other] * per_count
        count, share = count + here, share + usual
        if here > ordinary * usual:
            surplus += here - ordinary * usual
            paced += (here - ordinary * usual) * _LEVELS[other]
        if other <= level + 1 and count > 4 and count > 1.5 * ordinary * share:
            surely = count - math.sqrt(count) - 2.5
            odds = max(odds, surely / (ordinary * share + 0.25) - 1)
            expected = (ordinary + everyone) / 2 * share + 0.25
            if surely > lift * expected:
                lift, observed, typical = surely / expected, count / everyone, share
    return ordinary, lift, odds, observed, typical, paced / surplus, surplus / everyone


@inlined
def _odds_at_level(crowd: Any, norm: Any, level: int, presence: float, ordinary: float) -> float:
    """The click's own level must be crowded too, and not only by a wave that has passed."""
    peers = crowd.at_level[level] - presence
    peers = min(peers - 0.7 * math.sqrt(peers), (crowd.latest[level] - presence) * 8)
    return float(peers / (ordinary * norm.at_level[level] / (norm.total + 1) + 0.05) - 1)


@inlined
def _faithfulness(norm: Any, visits: float) -> float:
    """How much it says that a device made visit after visit to odd targets only."""
    by_chance = (norm.to_same + 20) / (norm.returns + 20) + 2 * norm.on_odd / (norm.total + 1)
    each = 1 / min(1.0, float(by_chance) + 0.1)
    return 1.0 if visits < 2 else each if visits < 3 else min(5.0, each**2)


@inlined
def _hurry(crowd: Any, norm: Any, pace: float, grown: float) -> tuple[float, float]:
    """How fast the surplus visitors are, and how sudden, each from 0 to 1.

    In a flash crowd people look twice, and loyal readers come hourly. A botnet goes on, and faster.
    """
    quick = crowd.quick_returns / (crowd.returns + 3)
    fast = max(ramp(pace, 4.0, 5.5), ramp(pace, 3.0, 3.8) * ramp(quick, 0.65, 0.8))
    too_young = norm.returns < 0.002 * norm.total  # for anybody to have come back
    sudden = ramp(grown, 0.3, 0.7) * ramp(pace, 2.8, 3.5) * ramp(quick, 0.45, 0.62)
    return 0.0 if too_young else fast, sudden


@kernel
def _observe(
    crowds: Rows,
    all_haunts: Rows,
    norms: Rows,
    slots: Slots,
    devices: Slots,
    clicks: Rows,
    gaps: NDArray[np.float32],
    facts: Rows,
    notes: Notes,
) -> None:
    norm = norms[0]
    for i in range(len(clicks)):
        if devices[i] < 0:
            continue
        haunts = row_of(all_haunts, devices, i)
        if slots[i] < 0:
            continue
        click, fact, crowd = clicks[i], facts[i], row_of(crowds, slots, i)
        if crowd.minute != click.minute or norm.minute != click.minute:
            _age(crowd, norm, click.minute)
        to_same = haunts.last == (slots[i] >> 1) + 1
        exclusive = _stays_among_odd(haunts, slots[i] >> 1, crowds)

        # A farm's address is as active as a bot's device. One busy device alone makes no crowd.
        activity = 1.0 if click.crowded else max(click.visits, 0.7 * click.hour_clicks)
        activity = max(activity, fact.farmhands)
        level = _LEVEL_OF[min(13, int(activity))]
        presence = min(1.0, max(gaps[i] / (HOUR / 2), 2.5 / max(click.hour_clicks, fact.farmhands)))
        presence *= 1 - click.explained
        crowd.at_level[level] += presence
        crowd.latest[level] += presence
        if click.new_visit and click.visits > 1:
            crowd.returns += 1
            crowd.quick_returns += click.gap < _QUICK_RETURN
            norm.returns += fact.say * (1 - crowd.oddness) / click.visits
            norm.to_same += fact.say * (1 - crowd.oddness) / click.visits * to_same

        ordinary, lift, odds, observed, typical, pace, surplus = _survey(crowd, norm, level, fact)

        suspicion = 0.0
        if lift > 1.3:
            odd = ramp(lift, 1.3, 2.5)
            crowd.oddness = max(crowd.oddness, odd)
            own_odds = _odds_at_level(crowd, norm, level, presence, ordinary)
            odds = min(odds, own_odds) * exclusive * _faithfulness(norm, click.visits) * fact.delay_ratio
            fast, sudden = _hurry(crowd, norm, pace, fact.growth / surplus)
            guilt = odd * min(1.0, fast + sudden + fact.delay_oddness)
            # Counts are noisy, so a device that was found to belong is not let off at the next dip.
            strength = max(guilt * strength_of_odds(odds), min(guilt * 2, 0.93) * exclusive * haunts.held)
            strength -= notes[STRENGTH, DELAY, i]
            if sudden > 0 and sudden >= max(fast, fact.delay_oddness):
                note(notes, SURGE, i, strength, fact.hourly_visits, fact.hourly_visits * (1 - fact.growth))
            else:
                note(notes, REPEATERS, i, strength, 100 * observed, 100 * typical)
            suspicion = min(lift, own_odds + 1)
        strength = summed(notes, i)
        haunts.held = min(9.0, strength)
        click.explained = 0.99 * ramp(strength, 1.0, 4.0)
        # An odd crowd teaches the norm little more than would have been expected in its place.
        lesson = fact.say * presence / max(1.0, suspicion / 1.5)
        norm.at_level[level] += lesson
        norm.total += lesson
        norm.on_odd += lesson * ramp(crowd.oddness, 0.05, 0.3)
