"""A farm of phones that reset their device ids."""

import numpy as np

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import RECENT, address_agents, publishers_differ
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
    publishers_differ, DistinctCount("publishers", keys.ADDRESS, RECENT, keys.publisher_id), address_agents
)
def _narrow(publishers_differ: Mask, publishers: Floats, agents: Floats) -> Mask:
    """A crowd goes to more than a few publishers. Where that cannot show, it has more than one user agent."""
    return np.where(publishers_differ, publishers <= FEW + 1, agents == 1)


@signal(
    WindowedCount("new_ids", keys.ADDRESS, HOUR, _new),
    DecayedSum("new_ids", keys.ADDRESS, DAY, _new),
    DecayedSum("returns", keys.ADDRESS, DAY, _returned),
    _narrow,
    _returned,
    limit=16,  # a simulated office in a country with few publishers reaches 10
    basis=Basis.ORIGIN,
    entity="address",
    needs=("ip", "device_id"),
    summary="One address sends a stream of new device ids that never return",
    text="At least {observed:,.0f} device ids that were never seen before came from this one address in 1 h, "
    "and hardly any came back; 1 is typical",
)
def address_churn(hourly: Floats, daily: Floats, returns: Floats, narrow: Mask, returned: Mask) -> Evidence:
    short_lived = np.minimum(hourly, daily / (1 + _VISITS_PER_RETURN * returns))
    return Evidence(short_lived * (narrow & ~returned), hourly, typical=1)
