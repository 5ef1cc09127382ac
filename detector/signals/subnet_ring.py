"""Bots in a data centre that work for a ring of small publishers.

A town's readers keep to one publisher, and a carrier's customers go to many. These take turns on a few.
"""

import numpy as np

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import arrived, publisher_share, subnet_clicks, subnet_publishers
from detector.signals.shared.keys import MANY
from detector.state.aggregators import DistinctCount, Previous, WindowedCount
from detector.state.arrays import Floats, Mask
from detector.state.hashing import Keys, changed
from detector.state.inputs import derived
from detector.units import DAY


@derived(keys.publisher_id, Previous("publisher", keys.SUBNET, keys.publisher_id), arrived)
def _turn(publisher: Keys, previous: Keys, arrived: Mask) -> Mask:
    return changed(publisher, previous) & arrived


@signal(
    WindowedCount("turns", keys.SUBNET, DAY, _turn),
    subnet_clicks,
    subnet_publishers,
    DistinctCount("addresses", keys.SUBNET, DAY, keys.address_id),
    publisher_share,
    limit=15,  # turns for each publisher; a simulated privacy relay reaches 11
    basis=Basis.ORIGIN,
    entity="subnet",
    needs=("ip", "publisher_id"),
    summary="Many devices in one subnet take turns on a few small publishers, and go nowhere else",
    text="At least {observed:,.0f} clicks in 24 h came from this subnet, and all went to the same few small "
    "publishers (about {detail:.0f}); so many people would visit dozens",
)
def subnet_ring(
    turns: Floats, clicks: Floats, publishers: Floats, addresses: Floats, share: Floats
) -> Evidence:
    # A few addresses may be the servers of sister sites. A large publisher is on everybody's way.
    ring = (publishers > 1) & (publishers < MANY) & (addresses >= MANY) & (share < 1 / MANY)
    return Evidence(turns / np.maximum(publishers, 1) * ring, clicks, typical=1, detail=publishers)
