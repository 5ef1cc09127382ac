"""How much a device clicks, and how much of that can be held against one person."""

import numpy as np

from detector.signals.shared import keys
from detector.signals.shared.keys import FEW, MANY
from detector.state.aggregators import DecayedSum, DistinctCount, WindowedCount
from detector.state.arrays import Floats, Mask
from detector.state.hashing import Keys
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


@derived(keys.publisher_id, publisher_share)
def publishers_differ(publisher: Keys, share: Floats) -> Mask:
    """False where the publisher is missing, or has most of the traffic: going there then says nothing."""
    return np.not_equal(publisher, 0) & (share < 1 / 2)


@derived(address_agents, agent_share)
def _common_agent(agents: Floats, share: Floats) -> Mask:
    """The user agent is no sign of a single machine: it is missing, everybody's, or one of the address's."""
    return np.not_equal(agents, 1) | (share > 1 / 2)


@derived(_common_agent, device_publishers, address_agents)
def _varied(common_agent: Mask, publishers: Floats, agents: Floats) -> Mask:
    return common_agent & (np.maximum(publishers, agents) >= MANY)


@derived(keys.anonymous, _varied, hourly_clicks, address_clicks, agent_share)
def one_person(anonymous: Mask, varied: Mask, clicks: Floats, at_address: Floats, share: Floats) -> Mask:
    """False for a fallback device that many people share, as they do behind a gateway.

    It is as varied as a crowd, or the address's other clicks predict about this many with its user agent.
    """
    predicted = (at_address - clicks) * np.maximum(share, 1 / MANY**2) / (1 - share)
    return ~(anonymous & (varied | (FEW * predicted >= clicks)))


@derived(one_person, keys.anonymous, _common_agent, publishers_differ)
def personal(one_person: Mask, anonymous: Mask, common_agent: Mask, publishers_differ: Mask) -> Floats:
    """The part of a device's counts that is one person's. Where nothing could show a crowd, assume one."""
    unknown = anonymous & common_agent & ~publishers_differ
    return np.where(unknown, np.float32(1 / MANY), np.float32(1)) * one_person


@derived(personal, device_publishers)
def discount(personal: Floats, publishers: Floats) -> Floats:
    """The same, and less for a keen person: one who goes to many places may click twice as much."""
    factor: Floats = personal * np.maximum(np.sqrt(FEW / np.maximum(publishers, FEW)), 1 / 2)
    return factor
