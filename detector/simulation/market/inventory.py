"""Publishers, placements and campaigns that differ from one another, and from one day to the next."""

import numpy as np
from numpy.typing import NDArray

from detector.simulation.chance import Floats, Indexes, Keys, Weights, era, factor, key, unit
from detector.simulation.inventory import Inventory
from detector.simulation.market.clocks import is_weekend, local_day
from detector.simulation.people import (
    COUNTRIES,
    COUNTRY_SHARE,
    DAY_S,
    PRICE_LEVEL,
    country_of,
    is_habitual,
    local_hour,
    platform_of,
)

PLATFORMS = 3
SEGMENTS = len(COUNTRIES) * PLATFORMS
"""A segment is the devices of one platform in one country."""
NETWORK_PLACEMENTS = 10
"""A publisher with at least so many placements is a network."""
_REDRAWS = 4


def segment_of(device: Keys) -> Indexes:
    return country_of(device) * PLATFORMS + platform_of(device)


class MarketInventory(Inventory):
    """The traits are arrays by publisher or by campaign. Honest kinds may change those of their own."""

    def __init__(self, rng: np.random.Generator, rate: float, start: float, end: float) -> None:
        growth = 1 + (end - start) / (60 * DAY_S)
        super().__init__(rng, int(max(400 * rate**0.33, 300) * growth), int(max(130 * rate**0.33, 100)))
        self._start, self._end = start, end
        self._gather_audiences(rng)
        self._give_habits(rng)
        self._plan_campaigns(rng)

    def _gather_audiences(self, rng: np.random.Generator) -> None:
        count, known = len(self.home), slice(self.publishers)
        size = np.sort(np.minimum(rng.lognormal(0, 1.65, self.publishers), 150))[::-1]
        self.share = size / size.sum()
        """Of the ordinary audience's clicks."""
        self.is_app = rng.random(count) < 0.42
        abroad = rng.beta(1.1, 3.5, (count, 1))
        countries = abroad * rng.dirichlet(COUNTRY_SHARE * 8 + 0.05, count)
        countries[np.arange(count), self.home] += 1 - abroad[:, 0]
        desktop = np.where(self.is_app, 0, rng.beta(1.8, 3, count))[:, None]
        # iPhones go with wealth, and many an app is made for one platform.
        odds = (0.08 + PRICE_LEVEL**2) * rng.lognormal(0, np.where(self.is_app, 1.6, 0.4))[:, None]
        ios = odds / (1 + odds)
        platforms = np.stack([(1 - desktop) * (1 - ios), (1 - desktop) * ios, desktop + 0 * ios], axis=2)
        self.segments = (countries[:, :, None] * platforms).reshape(count, SEGMENTS)
        """Each publisher's audience, by segment."""
        self.everybody = self.share @ self.segments[known]
        regulars = rng.beta(4, 4, self.publishers)
        reach = self.segments[known].T * self.share
        self._audiences = Weights(np.vstack([reach * (1 - regulars), reach * regulars]))

    def _give_habits(self, rng: np.random.Generator) -> None:
        count, rank = len(self.home), np.arange(len(self.home))
        small = (rank > 0.25 * self.publishers) & (rank < self.publishers)
        fate, moment = rng.random(count), rng.uniform(self._start, self._end, count)
        self.opens = np.where(small & (fate < 0.14), moment, -np.inf)
        self.closes = np.where(small & (fate > 0.96), moment, np.inf)
        self._peak_hour, self._swing = rng.uniform(0, 24, count), rng.uniform(0, 0.45, count)
        self._weekend = rng.lognormal(0, 0.3, count)
        self._growth_a_day = rng.normal(0, 0.015, count)

        is_network = rng.random(count) < np.where(rank < 0.15 * self.publishers, 0.3, 0.06)
        slots = rng.integers(1, 7, count) * (rng.random(count) < 0.55)
        self.placements = np.where(is_network, NETWORK_PLACEMENTS * 25 ** rng.random(count), slots).astype(
            int
        )
        self.quality = np.clip(rng.lognormal(0, 0.6, count), 0.2, 3.5)
        self.clicks_a_visit = 1.08 + rng.gamma(2.5, 0.09, count)
        self.hides_ids = np.where(rng.random(count) < 0.03, np.inf, rng.lognormal(0, 0.4, count))
        self.from_social = rng.beta(0.7, 5, count)
        self.mistaps = np.where(self.is_app, rng.beta(0.8, 6, count), rng.beta(1, 70, count))
        video = self.is_app & (rng.random(count) < 0.2)
        self.video_s = video * rng.choice([6, 15, 30], count)
        self._wait_s, self._delay_s = np.full(count, 0.35), rng.lognormal(np.log(8), 0.6, count)

    def _plan_campaigns(self, rng: np.random.Generator) -> None:
        count = len(self.bid)
        self.wants_installs = rng.random(count) < 0.3
        flight = rng.uniform(self._start, self._end, count)
        fate = rng.random(count) / min(1, (self._end - self._start) / (10 * DAY_S) + 0.15)
        self._begins = np.where(fate < 0.2, flight, -np.inf)
        self._ends = np.where((fate > 0.2) & (fate < 0.4), flight, np.inf)
        self._spent_by_hour = np.where(rng.random(count) < 0.2, rng.uniform(13, 23, count), 24)

    def small_publishers(self, rng: np.random.Generator, count: int, new_chance: float = 0.2) -> Indexes:
        """As in any inventory, but only those that are there throughout."""
        candidates = super().small_publishers(rng, min(2 * count + 20, self.publishers // 2), new_chance)
        return candidates[np.isinf(self.opens[candidates]) & np.isinf(self.closes[candidates])][:count]

    def is_open(self, publisher: Indexes, time: Floats) -> NDArray[np.bool_]:
        return np.asarray((time >= self.opens[publisher]) & (time < self.closes[publisher]))

    def _audience_of(self, device: Keys) -> Indexes:
        return np.asarray(is_habitual(device) * SEGMENTS + segment_of(device))

    def publisher_for(self, device: Keys, visit: Keys, time: Floats) -> Indexes:
        """A visitor goes elsewhere when a publisher is closed, or has little for them just then."""
        publisher, undecided = super().publisher_for(device, visit, time), np.arange(len(device))
        for attempt in range(_REDRAWS):
            pull = self._pull(publisher[undecided], time[undecided])
            undecided = undecided[unit(attempt, "stays", visit[undecided]) >= pull]
            draw = unit(attempt, "instead", visit[undecided])
            publisher[undecided] = self._audiences.pick(draw, self._audience_of(device[undecided]))
        return publisher

    def _pull(self, publisher: Indexes, time: Floats) -> Floats:
        home = self.home[publisher]
        hours_off_peak = local_hour(time, home) - self._peak_hour[publisher]
        rhythm = 1 + self._swing[publisher] * np.cos(hours_off_peak * np.pi / 12)
        week = np.where(is_weekend(time, home), self._weekend[publisher], 1)
        trend = np.exp(self._growth_a_day[publisher] * (time - (self._start + self._end) / 2) / DAY_S)
        news = factor(0.25, self._salt, publisher, local_day(time, home))
        news *= factor(0.2, self._salt, publisher, era(time, 2700, publisher))
        return np.asarray(0.55 * rhythm * week * trend * news * self.is_open(publisher, time))

    def placement_for(self, device: Keys, click: Keys, publisher: Indexes, time: Floats) -> Indexes:
        """A site's slots are open to all its readers. A network's have audiences, and turn over."""
        count = self.placements[publisher]
        is_network, own = count >= NETWORK_PLACEMENTS, key(self._salt, publisher)
        draw = unit("placement", np.where(is_network, key(own, device), click))
        rank = ((count + 1.0) ** draw).astype(np.int64) - 1
        local = is_network & (unit("local", own, device) < 0.5)
        rank = (rank + local * (unit(own, segment_of(device)) * count).astype(np.int64)) % np.maximum(
            count, 1
        )
        generation = era(time, 40 * DAY_S, key(own, rank)) % 1000
        return np.asarray(rank + is_network * generation * count)

    def campaign_for(
        self, rng: np.random.Generator, device: Keys, publisher: Indexes, time: Floats
    ) -> Indexes:
        """An auction is run again if its winner is out of flight or budget, or wants installs on the web."""
        campaign, undecided = super().campaign_for(rng, device, publisher, time), np.arange(len(device))
        for _ in range(_REDRAWS):
            won, at = campaign[undecided], time[undecided]
            running = (at >= self._begins[won]) & (at < self._ends[won])
            funded = local_hour(at, country_of(device[undecided])) < self._spent_by_hour[won]
            suited = self.is_app[publisher[undecided]] | ~self.wants_installs[won]
            undecided = undecided[~(running & funded & suited)]
            campaign[undecided] = super().campaign_for(
                rng, device[undecided], publisher[undecided], time[undecided]
            )
        return campaign

    def delay_for(self, rng: np.random.Generator, device: Keys, publisher: Indexes) -> Floats:
        """Video cannot be clicked until it ends, and a tap by accident comes as the ad appears."""
        delay, count = super().delay_for(rng, device, publisher), len(device)
        watched = (self.video_s[publisher] > 0) & (rng.random(count) < 0.85)
        delay = np.where(watched, self.video_s[publisher] + rng.gamma(2.5, 0.9, count), delay)
        return np.where(rng.random(count) < self.mistaps[publisher], 0.1 + rng.gamma(3, 0.17, count), delay)
