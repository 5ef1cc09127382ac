"""Clicks as compact records. A kind of traffic drafts what is special about it; the world fills the rest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.simulation.addresses import Addresses, Internet
from detector.simulation.chance import Floats, Keys, below, unit
from detector.simulation.market import Market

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
        ("crawler", "i2"),
        ("id_style", "i2"),
        ("label", "i4"),
    ]
)


def draft(time: Floats, device: Keys, address: Addresses | None = None, **chosen: Any) -> Records:
    """Clicks with any of the record's fields chosen, each by an array or one value for all.

    `visit` keeps clicks on one publisher; `software` is the key that picks the user agent, the device's
    own unless given; `delay` is the seconds since the impression.
    """
    records = np.zeros(len(time), _RECORD)
    given = {"time": time, "device": device, "software": device, **(address._asdict() if address else {})}
    unset = {"delay": np.nan, "publisher": OPEN, "campaign": OPEN, "crawler": OPEN, "id_style": OPEN}
    for field, value in (unset | given | chosen).items():
        records[field] = value
    return records


def joined(parts: list[Records]) -> Records:
    # As opaque rows: numpy copies a structured array field by field, which is several times slower.
    return np.concatenate([np.empty(0, _OPAQUE), *(part.view(_OPAQUE) for part in parts)]).view(_RECORD)


_OPAQUE = np.dtype((np.void, _RECORD.itemsize))


class World:
    """The market and the networks that all kinds of traffic share."""

    def __init__(self, seed: int, rate: float) -> None:
        self.market = Market(np.random.default_rng([seed, 0]), rate)
        self.internet = Internet(seed, rate)

    def complete(self, records: Records, rng: np.random.Generator) -> None:
        """Settle every open field as an honest person would."""
        time, device = records["time"].copy(), records["device"].copy()
        records["click"] = click = rng.integers(2**64, size=len(records), dtype=np.uint64)
        visit = np.where(records["visit"] == 0, click, records["visit"])

        def settle(field: str, usual: NDArray[Any]) -> NDArray[Any]:
            records[field] = value = np.where(records[field] == OPEN, usual, records[field])
            return value

        publisher = settle("publisher", self.market.publisher_for(device, visit, time))
        settle("campaign", self.market.campaign_for(rng, device, publisher, time))
        settle("id_style", np.where(unit("hides", device) < 0.03, hidden_id(device), OWN_ID))

        reported = self.market.times_impressions[publisher] & (rng.random(len(records)) > 0.005)
        usual_delay = self.market.delay_for(rng, device, publisher)
        delay = np.where(np.isnan(records["delay"]), usual_delay, records["delay"])
        records["delay"] = np.where(reported, delay, np.nan)

        unplaced = records["low"] == 0
        for half, usual in self.internet.wherever(device, time)._asdict().items():
            records[half] = np.where(unplaced, usual, records[half])


def hidden_id(device: Keys) -> NDArray[np.int64]:
    """The id style of a device that does not tell its own."""
    return NO_ID + below(ID_STYLES - 1, "placeholder", device)
