"""Records become text columns here, in one way for every label."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.events.batch import FIELDS
from detector.simulation.chance import Keys, below, key
from detector.simulation.inventory import Inventory
from detector.simulation.people import COUNTRIES, IOS, country_of, platform_of
from detector.simulation.software import USER_AGENTS, agent_for
from detector.simulation.world import OPEN, OWN_ID, Records

COLUMNS = pl.Schema({**FIELDS, "label": pl.String()})

# By id style. The last is what a faulty SDK sends from every phone: it looks like any other id.
_PLACEHOLDERS = pl.Series(
    [None, None, "00000000-0000-0000-0000-000000000000", "unknown", "9774d56d-682e-449c-8f1b-5d0c3e7a21b4"]
)
_HEX_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)
_SYLLABLES = ("ka", "lo", "mi", "ne", "pu", "ra", "so", "ti", "vu", "ze")


class Renderer:
    def __init__(
        self, inventory: Inventory, labels: Sequence[str], start: float, agents: pl.Series = USER_AGENTS
    ) -> None:
        self._inventory, self._agents = inventory, agents
        # Salted with the start, so that a second live run into one topic repeats no click id.
        self._click_salt = int(key(int(start * 1000))[0] >> 1)
        self._labels, self._countries = pl.Series(labels), pl.Series(COUNTRIES)
        self._publishers = "p" + pl.Series(inventory.publisher_numbers).cast(pl.String)
        self._campaigns = "c" + pl.Series(inventory.campaign_numbers).cast(pl.String)
        names = ["".join(_SYLLABLES[int(digit)] for digit in str(n)) for n in inventory.publisher_numbers]
        self._referrers = pl.Series(
            [
                None if app else f"https://{name}.example/"
                for name, app in zip(names, inventory.is_app, strict=True)
            ],
            dtype=pl.String,
        )
        self._octet_pairs = pl.Series([f"{n >> 8}.{n & 255}" for n in range(2**16)])
        self._hextets = pl.Series([f"{n:x}" for n in range(2**16)])

    def frame(self, records: Records) -> pl.DataFrame:
        device, publisher, campaign = (records[name].copy() for name in ("device", "publisher", "campaign"))
        platform = platform_of(device)
        agent = agent_for(records["software"], platform, self._inventory.is_app[publisher].astype(np.int64))
        time_ms = pl.Series(np.floor(records["time"] * 1000)).cast(pl.Int64)
        delay_ms = pl.Series(np.round(records["delay"] * 1000), nan_to_null=True).cast(pl.Int64)
        columns = {
            "timestamp": time_ms * 1000,
            "impression_time": (time_ms - delay_ms) * 1000,
            "ip": self._addresses(records["high"], records["low"]),
            "device_id": _device_ids(device, platform == IOS, records["id_style"]),
            "click_id": self.click_ids(records["click"]),
            "user_agent": self._agents.gather(np.where(records["agent"] == OPEN, agent, records["agent"])),
            "publisher_id": self._publishers.gather(publisher),
            "campaign_id": self._campaigns.gather(campaign),
            "country": self._countries.gather(country_of(device)),
            "referrer": self._referrers.gather(publisher),
            "cost": self._inventory.cost_of(records["click"], device, publisher, campaign),
            "label": self._labels.gather(records["label"].copy()),
        }
        return pl.DataFrame(columns, schema=COLUMNS)

    def click_ids(self, click: Keys) -> pl.Series:
        return _text(_hex(key(self._click_salt, click)))

    def _addresses(self, high: Keys, low: Keys) -> pl.Series:
        ipv6 = high != 0
        six = [
            self._hextets.gather(half[ipv6] >> shift & 0xFFFF)
            for half in (high, low)
            for shift in (48, 32, 16, 0)
        ]
        four = [self._octet_pairs.gather(low[~ipv6] >> shift & 0xFFFF) for shift in (16, 0)]
        texts = pl.concat(
            [
                pl.select(pl.concat_str(parts, separator=mark)).to_series()
                for parts, mark in ((six, ":"), (four, "."))
            ]
        )
        return texts.gather(np.where(ipv6, np.cumsum(ipv6), np.cumsum(~ipv6) + ipv6.sum()) - 1)


def _device_ids(device: Keys, upper_case: NDArray[np.bool_], style: NDArray[np.int16]) -> pl.Series:
    """Version 4 UUIDs, in capitals from iOS."""
    digits = np.hstack([_hex(key("first", device)), _hex(key("second", device))])
    digits[:, 12] = ord("4")
    digits[:, 16] = np.frombuffer(b"89ab", np.uint8)[below(4, "variant", device)]
    digits -= ((digits >= ord("a")) & upper_case[:, None]) * np.uint8(ord("a") - ord("A"))
    own = _text(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    return own.zip_with(pl.Series(style == OWN_ID), _PLACEHOLDERS.gather(style.astype(np.int64)))


def _hex(values: Keys) -> NDArray[np.uint8]:
    return _HEX_PAIRS[values.astype("<u8").view(np.uint8)].view(np.uint8).reshape(-1, 16)


def _text(characters: NDArray[np.uint8]) -> pl.Series:
    rows = np.ascontiguousarray(characters).view(f"S{characters.shape[1]}").ravel()
    return pl.Series(rows, dtype=pl.Binary).cast(pl.String)
