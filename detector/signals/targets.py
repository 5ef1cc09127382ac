"""Publishers and campaigns, the two things that a click is on, and what can be odd about their audiences.

An odd audience is charged only to the clicks that take part in it, so that the same target's ordinary
visitors stay clean.
"""

from typing import NamedTuple

import numpy as np

from detector.signals.evidence import Feature
from detector.signals.focus import Focus, Repeats
from detector.state.arrays import Rows, State, record
from detector.state.columns import PUBLISHER, Columns
from detector.state.hashing import Keys
from detector.state.table import Slots, Table


def _audience_features(target: str) -> tuple[Feature, ...]:
    return (
        Feature(
            f"{target}_repeaters", target, (f"{target}_id",),
            f"A crowd keeps coming back to one {target}, too fast or too alike for loyal readers",
            f"{{observed:.0f}}% of this {target}'s recent visitors come back about as often as this one; "
            "{typical:.1f}% is typical",
            harmless=0.5, unit=1,
        ),
        Feature(
            f"{target}_delay", target, (f"{target}_id", "impression_time"),
            f"Too many of a {target}'s clicks come at one delay after the impression",
            f"{{observed:.0f}}% of this {target}'s recent visits came about as long after the impression "
            "as this click; up to {typical:.1f}% would be normal",
            harmless=0.5, unit=1,
        ),
    )  # fmt: skip


# A campaign grows whenever its budget does, so only a publisher's growth is evidence.
CAMPAIGN_FEATURES = _audience_features("campaign")
PUBLISHER_FEATURES = (
    *_audience_features("publisher"),
    Feature(
        "publisher_surge", "publisher", ("publisher_id",),
        "A publisher grew suddenly, by devices that come back quickly and go nowhere else",
        "This publisher has about {observed:,.0f} visits an hour where its past suggests {typical:,.0f}, "
        "and the growth is from devices like this one, which keep coming back",
        harmless=0.5, unit=1,
    ),
    Feature(
        "publisher_strangers", "publisher", ("publisher_id", "ip", "device_id"),
        "A publisher grew, and stayed so, by new devices at new addresses alone",
        "This publisher has about {observed:,.0f} clicks an hour from new devices at new addresses "
        "where its past suggests {typical:,.0f}, and no more than usual from anybody else",
        harmless=0.5, unit=1,
    ),
)  # fmt: skip
REPEATERS, DELAY, SURGE, STRANGERS = range(len(PUBLISHER_FEATURES))

# What each step learns about a click's target and later steps use.
_FACTS = record(
    # from concentration
    share="f4",  # of recent visitors
    farmhands="f4",  # devices that the click's address sends here, if it sends them hardly anywhere else
    # from growth
    say="f4",
    hourly_visits="f4",
    growth="f4",  # the part of its traffic that its past does not explain
    # from delays
    delay_oddness="f4",  # from 0 to 1
    delay_habit="f4",  # 1 where the target's honest delays are all much like this one
    delay_ratio="f4",  # how much likelier this delay is for an odd crowd than for ordinary visitors
)
_ROW_BYTES = 900  # all that is kept per target, most of it the spread of delays


class TargetBatch(NamedTuple):
    keys: Keys
    slots: Slots
    repeats: Repeats
    facts: Rows


class Target:
    def __init__(self, state: State, name: str, field: int, share: float) -> None:
        self.name, self.field = name, field
        self.features = PUBLISHER_FEATURES if field == PUBLISHER else CAMPAIGN_FEATURES
        self.table = Table(state, name, share, _ROW_BYTES)
        self._focus = Focus(state, f"device_{name}", field)

    def observe(self, columns: Columns) -> TargetBatch:
        keys, facts = columns.keys[self.field], np.zeros(columns.count, _FACTS)
        return TargetBatch(keys, self.table.locate(keys), self._focus.observe(columns), facts)
