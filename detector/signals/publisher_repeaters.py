"""A botnet: devices that each click too little to stand out, and that make up much of one audience.

Only the devices that take part are charged, so the publisher's ordinary visitors stay valid.
"""

import numpy as np

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import (
    one_person,
    recent_clicks,
)
from detector.signals.shared.crowds import Crowd, crowd
from detector.signals.shared.keys import MANY
from detector.signals.shared.timing import delay, delay_change
from detector.state.aggregators import WindowedCount
from detector.state.arrays import Floats, Mask
from detector.state.inputs import Derived, derived
from detector.units import HOUR

_BUSY = 5  # clicks in an hour; a session of a simulated rewarded game has up to 3
_REWARDED_VIDEO = 15  # seconds, at the least


@derived(delay, delay_change)
def _unprompted(delay: Floats, change: Floats) -> Mask:
    """A game pays its players to watch video after video, and each click comes as a video ends."""
    return ~((delay >= _REWARDED_VIDEO) & (change < 1 / 4))


_busy = Derived(lambda clicks: clicks >= _BUSY, WindowedCount("unprompted", keys.DEVICE, HOUR, _unprompted))


@signal(
    crowd("busy_visits", _busy),
    recent_clicks,
    one_person,
    limit=1 / 4,  # a device's third click if a quarter of the visits are busy; its seventh if a twentieth
    basis=Basis.CROWD,
    entity="publisher",
    needs=("publisher_id",),
    summary="Far more of a publisher's visitors click again and again than on other publishers",
    text=f"{{observed:.0f}}% of this publisher's recent visitors clicked {_BUSY} or more ads in an hour, "
    "against {typical:.1f}% on other publishers. This device has clicked {detail:,.0f} or more in 3 h",
)
def publisher_repeaters(busy: Crowd, clicks: Floats, one_person: Mask) -> Evidence:
    # Many people click twice, and a keen one must not be charged for a handful of busy neighbours.
    repeats = (np.clip(clicks, 2, MANY) - 2) * one_person
    return Evidence(repeats * busy.excess, busy.percent, busy.percent_elsewhere, clicks)
