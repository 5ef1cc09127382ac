"""What all the market's traffic shares. Whatever a kind leaves open is settled here, whoever is clicking."""

import numpy as np
from numpy.typing import NDArray

from detector.simulation.addresses import Addresses, Internet
from detector.simulation.chance import Floats, Indexes, Keys, era, key, unit
from detector.simulation.market.agents import APP, BROWSER, SOCIAL, Agents
from detector.simulation.market.clocks import Clocks
from detector.simulation.market.inventory import MarketInventory
from detector.simulation.people import DAY_S, IOS, platform_of, with_new_id
from detector.simulation.world import NO_ID, OPEN, OWN_ID, Records, World

ZEROED_ID, SHARED_ID = 2, 4

# By platform, on the web and then in apps: the shares of devices that send no id, and that send zeros.
_SEND_NO_ID = np.array([[0.17, 0.3, 0.2], [0.08, 0.12, 0.08]])
_SEND_ZEROS = np.array([[0, 0, 0], [0.05, 0.38, 0.05]])
_PRIVATE_BROWSING = 0.04
_DAILY_LEASES = 0.15


class _LeasedLines(Internet):
    """A home's address changes: for some every day, for most every few weeks."""

    def _connect(self, device: Keys, time: Floats, mobile: NDArray[np.bool_]) -> Addresses:
        lease_days = np.where(unit("lease", device) < _DAILY_LEASES, 1, 25)
        return super()._connect(with_new_id(device, era(time / lease_days, DAY_S, device)), time, mobile)


class MarketWorld(World):
    inventory: MarketInventory

    def __init__(self, seed: int, rate: float, start: float, end: float) -> None:
        rng = np.random.default_rng([seed, 0])
        self.key, self.rate, self.start, self.end = int(key(seed, "market")[0] >> 1), rate, start, end
        self.inventory = MarketInventory(rng, rate, start, end)
        # A longer run meets more households.
        self.internet = _LeasedLines(seed, rate * max(1, (end - start) / DAY_S) ** 0.7)
        self.clocks, self.agents = Clocks(rng, start, end), Agents(rng, start, end)
        self.taken = np.zeros(len(self.inventory.home), np.bool_)
        """The publishers that already have a part to play."""
        self.newsletters: list[tuple[Indexes, Floats]] = []
        """Each one's publisher, and when it is sent."""

    def complete(self, records: Records, rng: np.random.Generator) -> None:
        usual_id = records["id_style"] == OPEN
        super().complete(records, rng)
        time, device, click, publisher = (records[n].copy() for n in ("time", "device", "click", "publisher"))
        inventory, platform = self.inventory, platform_of(device)
        in_app = inventory.is_app[publisher].astype(np.int64)

        social = unit("social", device, publisher) < inventory.from_social[publisher]
        setting = np.where(in_app, APP, np.where(social, SOCIAL, BROWSER))
        for field, usual in (
            ("agent", self.agents.of(records["software"].copy(), setting, time)),
            ("placement", inventory.placement_for(device, click, publisher, time)),
        ):
            records[field] = np.where(records[field] == OPEN, usual, records[field])

        reserve = unit("hides", device) / inventory.hides_ids[publisher]
        none, zeros = _SEND_NO_ID[in_app, platform], _SEND_ZEROS[in_app, platform]
        style = np.select([reserve < none, reserve < none + zeros], [NO_ID, ZEROED_ID], OWN_ID)
        records["id_style"] = np.where(usual_id, style, records["id_style"])
        records["device"] = _as_identified(device, records["visit"].copy(), in_app, time)


def _as_identified(device: Keys, visit: Keys, in_app: Indexes, time: Floats) -> Keys:
    """A phone has one id in apps and a cookie on the web. Neither lasts: Safari's cookies least of all."""
    habit = unit("forgets", device)
    cookie_days = np.where(platform_of(device) == IOS, np.where(habit < 0.3, 1, 7), 2 + 60 * habit)
    resets = era(time / np.where(in_app, 120, cookie_days), DAY_S, device) * 2 + in_app
    private = (in_app == 0) & (habit < _PRIVATE_BROWSING)
    return with_new_id(device, np.where(private, visit.view(np.int64), resets))
