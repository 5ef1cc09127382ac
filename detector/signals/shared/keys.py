"""What clicks are counted under."""

import numpy as np

from detector.state import columns
from detector.state.aggregators import DistinctCount
from detector.state.arrays import Floats, Mask
from detector.state.batch import id_of
from detector.state.hashing import Keys, pair_keys
from detector.state.inputs import Derived, Key, derived
from detector.units import DAY

FEW = 3
"""The publishers that a person keeps to. One device has fewer user agents: a browser's and an app's."""
MANY = 8
"""So many addresses or publishers take a crowd."""

# Rows for each row of the devices' table. Publishers and their like are counted in thousands.
_SOME, _THOUSANDS = 1 / 4, 1 / 16

sent_device_id, address_id, subnet_id = map(id_of, (columns.DEVICE, columns.ADDRESS, columns.SUBNET))
agent_id, publisher_id, campaign_id = map(id_of, (columns.AGENT, columns.PUBLISHER, columns.CAMPAIGN))

_SENT_ID = Key("sent_id", sent_device_id, rows=_SOME)


@derived(
    sent_device_id,
    DistinctCount("addresses", _SENT_ID, DAY, address_id),
    DistinctCount("agents", _SENT_ID, DAY, agent_id),
    DistinctCount("publishers", _SENT_ID, DAY, publisher_id),
)
def anonymous(ids: Keys, addresses: Floats, agents: Floats, publishers: Floats) -> Mask:
    """The click has no device id, or one that a crowd shares, as when a faulty app gives it to all users.

    Such an id comes with many addresses and several user agents. A bot that rotates proxies has only the
    addresses. Where one of the two fields is missing, many publishers take its place.
    """
    everywhere = (publishers >= MANY) & (addresses + agents > 0)
    scattered = np.where(addresses > 0, addresses >= MANY, everywhere)
    shared: Mask = scattered & np.where(agents > 0, agents >= FEW, everywhere)
    return shared | np.equal(ids, 0)


@derived(sent_device_id, anonymous, address_id, agent_id)
def device_id(ids: Keys, anonymous: Mask, addresses: Keys, agents: Keys) -> Keys:
    """An anonymous click's address and user agent are its fallback device."""
    pair_keys(addresses, agents, fallback := np.empty_like(ids))
    return np.where(anonymous, fallback, ids)


DEVICE = Key("device", device_id, rows=1)
ADDRESS = Key("address", address_id, rows=1 / 2)
SUBNET = Key("subnet", subnet_id, rows=_SOME)
AGENT = Key("agent", agent_id, rows=_THOUSANDS)
PUBLISHER = Key("publisher", publisher_id, rows=_THOUSANDS)
CAMPAIGN = Key("campaign", campaign_id, rows=_THOUSANDS)
STREAM = Key("stream", Derived(np.ones_like, device_id), rows=0)
"""One row for all clicks."""

DEVICE_PUBLISHER = Key("device_publisher", device_id, publisher_id, rows=1)
DEVICE_CAMPAIGN = Key("device_campaign", device_id, campaign_id, rows=1)
ADDRESS_PUBLISHER = Key("address_publisher", address_id, publisher_id, rows=1 / 2)
SUBNET_CAMPAIGN = Key("subnet_campaign", subnet_id, campaign_id, rows=_SOME)
