"""Publishers and campaigns, and how an honest click comes to fall on one of each."""

import numpy as np

from detector.simulation.chance import Floats, Indexes, Keys, Weights, below, era, key, unit
from detector.simulation.people import (
    COUNTRIES,
    COUNTRY_MIX,
    COUNTRY_SHARE,
    DESKTOP,
    PRICE_LEVEL,
    country_of,
    is_habitual,
    platform_of,
)

_TOPICS = 10
# Publishers and campaigns without ordinary traffic, for whoever joins later, honest or not.
_NEWCOMERS = 2000
_QUICKEST_HUMAN_S = 0.45


class Inventory:
    """Publishers and campaigns are numbered from the largest down; their ids are shuffled."""

    def __init__(self, rng: np.random.Generator, publishers: int, campaigns: int) -> None:
        self.publishers, self.campaigns = publishers, campaigns
        self._salt = int(rng.integers(2**62))
        self._found_publishers(rng)
        self._book_campaigns(rng)

    def _found_publishers(self, rng: np.random.Generator) -> None:
        count = self.publishers + _NEWCOMERS
        self.publisher_numbers = rng.choice(90_000, count, replace=False) + 10_000
        self.home = COUNTRY_MIX.pick(rng.random(count))
        self.is_app = rng.random(count) < 0.7
        self.times_impressions = rng.random(count) > 0.04
        self._topic = rng.integers(_TOPICS, size=count)
        self._loyalty = rng.beta(3, 3, count)
        self._direct_sales = rng.beta(1.2, 4, count)
        self._price = rng.lognormal(0, 0.25, count)
        # Rewarded video cannot be clicked until it ends, so its honest delays bunch up.
        rewarded = self.is_app & (rng.random(count) < 0.08)
        self._wait_s = np.where(rewarded, rng.choice([5, 15, 30], count), _QUICKEST_HUMAN_S)
        self._delay_s = np.where(rewarded, 2.5, rng.lognormal(np.log(8), 0.5, count))
        self._delay_spread = rng.uniform(0.6, 1.25, count)

        known = slice(self.publishers)
        size = (np.arange(self.publishers) + 2.0) ** -rng.uniform(0.95, 1.2)
        abroad = rng.beta(1, 3, self.publishers)
        at_home = self.home[known] == np.arange(len(COUNTRIES))[:, None]
        reach = size * (abroad + (1 - abroad) * at_home / COUNTRY_SHARE[:, None])
        # Games and feeds live on regulars; pages found by search, on passers-by.
        stickiness = rng.lognormal(0, 0.55, self.publishers)
        self._audiences = Weights(
            np.vstack(
                [
                    reach * platform * habit
                    for platform in (1, ~self.is_app[known])
                    for habit in (1 / stickiness, stickiness)
                ]
            )
        )

    def _book_campaigns(self, rng: np.random.Generator) -> None:
        count = self.campaigns + _NEWCOMERS
        self.campaign_numbers = rng.choice(9000, count, replace=False) + 1000
        self.bid = rng.lognormal(np.log(0.45), 0.65, count)
        budget = (np.arange(self.campaigns) + 2.0) ** -0.9
        countries = rng.random((len(COUNTRIES), 1, self.campaigns)) < rng.beta(1, 1.5, self.campaigns)
        topics = rng.random((1, _TOPICS, self.campaigns)) < rng.beta(1.2, 1, self.campaigns)
        self._auctions = Weights((budget * (countries & topics) + 1e-7).reshape(-1, self.campaigns))

    def small_publishers(self, rng: np.random.Generator, count: int, new_chance: float = 0.2) -> Indexes:
        """Publishers below the top few: where niches and fraud are both found."""
        ranks = np.arange(6, self.publishers)
        known = rng.choice(ranks, count, replace=False, p=ranks**-0.7 / np.sum(ranks**-0.7))
        new = self.publishers + rng.integers(_NEWCOMERS, size=count)
        return np.where(rng.random(count) < new_chance, new, known)

    def new_campaign(self, rng: np.random.Generator) -> int:
        return self.campaigns + int(rng.integers(_NEWCOMERS))

    def publisher_for(self, device: Keys, visit: Keys, time: Floats) -> Indexes:
        """A device's favourite, one of its three others, a story of the hour, or any that it comes by."""
        audience = self._audience_of(device)
        favourite = self._audiences.pick(unit("favourite", device), audience)
        mood = unit("mood", visit)
        story = key(self._salt, below(self.publishers // 2, "story", visit))
        reason = np.select(
            [mood < 0.35, mood < 0.5],
            [key(device, below(3, "other", visit)), key(story, era(time, 7200, story))],
            visit,
        )
        other = self._audiences.pick(unit("publisher", reason), audience)
        return np.where(unit("loyal", visit) < self._loyalty[favourite], favourite, other)

    def _audience_of(self, device: Keys) -> Indexes:
        row = (platform_of(device) == DESKTOP) * 2 + is_habitual(device)
        return np.asarray(row * len(COUNTRIES) + country_of(device))

    def campaign_for(
        self, rng: np.random.Generator, device: Keys, publisher: Indexes, time: Floats
    ) -> Indexes:
        """One that follows the device about, one of the publisher's deals of the day, or the auction's."""
        mood, draw = rng.random((2, len(device)))
        deal = key(self._salt, publisher * 4 + (draw**2 * 4).astype(np.int64))
        draw = np.select(
            [mood > 0.88, mood < self._direct_sales[publisher]],
            [unit("retargeted", device), unit(deal, era(time, 43_200, deal))],
            draw,
        )
        return self._auctions.pick(draw, country_of(device) * _TOPICS + self._topic[publisher])

    def delay_for(self, rng: np.random.Generator, device: Keys, publisher: Indexes) -> Floats:
        """Seconds from impression to click. A few people come back to a tab left open."""
        pace = self._delay_s[publisher] * (0.7 + 0.6 * unit("pace", device))
        delay = self._wait_s[publisher] + pace * rng.lognormal(0, self._delay_spread[publisher])
        return np.asarray(delay + (rng.random(len(device)) < 0.015) * rng.exponential(900, len(device)))

    def cost_of(self, click: Keys, device: Keys, publisher: Indexes, campaign: Indexes) -> Floats:
        price = self.bid[campaign] * self._price[publisher] * PRICE_LEVEL[country_of(device)]
        return np.asarray(np.maximum(np.round(price * (0.7 + 0.6 * unit("price", click)), 2), 0.01))
