"""Who clicks, and when: devices, the daily cycle, visits.

A device is a 64-bit key. Its low bits hold its country, its platform and whether it returns often.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detector.simulation.chance import Floats, Indexes, Keys, Part, Weights, below, key, unit

DAY_S = 86_400

# Share of clicks, hours ahead of UTC, price level.
_COUNTRIES = {
    "US": (0.34, -6, 1.0),
    "GB": (0.10, 0, 0.9),
    "DE": (0.10, 1, 0.8),
    "BR": (0.10, -3, 0.25),
    "IN": (0.09, 5.5, 0.12),
    "FR": (0.07, 1, 0.7),
    "MX": (0.05, -6, 0.25),
    "CA": (0.04, -5, 0.9),
    "ES": (0.04, 1, 0.5),
    "ID": (0.03, 7, 0.12),
    "JP": (0.02, 9, 0.8),
    "PL": (0.02, 1, 0.35),
}
COUNTRIES = tuple(_COUNTRIES)
COUNTRY_SHARE, UTC_OFFSET_H, PRICE_LEVEL = np.array(list(_COUNTRIES.values())).T
COUNTRY_MIX = Weights(COUNTRY_SHARE)
LOW_WAGE_COUNTRIES = np.flatnonzero(PRICE_LEVEL < 0.3)

ANDROID, IOS, DESKTOP = range(3)
ANY_PLATFORM = Weights([0.57, 0.25, 0.18])
PHONES = Weights([0.7, 0.3])
DESKTOPS = Weights([0, 0, 1])

# Devices by how many visits a day end in a click, and each tier's share of the visits.
_VISITS_A_DAY = np.array([0.001, 0.2, 0.5, 1.2, 3.0, 7.0, 16.0])
_TIER_SHARE = np.array([0.22, 0.2, 0.2, 0.17, 0.12, 0.065, 0.025])
_TIERS = Weights(_TIER_SHARE)
_FIRST_HABITUAL_TIER = 3

# Visits by length: share of clicks, mean clicks and mean seconds into the visit.
_LENGTH_SHARE = np.array([0.68, 0.28, 0.04])
_LENGTH_CLICKS = np.array([0.02, 1.0, 3.0])
_LENGTH_S = np.array([20.0, 120.0, 420.0])
_LENGTHS = Weights(_LENGTH_SHARE)

# The day as two waves (height, cycles a day, local hour of the crest): an evening peak, a night trough.
_WAVES = ((0.6, 1, 16.0), (0.22, 2, 21.5))
_PEAK = 1 + sum(height for height, _, _ in _WAVES)


def devices(identity: Keys, country: Indexes | int, platforms: Weights = ANY_PLATFORM) -> Keys:
    return device_of(identity, country, platforms.pick(unit("platform", identity)))


def device_of(identity: Keys, country: Indexes | int, platform: Indexes) -> Keys:
    return np.asarray(identity >> 7 << 7 | (platform << 4 | country).astype(np.uint64))


def with_new_id(device: Keys, resets: Indexes) -> Keys:
    """The same handset, in the same country, after its id was reset so many times."""
    return np.asarray(key(device, resets) >> 7 << 7 | device & 127, np.uint64)


def alike(identity: Keys, device: Keys) -> Keys:
    """The device with that identity, in the country and on the platform of another."""
    return device_of(identity, country_of(device), platform_of(device))


def country_of(device: Keys) -> Indexes:
    return (device & 15).astype(np.int64)


def platform_of(device: Keys) -> Indexes:
    return (device >> 4 & 3).astype(np.int64)


def is_habitual(device: Keys) -> NDArray[np.bool_]:
    return np.asarray(device & 64 > 0)


def habitual(device: Keys) -> Keys:
    return device | np.uint64(64)


def local_hour(time: Floats, country: Indexes | int) -> Floats:
    return np.asarray((time / 3600 + UTC_OFFSET_H[country]) % 24)


def activity(time: Floats, country: Indexes | int) -> Floats:
    """How busy a country is at a time in epoch seconds; 1 is its daily mean."""
    return np.asarray(1 + sum(height * np.cos(angle) for height, _, angle in _waves(time, country)))


def _busy_seconds(time: Floats, country: Indexes) -> Floats:
    """The integral of `activity`: a clock that runs fast in the evening and slow at night."""
    return time + sum(height / speed * np.sin(angle) for height, speed, angle in _waves(time, country))


def _waves(time: Floats, country: Indexes | int) -> list[tuple[float, float, Floats]]:
    hour = local_hour(time, country)
    return [
        (height, cycles * 2 * np.pi / DAY_S, (hour - crest) * (cycles * np.pi / 12))
        for height, cycles, crest in _WAVES
    ]


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of time in epoch seconds, and the dice for what happens in it."""

    start: float
    end: float
    rng: np.random.Generator

    def arrivals(self, rate: float) -> Floats:
        return self.rng.uniform(self.start, self.end, self.rng.poisson(rate * (self.end - self.start)))

    def keep(self, chance: Floats) -> NDArray[np.bool_]:
        return self.rng.random(len(chance)) < chance

    def fresh(self, count: int) -> Keys:
        return self.rng.integers(1, 2**64, count, np.uint64)

    def sample(self, items: NDArray[np.void], rate: float) -> NDArray[np.void]:
        """Copies of some of the span's items, at about `rate` a second."""
        return items[self.keep(np.full(len(items), rate * (self.end - self.start) / max(len(items), 1)))]

    def ticks(self, owner: int, actors: int, period_s: float, jitter: float) -> tuple[Floats, Indexes]:
        """When each actor acts, once a period, early or late by up to `jitter` periods; and which it is."""
        step_s, margin_s = period_s / actors, period_s * jitter
        tick = np.arange(int((self.start - margin_s) / step_s) - 1, int((self.end + margin_s) / step_s) + 1)
        actor = tick % actors
        time = (tick + unit(owner, "phase", actor)) * step_s + margin_s * (2 * unit(owner, tick) - 1)
        inside = (time >= self.start) & (time < self.end)
        return time[inside], actor[inside]


def visitors(
    span: Span, cohort: Part, rate: float, country: int | None = None, platforms: Weights = ANY_PLATFORM
) -> tuple[Floats, Keys, Keys]:
    """The times, devices and visits of an ordinary audience that makes `rate` clicks a second over a day.

    Visits are numbered along the clock, and a click joins one that began a little earlier. So a visit
    spans any number of slices, and the first second already looks like any other.
    """
    rng = span.rng
    time = span.arrivals(rate * _PEAK)
    home = COUNTRY_MIX.pick(rng.random(len(time))) if country is None else np.full(len(time), country)
    awake = span.keep(activity(time, home) / _PEAK)
    time, home = time[awake], home[awake]
    home_rate = rate * (COUNTRY_SHARE[home] if country is None else 1.0)

    length = _LENGTHS.pick(rng.random(len(time)))
    began = _busy_seconds(time - rng.exponential(_LENGTH_S[length]), home)
    number = (began - 2**30) * (home_rate * _LENGTH_SHARE[length] / _LENGTH_CLICKS[length])
    visit = key(cohort, home * 4 + length, np.floor(number).astype(np.int64))

    identity, returns_often = member(cohort, home, home_rate, visit)
    device = devices(identity, home, platforms)
    return time, np.where(returns_often, habitual(device), device), visit


def member(cohort: Part, group: Indexes, rate: Floats | float, visit: Keys) -> tuple[Keys, NDArray[np.bool_]]:
    """Who makes a visit, in a group that makes `rate` of them a second; and whether they return often."""
    tier = _TIERS.pick(unit("tier", visit))
    members = np.ceil(rate * DAY_S * _TIER_SHARE[tier] / _VISITS_A_DAY[tier])
    return key(cohort, group * 8 + tier, below(members, "member", visit)), tier >= _FIRST_HABITUAL_TIER
