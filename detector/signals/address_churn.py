"""A farm of phones that reset their device ids."""

import numpy as np

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import RECENT, address_agents, publisher_share
from detector.signals.shared.keys import FEW
from detector.signals.shared.timing import device_gap
from detector.state.aggregators import DecayedSum, DistinctCount, WindowedCount
from detector.state.arrays import Floats, Mask
from detector.state.inputs import Derived, derived
from detector.state.table import new_keys
from detector.units import DAY, HOUR, MINUTE

_BREAK = 10 * MINUTE  # longer than a farm keeps an id
_VISITS_PER_RETURN = 15  # in simulated audiences, at least one visit in so many is by a known device

_new = Derived(lambda slots, anonymous: new_keys(slots) & ~anonymous, keys.DEVICE, keys.anonymous)
_returned = Derived(lambda gap, anonymous: (gap > _BREAK) & ~anonymous, device_gap, keys.anonymous)


@derived(
    DistinctCount("publishers", keys.ADDRESS, RECENT, keys.publisher_id), address_agents, publisher_share
)
def _variety(publishers: Floats, agents: Floats, share: Floats) -> Floats:
    """Publishers tell a crowd from a farm. Where most people go to the same one, user agents must."""
    return np.where((publishers > 0) & (share < 1 / 2), publishers, agents)


@signal(
    WindowedCount("new_ids", keys.ADDRESS, HOUR, _new),
    DecayedSum("new_ids", keys.ADDRESS, DAY, _new),
    DecayedSum("returns", keys.ADDRESS, DAY, _returned),
    _variety,
    _returned,
    limit=9,  # more than a household has devices
    basis=Basis.ORIGIN,
    entity="address",
    needs=("ip", "device_id"),
    summary="One address sends a stream of new device ids that never return",
    text="At least {observed:,.0f} device ids that were never seen before came from this one address in 1 h, "
    "and hardly any came back; 1 is typical",
)
def address_churn(
    hourly: Floats, daily: Floats, returns: Floats, variety: Floats, returned: Mask
) -> Evidence:
    narrow = (variety > 0) & (variety <= FEW + 1)
    short_lived = np.minimum(hourly, daily / (1 + _VISITS_PER_RETURN * returns))
    return Evidence(short_lived * (narrow & ~returned), hourly, typical=1)
