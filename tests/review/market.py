"""A plain, seeded day of honest traffic with conversions, and the means to add a cohort to it.

It shares nothing with `detector.simulation`. Times are in seconds of the day until `frames` is called.
"""

from itertools import count

import numpy as np
import polars as pl

START_US = 1_798_848_000_000_000  # 2027-01-02T00:00:00Z
MINUTE, HOUR, DAY = 60, 3600, 86_400
CAMPAIGNS = [f"campaign-{number}" for number in range(12)]
CONVERSION_RATE = 0.1

_AGENTS = [
    f"Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{version}.0.0.0 Safari/537.36"
    for version in range(128, 134)
    for system in ("Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7", "Linux; Android 10; K")
]
_AWAKE = 1.2 - np.cos((np.arange(24) - 3) * np.pi / 12)


class Market:
    def __init__(self, seed=1, days=1):
        self._days, self._prices = (
            days,
            dict(zip(CAMPAIGNS, np.linspace(0.1, 0.9, len(CAMPAIGNS)), strict=True)),
        )
        self.random = np.random.default_rng(seed)
        self._numbers, self._cohorts = count(), []

    def devices(self, number, network=None):
        """Their addresses are anywhere, unless `network` gives the first three bytes."""
        octets = self.random.integers((24, 0, 0, 1), (100, 256, 256, 255), (number, 4))
        return pl.DataFrame(
            {
                "device_id": [f"device-{next(self._numbers)}" for _ in range(number)],
                "ip": [f"{network or f'{a}.{b}.{c}'}.{d}" for a, b, c, d in octets],
                "user_agent": self.random.choice(_AGENTS, number),
            }
        )

    def people(self, number, network=None):
        """A row for each click: most people click once, and some come back."""
        clicks = self.random.geometric(0.7, number)
        return self.devices(number, network)[np.repeat(np.arange(number), clicks)]

    def drawn(self, devices, clicks):
        """A row for each click, by any of the devices."""
        return devices[self.random.integers(len(devices), size=clicks)]

    def times(self, size, first_day=0):
        """When people are awake."""
        hours = self.random.choice(24, size, p=_AWAKE / _AWAKE.sum()) + self.random.random(size)
        return self.random.integers(first_day, self._days, size) * DAY + hours * HOUR

    def add(self, label, publisher, rows, *, rate=CONVERSION_RATE, **columns):
        """A click for each of `rows`, like a person's in all but `columns`. `lag` is the time to convert."""
        random, size = self.random, len(rows)
        campaigns = np.broadcast_to(columns.get("campaign_id", random.choice(CAMPAIGNS, size)), size)
        prices = np.array([self._prices.get(each, 0.5) for each in campaigns])
        usual = {
            "label": label,
            "publisher_id": publisher,
            "campaign_id": campaigns,
            "placement_id": random.choice(["top", "side", "foot"], size),
            "sub_id": random.choice(["sub-a", "sub-b", "sub-c"], size),
            "country": "US",
            "cost": (prices * random.uniform(0.8, 1.2, size)).round(6),
            "time": self.times(size),
            "delay": 1.5 + random.lognormal(np.log(6), 0.8, size),
            "converts": random.random(size) < rate,
            "lag": random.lognormal(np.log(15 * MINUTE), 1.0, size),
        }
        self._cohorts.append(rows.hstack(pl.DataFrame(usual | columns)))

    def add_audience(self, publisher, people, label="honest"):
        rate = CONVERSION_RATE * self.random.lognormal(0, 0.25)
        self.add(label, publisher, self.people(people), rate=rate)

    def add_honest_publishers(self, number, people):
        for each in range(number):
            self.add_audience(f"site-{each}", int(people * self.random.uniform(0.5, 1.5)))

    def frames(self):
        """The clicks, each with a `label`, and the conversions that came before the last day ended."""

        def moment(seconds):
            return START_US + (seconds * 1e6).cast(pl.Int64)

        time = pl.col("time")
        clicks = pl.concat(self._cohorts, how="vertical_relaxed").with_row_index("click_id").sort("time")
        clicks = clicks.with_columns(
            click_id=pl.format("click-{}", "click_id"),
            timestamp=moment(time),
            impression_time=moment(time - pl.col("delay")),
        )
        won = clicks.filter("converts", time + pl.col("lag") < self._days * DAY)
        conversions = won.select("click_id", timestamp=moment(time + pl.col("lag")))
        return clicks.drop("time", "delay", "converts", "lag"), conversions


GUILTY = {
    "ring": [f"ring-{number}" for number in range(6)],
    "data centre": ["news"],
    "bad placement": ["games"],
    "bad sub id": ["network"],
    "injection": ["torch"],
    "flooding": ["wallpapers"],
}
"""Each kind of fraud that publishers are behind, and those publishers."""
PASSING = ["rival", "roaming bot"]
LOOKALIKES = [
    "town",
    "sister sites",
    "untracked",
    "outage",
    "immature",
    "wrong clock",
    "late impressions",
    "wifi",
    "price list",
]
DATA_CENTRE = "203.0.113"


def quiet_market():
    market = Market()
    market.add_honest_publishers(22, 120)
    return market


def small_day():
    """A data centre on the publisher "news", and a bot that roams the others."""
    market = quiet_market()
    market.add_audience("news", 200)
    market.add("data centre", "news", market.drawn(market.devices(60, DATA_CENTRE), 600), rate=0)
    _add_roaming_bot(market, [f"site-{number}" for number in range(22)])
    return market.frames()


def eventful_day(seed=1):
    market = Market(seed)
    market.add_honest_publishers(30, 350)
    _add_guilty(market)
    _add_passing(market, [f"site-{number}" for number in range(30)])
    _add_lookalikes(market)
    clicks, conversions = market.frames()
    feed_down = pl.col("timestamp").is_between(*(START_US + hour * HOUR * 10**6 for hour in (8, 11)))
    return clicks, conversions.filter(~feed_down)


def _add_guilty(market):
    random = market.random
    for publishers in GUILTY.values():
        for publisher in publishers:
            market.add_audience(publisher, 150 if len(publishers) > 1 else 500)
    botnet = market.devices(120)
    for publisher in GUILTY["ring"]:
        market.add("ring", publisher, market.drawn(botnet, 250), rate=0)
    market.add("data centre", "news", market.drawn(market.devices(200, DATA_CENTRE), 600), rate=0)
    market.add("bad placement", "games", market.devices(700), rate=0, placement_id="hidden")
    market.add("bad sub id", "network", market.devices(700), rate=0, sub_id="sub-bought")
    # An app sees an install begin, and clicks just before it ends.
    market.add("injection", "torch", market.devices(300), rate=0.9, lag=random.uniform(2, 15, 300))
    # Clicks that nobody made, of which a few get the credit for a conversion at any later time.
    lags = random.uniform(0, DAY, 3000)
    market.add("flooding", "wallpapers", market.devices(3000), rate=0.01, lag=lags, delay=None)


def _add_passing(market, publishers):
    random = market.random
    rival = market.drawn(market.devices(3), 240)
    market.add("rival", random.choice(publishers, 240), rival, rate=0, campaign_id=CAMPAIGNS[0])
    _add_roaming_bot(market, publishers)


def _add_roaming_bot(market, publishers):
    bot, beat = market.drawn(market.devices(1), 500), 15 * HOUR + 9.0 * np.arange(500)
    market.add("roaming bot", market.random.choice(publishers, 500), bot, rate=0, time=beat)


def _add_lookalikes(market):
    random = market.random

    def add(label, people, hours=None, **columns):
        if hours:
            columns["time"] = random.uniform(*hours, len(people)) * HOUR
        market.add(label, label.replace(" ", "-"), people, **columns)

    add("town", market.people(400, "198.51.100"))
    add("town", market.people(400, "198.51.100"), hours=(18, 18.1))
    add("untracked", market.people(400, "192.0.2"), rate=0, campaign_id="brand")
    add("outage", market.people(400), hours=(8.2, 9.2), lag=10 * MINUTE)
    add("immature", market.people(400), hours=(23.97, 24))
    early = market.people(400)
    add("wrong clock", early, delay=random.lognormal(np.log(6), 0.8, len(early)) - 5 * MINUTE)
    readers = market.devices(300)
    for number in range(3):
        market.add("sister sites", f"sister-{number}", market.drawn(readers, 400))
    add("late impressions", market.people(400), delay=0.05)
    add("price list", market.drawn(market.devices(60), 420), hours=(12, 13), rate=2 * CONVERSION_RATE)
    # Guests at an event all open its site for the first time, through one access point.
    add("wifi", market.devices(300).with_columns(ip=pl.lit("192.0.3.1")), hours=(12, 14))
