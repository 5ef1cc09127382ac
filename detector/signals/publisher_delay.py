"""A botnet whose devices each wait a set time between the impression and the click."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared.activity import (
    one_person,
)
from detector.signals.shared.crowds import Crowd, crowd
from detector.signals.shared.timing import delay, delay_change, device_gap, hasty
from detector.state.arrays import Floats, Mask
from detector.state.inputs import derived

_SHORTEST_VIDEO = 5  # seconds; an ad that cannot be skipped makes people's delays as alike as a script's


@derived(delay, delay_change, hasty, device_gap, one_person)
def _same_again(delay: Floats, change: Floats, hasty: Mask, gap: Floats, one_person: Mask) -> Mask:
    # Two clicks on one impression have much the same delay too.
    return (change < 1 / 2) & (delay < _SHORTEST_VIDEO) & (gap > delay) & ~hasty & one_person


@signal(
    crowd("timed_visits", _same_again),
    _same_again,
    limit=0.1,  # of visits; the simulated rush after a push notification reaches 0.06
    basis=Basis.CROWD,
    entity="publisher",
    needs=("publisher_id", "impression_time"),
    summary="Many of a publisher's visitors wait the same short time before every click",
    text="{observed:.0f}% of this publisher's recent visitors wait the same few seconds before each click, "
    "as scripts do, against {typical:.1f}% on other publishers. This device is one of them",
)
def publisher_delay(timed: Crowd, same_again: Mask) -> Evidence:
    return Evidence(timed.excess * same_again, timed.percent, timed.percent_elsewhere)
