"""How much a device clicks, and how much of that can be held against one person."""

import numpy as np

from detector.signals.shared import keys
from detector.signals.shared.keys import FEW, MANY
from detector.state.aggregators import DecayedSum, DistinctCount, WindowedCount
from detector.state.arrays import Floats, Mask
from detector.state.inputs import Derived, Input, Key, derived
from detector.units import DAY, HOUR

RECENT = 3 * HOUR
"""Longer than one sitting, and shorter than the time between a regular's sittings."""

hourly_clicks = WindowedCount("clicks", keys.DEVICE, HOUR)
recent_clicks = WindowedCount("clicks", keys.DEVICE, RECENT)
daily_clicks = WindowedCount("clicks", keys.DEVICE, DAY)
device_publishers = DistinctCount("publishers", keys.DEVICE, DAY, keys.publisher_id)
clicks_on_publisher = WindowedCount("clicks", keys.DEVICE_PUBLISHER, RECENT)
clicks_on_campaign = WindowedCount("clicks", keys.DEVICE_CAMPAIGN, RECENT)
address_clicks = WindowedCount("clicks", keys.ADDRESS, HOUR)
address_agents = DistinctCount("agents", keys.ADDRESS, DAY, keys.agent_id)
subnet_clicks = WindowedCount("clicks", keys.SUBNET, DAY)
subnet_publishers = DistinctCount("publishers", keys.SUBNET, DAY, keys.publisher_id)

arrived = Derived(lambda clicks: clicks == 1, clicks_on_publisher)
"""The device's first recent click on this publisher."""


@derived(hourly_clicks)
def weight(clicks: Floats) -> Floats:
    """Adds up to about the same for a busy device as for a quiet one, so that a flood moves no baseline."""
    weights: Floats = (clicks > 0) / np.maximum(clicks, 1) ** 2
    return weights


_all_devices = DecayedSum("devices", keys.STREAM, RECENT, weight)


def _share(key: Key) -> Input:
    """The key's share of recent devices."""
    return Derived(
        lambda own, everyone: own / (everyone + 1), DecayedSum("devices", key, RECENT, weight), _all_devices
    )


agent_share, publisher_share, campaign_share = map(_share, (keys.AGENT, keys.PUBLISHER, keys.CAMPAIGN))


def focus(on_target: Floats, in_all: Floats, share: Floats) -> Floats:
    """1 for a source that clicks only on this target, and 0 where the target's `share` explains that."""
    return np.maximum(on_target / np.maximum(in_all, np.maximum(on_target, 1)) - share, 0) ** 2


@derived(keys.anonymous, hourly_clicks, address_clicks, agent_share, address_agents, device_publishers)
def one_person(
    anonymous: Mask, clicks: Floats, at_address: Floats, share: Floats, agents: Floats, publishers: Floats
) -> Mask:
    """False for a fallback device that many people may share, as they do behind a gateway.

    Either the address's other clicks predict about this many with this user agent, or the clicks go to many
    publishers and the user agent is no sign of a single machine.
    """
    predicted = (at_address - clicks) * np.maximum(share, 1 / MANY**2) / (1 - share)
    common_agent = (agents != 1) | (share > 1 / 2)
    crowded: Mask = (FEW * predicted >= clicks) | (publishers >= MANY) & common_agent
    return ~(anonymous & crowded)


@derived(one_person, device_publishers)
def discount(one_person: Mask, publishers: Floats) -> Floats:
    """A factor for a device's counts: a keen person goes to many places, and may click twice as much."""
    return np.where(one_person, np.maximum(np.sqrt(FEW / np.maximum(publishers, FEW)), 1 / 2), 0)
