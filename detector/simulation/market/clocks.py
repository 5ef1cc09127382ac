"""When people are about: by country, hour and day of the week."""

import numpy as np

from detector.simulation.chance import Floats, Indexes, factor
from detector.simulation.people import COUNTRIES, DAY_S, UTC_OFFSET_H, activity, local_hour

STEP_S = 300
_SATURDAY = 5
_EPOCH_WEEKDAY = 3
_HOLIDAY_CHANCE = 0.03


def local_day(time: Floats, country: Indexes | int) -> Indexes:
    """Days since the epoch. They turn over at four in the morning, when the fewest are awake."""
    return np.asarray((time + (UTC_OFFSET_H[country] - 4) * 3600) // DAY_S, np.int64)


def weekday(time: Floats, country: Indexes | int) -> Indexes:
    """Monday is 0."""
    return (local_day(time, country) + _EPOCH_WEEKDAY) % 7


def is_weekend(time: Floats, country: Indexes | int) -> Indexes:
    return (weekday(time, country) >= _SATURDAY).astype(np.int64)


class Clocks:
    """Tables of how busy an audience is, with a row for each country and a column for each step of a run."""

    def __init__(self, rng: np.random.Generator, start: float, end: float) -> None:
        self._start = start
        self.times = time = np.arange(start, end + STEP_S, STEP_S) + STEP_S / 2
        country = np.arange(len(COUNTRIES))[:, None]
        day, hour = local_day(time, country), local_hour(time, country)
        days = day - day.min()
        holiday = (rng.random((len(COUNTRIES), days.max() + 1)) < _HOLIDAY_CHANCE)[country, days]
        day_off = holiday | (is_weekend(time, country) == 1)

        # Each country keeps its own hours, and gets up later on a day off.
        late_s = 3600 * (rng.normal(0, 0.6, country.shape) + day_off * rng.uniform(0.5, 1.5, country.shape))
        level = np.where(day_off, rng.uniform(0.72, 1.1, country.shape), 1)
        level = level * factor(0.06, int(rng.integers(2**62)), day * len(COUNTRIES) + country)
        self.usual: Floats = activity(time - late_s, country) ** rng.uniform(0.8, 1.2, country.shape) * level
        self.night: Floats = activity(time - 7 * 3600, country) ** 1.5
        self.working_hours: Floats = np.where((abs(hour - 13) < 4.5) & ~day_off, 1.0, 0.05)
        self.flat: Floats = np.ones_like(self.usual)

    def step(self, time: Floats) -> Indexes:
        return np.asarray(np.clip((time - self._start) // STEP_S, 0, len(self.times) - 1), np.int64)
