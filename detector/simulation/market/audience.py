"""People or bots who come, click a few times and leave. Honest traffic and fraud are both made here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detector.simulation.chance import Floats, Indexes, Keys, Weights, era, key, unit
from detector.simulation.market.inventory import PLATFORMS, SEGMENTS
from detector.simulation.market.world import MarketWorld
from detector.simulation.people import COUNTRIES, DAY_S, Span, device_of, habitual, member
from detector.simulation.world import Records, draft

_USUAL_CLICKS_A_VISIT = 1.3
_SAMPLED_MOMENTS = 2000


@dataclass(frozen=True, kw_only=True)
class Audience:
    """Like the ordinary audience of its publishers, but for what is given."""

    world: MarketWorld
    key: int
    start: float
    end: float
    rate: float
    """Clicks a second, on average from start to end."""
    publishers: Indexes | None = None
    """Where it clicks. None is wherever the ordinary audience would."""
    countries: Indexes | int | None = None
    platforms: tuple[int, ...] = tuple(range(PLATFORMS))
    size: int | None = None
    """So many devices share the visits. None is the usual mix of passers-by and regulars."""
    stays_s: float = 20 * DAY_S
    """With a `size`, how long until a device is replaced."""
    one_time: bool = False
    """Every visit is by a new device."""
    known: float = 0.0
    """The share of devices that are also in the ordinary audience."""
    roams: bool = False
    """A device visits all the publishers, and not only one."""
    clock: Floats | None = None
    shape: Callable[[Floats], Floats] = np.ones_like
    """Its relative rate, by the share of its time that has passed."""
    clicks_a_visit: float | None = None
    gap_s: float = 50.0
    """The median time between the clicks of a visit."""
    gap_spread: float = 1.0

    def visits(self, span: Span) -> Records:
        """The clicks of the visits that begin in a span. Some of them fall after it."""
        mean, peak = self._levels
        time = span.arrivals(self._visit_rate * peak / mean)
        person = self._people(span, time)
        owner, segment = self._origins(person)
        came = span.keep(self._level(time, segment // PLATFORMS) / peak)
        return self._clicks(span, time[came], person[came], owner[came], segment[came])

    def bursts(self, span: Span, moments: Floats, median_s: float, sigma: float = 1.0) -> Records:
        """As `visits`, for an audience that comes only in answer to something at the given moments."""
        due = moments[(moments >= span.start) & (moments < span.end)]
        each = self._visit_rate * (self.end - self.start) / len(moments)
        time = np.repeat(due, span.rng.poisson(each * span.rng.gamma(8, 1 / 8, len(due))))
        time += span.rng.lognormal(np.log(median_s), sigma, len(time))
        person = self._people(span, time)
        return self._clicks(span, time, person, *self._origins(person))

    @cached_property
    def _visit_rate(self) -> float:
        return self.rate / (self.clicks_a_visit or _USUAL_CLICKS_A_VISIT)

    @cached_property
    def _mix(self) -> Floats:
        """The share of the visits, with a row for each publisher and a column for each segment."""
        inventory = self.world.inventory
        usual = inventory.everybody[None] if self.publishers is None else inventory.segments[self.publishers]
        country, platform = np.divmod(np.arange(SEGMENTS), PLATFORMS)
        allowed = np.isin(platform, self.platforms)
        if self.countries is not None:
            allowed &= np.isin(country, self.countries)
        mix = (usual + 1e-12) * allowed
        mix *= (0.5 + unit(self.key, "cut", np.arange(len(mix))))[:, None] / mix.sum(axis=1, keepdims=True)
        return np.asarray(mix / mix.sum())

    @cached_property
    def _levels(self) -> tuple[float, float]:
        time = np.linspace(self.start, self.end, _SAMPLED_MOMENTS)
        countries = self._mix.reshape(-1, len(COUNTRIES), PLATFORMS).sum(axis=(0, 2))
        level = self._level(time, np.arange(len(COUNTRIES))[:, None])
        return float(countries @ level.mean(axis=1)), float(level[countries > 0].max())

    def _level(self, time: Floats, country: Indexes) -> Floats:
        clocks = self.world.clocks
        clock = clocks.usual if self.clock is None else self.clock
        progress = (time - self.start) / (self.end - self.start)
        return np.asarray(clock[country, clocks.step(time)] * self.shape(progress))

    def _people(self, span: Span, time: Floats) -> Keys:
        if self.size is None:
            return span.fresh(len(time))
        # Some are keener than others.
        seat = key(self.key, (self.size * span.rng.random(len(time)) ** 1.35).astype(np.int64))
        return key(seat, era(time, self.stays_s, seat))

    def _origins(self, person: Keys) -> tuple[Indexes, Indexes]:
        return np.divmod(Weights(self._mix.ravel()).pick(unit("origin", person)), SEGMENTS)

    def _devices(self, person: Keys, owner: Indexes, segment: Indexes) -> Keys:
        world, known = self.world, unit("known", person) < self.known
        cohort = np.where(known, np.uint64(world.key), key(self.key, owner))
        ordinary_rate = world.rate / _USUAL_CLICKS_A_VISIT * world.inventory.everybody[segment]
        rate = np.where(known, ordinary_rate, self._visit_rate * self._mix[owner, segment])
        identity, returns_often = member(cohort, segment, rate, person)
        if self.size is not None or self.one_time:
            identity, returns_often = np.where(known, identity, person), returns_often & known
        device = device_of(identity, *np.divmod(segment, PLATFORMS))
        return np.where(returns_often, habitual(device), device)

    def _clicks(self, span: Span, time: Floats, person: Keys, owner: Indexes, segment: Indexes) -> Records:
        rng, inventory = span.rng, self.world.inventory
        device, visit = self._devices(person, owner, segment), span.fresh(len(time))
        if self.publishers is None:
            publisher = inventory.publisher_for(device, visit, time)
        elif self.roams:
            publisher = self.publishers[Weights(self._mix.sum(axis=1)).pick(rng.random(len(time)))]
        else:
            publisher = self.publishers[owner]

        if self.clicks_a_visit is None:
            clicks = rng.geometric(1 / inventory.clicks_a_visit[publisher])
        else:
            clicks = 1 + rng.poisson(self.clicks_a_visit - 1, len(time))
        of = np.repeat(np.arange(len(time)), clicks)
        elapsed = np.cumsum(rng.lognormal(np.log(self.gap_s), self.gap_spread, len(of)))
        elapsed -= elapsed[(np.cumsum(clicks) - clicks)[of]]
        return draft(time[of] + elapsed, device[of], visit=visit[of], publisher=publisher[of])
