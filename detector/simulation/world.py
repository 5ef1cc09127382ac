"""Clicks as compact records. A kind of traffic drafts what is special about it; the world fills the rest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.simulation.addresses import Addresses, Internet
from detector.simulation.chance import Floats, Keys, below, unit
from detector.simulation.inventory import Inventory

Records = NDArray[np.void]

OPEN = -1
# What is sent as the device id: the device's own, nothing, or a placeholder numbered from 2.
OWN_ID, NO_ID = 0, 1
ID_STYLES = 5

_RECORD = np.dtype(
    [
        ("time", "f8"),
        ("delay", "f8"),
        ("click", "u8"),
        ("device", "u8"),
        ("visit", "u8"),
        ("high", "u8"),
        ("low", "u8"),
        ("publisher", "i8"),
        ("campaign", "i8"),
        ("software", "u8"),
        ("agent", "i2"),
        ("id_style", "i2"),
        ("label", "i2"),
        ("guilty", "?"),
        ("placement", "i4"),
        ("quality", "f4"),
        ("conversion_rate", "f4"),
        ("lag", "f4"),
    ],
    align=True,
)
_UNSET = {
    **dict.fromkeys(("publisher", "campaign", "agent", "id_style", "placement"), OPEN),
    **dict.fromkeys(("delay", "conversion_rate", "lag"), np.nan),
    "quality": 1,
}


def draft(time: Floats, device: Keys, address: Addresses | None = None, **chosen: Any) -> Records:
    """Clicks with any of the record's fields chosen, each by an array or one value for all.

    `visit` keeps clicks on one publisher; `software` is the key that picks the user agent, the device's
    own unless given; `delay` is the seconds since the impression. Where there are conversions, `quality`
    scales their usual rate, `conversion_rate` replaces it, and `lag` is the seconds that one takes.
    """
    records = np.zeros(len(time), _RECORD)
    return amend(records, address, **_UNSET | {"time": time, "device": device, "software": device} | chosen)


def amend(records: Records, address: Addresses | None = None, **chosen: Any) -> Records:
    """Choose more fields of a draft, in place."""
    for field, value in ((address._asdict() if address else {}) | chosen).items():
        records[field] = value
    return records


def split_at(records: Records, time: float) -> tuple[Records, Records]:
    """Those before a time and the rest, both in time order."""
    order = np.argsort(records["time"], kind="stable")
    due = np.searchsorted(records["time"][order], time)
    return records.take(order[:due]), records.take(order[due:])


def joined(parts: list[Records]) -> Records:
    # As opaque rows: numpy copies a structured array field by field, which is several times slower.
    return np.concatenate([np.empty(0, _OPAQUE), *(part.view(_OPAQUE) for part in parts)]).view(_RECORD)


_OPAQUE = np.dtype((np.void, _RECORD.itemsize))


class World:
    """The inventory and the networks that all kinds of traffic share."""

    def __init__(self, seed: int, rate: float) -> None:
        publishers, campaigns = np.clip([70 * rate**0.42, 40 * rate**0.36], (70, 40), (9000, 3000))
        self.inventory = Inventory(np.random.default_rng([seed, 0]), int(publishers), int(campaigns))
        self.internet = Internet(seed, rate)

    def complete(self, records: Records, rng: np.random.Generator) -> None:
        """Settle every open field as an honest person would."""
        time, device = records["time"].copy(), records["device"].copy()
        records["click"] = click = rng.integers(2**64, size=len(records), dtype=np.uint64)
        visit = np.where(records["visit"] == 0, click, records["visit"])

        def settle(field: str, usual: NDArray[Any]) -> NDArray[Any]:
            records[field] = value = np.where(records[field] == OPEN, usual, records[field])
            return value

        publisher = settle("publisher", self.inventory.publisher_for(device, visit, time))
        settle("campaign", self.inventory.campaign_for(rng, device, publisher, time))
        settle("id_style", np.where(unit("hides", device) < 0.03, hidden_id(device), OWN_ID))

        reported = self.inventory.times_impressions[publisher] & (rng.random(len(records)) > 0.005)
        usual_delay = self.inventory.delay_for(rng, device, publisher)
        delay = np.where(np.isnan(records["delay"]), usual_delay, records["delay"])
        records["delay"] = np.where(reported, delay, np.nan)

        unplaced = records["low"] == 0
        for half, usual in self.internet.wherever(device, time)._asdict().items():
            records[half] = np.where(unplaced, usual, records[half])


def hidden_id(device: Keys) -> NDArray[np.int64]:
    """The id style of a device that does not tell its own."""
    return NO_ID + below(ID_STYLES - 1, "placeholder", device)
