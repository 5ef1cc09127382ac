"""What a click can have in common with fraud. Each trait is a Boolean column of the reviewed table."""

from dataclasses import dataclass
from enum import Enum


class Rarity(float, Enum):
    """How seldom honest traffic is marked by a trait, as the most evidence that it can give, in nats."""

    COMMON = 1.0
    OCCASIONAL = 1.5
    UNUSUAL = 2.0
    SELDOM = 2.5
    RARE = 3.5
    EXTREME = 5.0
    INHUMAN = 12.0
    """No honest traffic comes near, so it convicts alone unless conversions speak against it."""


ENOUGH_DEVICES = 20
"""Among thousands of devices, a handful can be found that share any trait."""
HOUSEHOLD = 3
"""Devices. What fewer do may be one person's habit."""
RISES = ("surge", "steady_rise", "lasting_rise", "new_traffic")
"""The codes of a rise in a publisher's traffic."""
CROWD = "crowd"
"""The family of all that a viral link, a mailing or a new release of an app brings with it."""


@dataclass(frozen=True, slots=True)
class Trait:
    code: str
    family: str
    """Traits of one family can have one innocent cause, so only the strongest of them counts."""
    rarity: Rarity
    summary: str
    phrase: str
    """Completes "80% of these clicks ...". It holds no id, and may name the devices' `Limits`."""
    ramp: tuple[float, float] = (0.25, 0.7)
    """Of the clicks that would not usually have it, the shares at which it starts to count and is full."""
    proven: bool = False
    """It is itself a test of many clicks, so one device can show it."""
    devices: int | None = None

    @property
    def enough(self) -> int:
        """The devices that it takes to show it in full."""
        return self.devices or (0 if self.proven else ENOUGH_DEVICES)

    @property
    def commonest(self) -> float:
        """The usual share from which it marks nothing, like "never seen again" in a minute's clicks."""
        if self.rarity is Rarity.INHUMAN:
            return 1.0
        return 0.9 if self.rarity <= Rarity.OCCASIONAL or self.ramp[0] > 0.5 else 0.5


# Where two of a family weigh the same, the later is the one that counts.
TRAITS = (
    Trait(
        "inhuman_rate",
        "device",
        Rarity.INHUMAN,
        "Devices click more than a person can",
        "came from devices that clicked at least {limits.inhuman_day} times in a day, or "
        "{limits.inhuman_hour} in an hour",
        (0.5, 0.9),
        proven=True,
    ),
    Trait(
        "flagged_crowd",
        "device",
        Rarity.RARE,
        "A crowd comes and goes unlike a publisher's readers",
        "were flagged as they arrived, in a crowd that comes and goes unlike readers",
    ),
    Trait(
        "very_busy_devices",
        "device",
        Rarity.RARE,
        "Devices click dozens of times a day",
        "came from devices that clicked at least {limits.very_busy} times in a day",
        proven=True,
    ),
    Trait(
        "dominant_devices",
        "device",
        Rarity.RARE,
        "A few devices make much of the publisher's traffic",
        "came from devices or households that each made at least {dominant} clicks on this publisher, "
        "and few elsewhere",
        proven=True,
        devices=HOUSEHOLD,
    ),
    Trait(
        "busy_devices",
        "device",
        Rarity.RARE,
        "Devices click far more than others do",
        "came from devices that clicked at least {limits.busy} times in a day",
    ),
    Trait(
        "throwaway_devices",
        "device",
        Rarity.RARE,
        "Devices click many times in one sitting, and never return",
        "came from devices that clicked at least {throwaway} times in one sitting and were never seen again",
    ),
    Trait(
        "one_click_devices",
        "device",
        Rarity.RARE,
        "Every click comes from a new device",
        "came from devices that clicked once and were never seen again",
        (0.65, 0.92),
        devices=100,
    ),
    Trait(
        "repeat_devices",
        "device",
        Rarity.OCCASIONAL,
        "Devices keep coming back",
        "came from devices that made several visits",
    ),
    Trait(
        "sleepless_devices",
        "rhythm",
        Rarity.EXTREME,
        "Devices click round the clock",
        "came from devices that clicked in at least {sleepless} hours of one day",
        proven=True,
    ),
    Trait(
        "flagged_devices",
        "rhythm",
        Rarity.UNUSUAL,
        "The live pass flagged the devices again and again",
        "came from devices that had most of their clicks flagged as they arrived",
        proven=True,
    ),
    Trait(
        "timer_rhythm",
        "rhythm",
        Rarity.EXTREME,
        "Devices click as evenly as a timer",
        "came from devices that click as evenly as a timer",
        proven=True,
    ),
    Trait(
        "even_gaps",
        "rhythm",
        Rarity.RARE,
        "Devices click at even intervals",
        "came from devices that waited much the same time before each of their clicks",
    ),
    Trait(
        "volleys",
        "rhythm",
        Rarity.EXTREME,
        "Devices click several ads at once",
        "came from devices that click several different ads in the same moment",
        proven=True,
    ),
    Trait(
        "same_moment",
        "rhythm",
        Rarity.EXTREME,
        "Clicks follow another ad's in the same moment",
        "came within {volley} s of the same device's click on another ad",
    ),
    Trait(
        "ring_devices",
        "ring",
        Rarity.EXTREME,
        "Many publishers share the same devices",
        "came from devices that this publisher shares with a ring of at least {ring} others",
    ),
    Trait(
        "shared_devices",
        "ring",
        Rarity.RARE,
        "A few publishers share the same devices",
        "came from devices that also click on the same few other publishers",
    ),
    Trait(
        "few_addresses",
        "network",
        Rarity.RARE,
        "Many devices click from a few addresses",
        "came from a few addresses, each with many devices on this publisher",
    ),
    Trait(
        "churning_addresses",
        "network",
        Rarity.EXTREME,
        "Addresses send a stream of new device ids",
        "came from addresses with dozens of device ids in a day, of which hardly any came back",
        proven=True,
    ),
    Trait(
        "few_networks",
        "network",
        Rarity.RARE,
        "Clicks come from a few unusual networks",
        "came from a few networks that other publishers' visitors hardly use",
    ),
    Trait(
        "listed_networks",
        "network",
        Rarity.UNUSUAL,
        "Clicks come from listed networks",
        "came from networks on a list",
    ),
    Trait(
        "changing_networks",
        "network",
        Rarity.RARE,
        "Devices keep changing network",
        "came from devices that are on another network at nearly every click",
    ),
    Trait(
        "scripts",
        "agent",
        Rarity.INHUMAN,
        "Clicks come from declared scripts",
        "came from software that declares itself a script",
        (0.5, 0.9),
        proven=True,
    ),
    Trait(
        "outdated_browsers",
        "agent",
        Rarity.RARE,
        "Clicks come from outdated browsers",
        "came from outdated browsers",
    ),
    Trait(
        "few_user_agents",
        CROWD,
        Rarity.COMMON,
        "Clicks share a few unusual user agents",
        "had one of a few user agents that are rare elsewhere",
    ),
    Trait(
        "one_visit_devices",
        CROWD,
        Rarity.COMMON,
        "Devices never come back",
        "came from devices that made one visit and were never seen again",
    ),
    Trait(
        "no_device_id", CROWD, Rarity.COMMON, "Clicks carry no device id", "carried no device id of their own"
    ),
    Trait("no_impression", CROWD, Rarity.COMMON, "Clicks have no impression", "had no impression"),
    Trait(
        "bursts", CROWD, Rarity.OCCASIONAL, "Clicks come in short bursts", "came in bursts of a few minutes"
    ),
    Trait(
        "at_night",
        "night",
        Rarity.UNUSUAL,
        "Clicks come at night as they do by day",
        "came in the hours when their country is asleep",
        (0.05, 0.15),
    ),
    Trait(
        "campaign_hounded",
        "aim",
        Rarity.EXTREME,
        "Sources click one campaign over and over",
        "came from sources that sought out one campaign at least {hounding} times, and clicked little else",
        proven=True,
    ),
    Trait(
        "campaign_sought",
        "aim",
        Rarity.RARE,
        "Sources seek out one campaign",
        "came from sources that keep clicking one campaign, and little else",
    ),
    Trait(
        "hasty_devices",
        "delay",
        Rarity.UNUSUAL,
        "Devices click far sooner than other visitors do",
        "came from devices that time after time clicked far sooner after the ad than other visitors",
        proven=True,
    ),
    Trait(
        "impossible_timing",
        "delay",
        Rarity.RARE,
        "Clicks come before a person could react",
        "came before the ad was shown, or sooner than a person can react",
    ),
    Trait(
        "denied",
        "list",
        Rarity.INHUMAN,
        "Clicks come from denied sources",
        "came from sources on a deny list",
        (0.5, 0.9),
        proven=True,
    ),
)

CODES = [trait.code for trait in TRAITS]
