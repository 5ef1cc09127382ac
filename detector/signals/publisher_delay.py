"""A botnet whose devices each wait a set time between the impression and the click."""

from typing import Any

import numpy as np

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import (
    one_person,
)
from detector.signals.shared.crowds import Crowd, crowd
from detector.signals.shared.timing import delay, device_gap, hasty, longest_delay
from detector.state.aggregators import (
    Previous,
)
from detector.state.arrays import Floats, Mask
from detector.state.hashing import Keys
from detector.state.inputs import derived
from detector.units import MICROS

_SHORTEST_VIDEO = 5  # seconds; an ad that cannot be skipped makes people's delays as alike as a script's
_ALIKE = 2**0.5  # as a ratio: half an octave


@derived(delay, longest_delay)
def _delay_us(delay: Any, longest: Any) -> Keys:
    """0 unless it is known exactly."""
    return np.where((delay == longest) & (delay > 0), delay * MICROS, 0).astype(np.int64)


@derived(_delay_us, Previous("delay", keys.DEVICE, _delay_us), hasty, one_person, device_gap)
def _same_again(delay_us: Keys, previous_us: Keys, hasty: Mask, one_person: Mask, gap: Floats) -> Mask:
    alike = np.maximum(delay_us, previous_us) < _ALIKE * np.minimum(delay_us, previous_us)
    again: Mask = alike & (delay_us < _SHORTEST_VIDEO * MICROS) & ~hasty & one_person
    # Two clicks on one impression have much the same delay too.
    return again & (gap * MICROS > delay_us)


@signal(
    crowd("timed_visits", _same_again),
    _same_again,
    limit=0.1,  # of visits; simulated games full of accidental taps reach half of it
    basis=Basis.CROWD,
    entity="publisher",
    needs=("publisher_id", "impression_time"),
    summary="Many of a publisher's visitors wait the same short time before every click",
    text="{observed:.0f}% of this publisher's recent visitors wait the same few seconds before each click, "
    "as scripts do, against {typical:.1f}% on other publishers. This device is one of them",
)
def publisher_delay(timed: Crowd, same_again: Mask) -> Evidence:
    return Evidence(timed.excess * same_again, timed.percent, timed.percent_elsewhere)
