"""Which clicks convert, and what an imperfect feed reports of it."""

import numpy as np
import polars as pl

from detector.simulation.chance import Floats, Keys, factor, key, unit
from detector.simulation.market.inventory import segment_of
from detector.simulation.market.kinds import each_round, events
from detector.simulation.market.world import MarketWorld
from detector.simulation.people import DAY_S, PRICE_LEVEL, Span, country_of
from detector.simulation.world import OWN_ID, Records

_UNTRACKED = 0.12
_TRACKING_BREAKS = 0.06
_UPLOADED_DAILY = 0.08
_COUNTS_LANDINGS = 0.04
_DUPLICATED = 0.02
_DELAYED = 0.03
_ORPHANS = 0.015
_MISTAP_S = 1.0


class Feed:
    """Conversions in the order of their arrival, which is not always that of their times."""

    def __init__(self, world: MarketWorld) -> None:
        self._world, self._waiting = world, _reports(np.zeros(0, np.uint64), *np.zeros((3, 0)))
        rng, inventory = np.random.default_rng([world.key, 1]), world.inventory
        count, installs, run_s = len(inventory.bid), inventory.wants_installs, world.end - world.start
        self._usual_rate = rng.uniform(0.014, 0.028)
        # A few campaigns count a page view as a conversion: it comes often, and in seconds.
        landings = ~installs & (rng.random(count) < _COUNTS_LANDINGS)
        appeal = np.where(landings, 6, np.clip(rng.lognormal(-0.1, 0.65, count), 0.15, 4))
        self._rate = self._usual_rate * appeal * (rng.random(count) > _UNTRACKED)
        self._lag_s = np.select([landings, installs], [12, 200], 900) * rng.lognormal(0, 0.6, count)
        self._slow_share = np.select([landings, installs], [0, 0.12], rng.uniform(0.1, 0.5, count))
        worth = inventory.bid / (self._usual_rate * appeal) * rng.lognormal(0.4, 0.4, count)
        self._worth = np.where(rng.random(count) < 0.2, np.nan, worth)
        self._upload_s = np.where(rng.random(count) < _UPLOADED_DAILY, rng.uniform(0, DAY_S, count), np.nan)

        broken = world.start + np.array([each_round(0.1, 0.6)(rng, run_s)[-1] for _ in range(count)])
        self._broken = np.where(rng.random((count, 1)) < _TRACKING_BREAKS, broken, np.inf)
        longest_h = min(5, run_s / 3600 / 10)
        self.outages = world.start + np.array(events(0.1, (longest_h / 3, longest_h))(rng, run_s))
        """When the whole feed is down, as rows of start and end. What happens meanwhile is lost."""

    def arrivals(self, clicks: Records, span: Span) -> pl.DataFrame:
        """Take a span's clicks, and give the `click` key, `time` and `value` of what is reported in it."""
        made = pl.concat([self._conversions(clicks), self._orphans(span)])
        down = [pl.col("time").is_between(*outage) for outage in self.outages]
        waiting = pl.concat([self._waiting, made.filter(~pl.any_horizontal(down))])
        self._waiting = waiting.filter(pl.col("arrives").is_between(span.end, self._world.end))
        return waiting.filter(pl.col("arrives") < span.end).sort("arrives", "click").drop("arrives")

    def _conversions(self, clicks: Records) -> pl.DataFrame:
        won = clicks[unit("converts", clicks["click"]) < self._chance(clicks)]
        click, campaign = won["click"], won["campaign"]
        slow = unit("slow", click) < self._slow_share[campaign]
        lag_s = np.where(
            slow, DAY_S / 3 * factor(1.3, "lag", click), self._lag_s[campaign] * factor(1, "lag", click)
        )
        # A few have the app already, or the basket full.
        lag_s = np.where(unit("ready", click) < 0.012, 2 + 15 * unit("lag", click), 3 + lag_s)
        time = won["time"] + np.where(np.isnan(won["lag"]), lag_s, won["lag"])
        basket = np.where(self._world.inventory.wants_installs[campaign], 1, factor(0.7, "basket", click))
        value = self._worth[campaign] * PRICE_LEVEL[country_of(won["device"])] * basket

        until_upload_s = np.nan_to_num((self._upload_s[campaign] - time) % DAY_S)
        arrives = (
            time + until_upload_s + (unit("late", click) < _DELAYED) * 7200 * factor(1, "late by", click)
        )
        tracked = (time < self._broken[campaign, 0]) | (time >= self._broken[campaign, 1])
        # A postback is sent again, as it was or stamped anew.
        again_s = 30 * factor(1.5, "again", click)
        restamped = time + again_s * (unit("restamped", click) < 0.5)
        return pl.concat(
            [
                _reports(click, time, value, arrives).filter(tracked),
                _reports(click, restamped, value, arrives + again_s).filter(
                    tracked & (unit("twice", click) < _DUPLICATED)
                ),
            ]
        )

    def _chance(self, clicks: Records) -> Floats:
        world, publisher, campaign = self._world, clicks["publisher"], clicks["campaign"]
        site, rate = key(world.key, publisher), self._rate[campaign]
        usual = rate * world.inventory.quality[publisher] * clicks["quality"]
        usual *= factor(0.35, site, "placement", clicks["placement"]) * factor(0.35, site, "fit", campaign)
        usual *= factor(0.25, world.key, "segment", segment_of(clicks["device"]))
        usual *= factor(0.15, site, "day", (clicks["time"] // DAY_S).astype(np.int64))
        # Without an id some conversions cannot be credited, and a tap by accident seldom leads to one.
        usual *= np.where(clicks["id_style"] == OWN_ID, 1, 0.7) * np.where(
            clicks["delay"] < _MISTAP_S, 0.15, 1
        )
        forced = clicks["conversion_rate"]
        return np.asarray(np.where(np.isnan(forced), np.minimum(usual, 0.7), forced * (rate > 0)))

    def _orphans(self, span: Span) -> pl.DataFrame:
        """Conversions of clicks that are not in the log: most of them, at first, from before it began."""
        time = span.arrivals(self._world.rate * self._usual_rate)
        earlier = 0.5 * np.exp((self._world.start - time) / 900) + 0.2 * np.exp(
            (self._world.start - time) / DAY_S
        )
        time = time[span.keep(_ORPHANS + earlier)]
        campaign = span.rng.integers(self._world.inventory.campaigns, size=len(time))
        value = np.asarray(self._worth[campaign] * span.rng.choice(PRICE_LEVEL, len(time)), np.float64)
        return _reports(span.fresh(len(time)), time, value, time)


def _reports(click: Keys, time: Floats, value: Floats, arrives: Floats) -> pl.DataFrame:
    value = np.maximum(value.round(2), 0.01)
    return pl.DataFrame({"click": click, "time": time, "value": value, "arrives": arrives}, nan_to_null=True)
