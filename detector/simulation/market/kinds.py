"""What a kind of the market's traffic is, when its episodes run, and what they can call on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from detector.simulation.addresses import IPV6_SHARE, Addresses, in_network
from detector.simulation.chance import Floats, Indexes, Keys, Weights, below, key, spread, unit
from detector.simulation.kinds import Episode, Role
from detector.simulation.market.audience import Audience
from detector.simulation.market.inventory import NETWORK_PLACEMENTS
from detector.simulation.market.world import MarketWorld
from detector.simulation.people import COUNTRY_SHARE, DAY_S, UTC_OFFSET_H, country_of, devices, local_hour

_LONGEST_ROUND_S = 16 * DAY_S
# The ordinary clicks of a publisher that cashes out, for each fraudulent one.
_ORDINARY_CLICKS = {"shell": (0.01, 0.12), "mixed": (0.7, 4.0), "new": (0.01, 0.1)}
_LEAST_CLICKS_A_PUBLISHER = 60

Timing = Callable[[np.random.Generator, float], list[tuple[float, float]]]
"""Given a run's length, when each episode begins and ends, in seconds from its start."""


def always(episodes: int = 1) -> Timing:
    return lambda _, run_s: [(0, run_s)] * episodes


def from_some_day(episodes: int = 1) -> Timing:
    return lambda rng, run_s: [(run_s * rng.uniform(0.15, 0.7), run_s) for _ in range(episodes)]


def events(a_day: float, hours: tuple[float, float]) -> Timing:
    """Even the shortest run has one."""

    def timing(rng: np.random.Generator, run_s: float) -> list[tuple[float, float]]:
        count = math.ceil(a_day * run_s / DAY_S)
        lengths = np.minimum([3600 * spread(rng, *hours) for _ in range(count)], 0.8 * run_s)
        starts = rng.uniform(0, run_s - lengths)
        return list(zip(starts, starts + lengths, strict=True))

    return timing


def each_round(shortest: float, longest: float) -> Timing:
    """Once in each round, for such a share of it. Some are under way when the run begins or ends."""

    def timing(rng: np.random.Generator, run_s: float) -> list[tuple[float, float]]:
        rounds = math.ceil(run_s / _LONGEST_ROUND_S)
        lengths = np.array([spread(rng, shortest, longest) for _ in range(rounds)])
        starts = np.arange(rounds) + rng.uniform(-0.15 * lengths, 1 - 0.7 * lengths)
        edges = np.clip([starts, starts + lengths], 0, rounds) * run_s / rounds
        return list(zip(*edges, strict=True))

    return timing


@dataclass(frozen=True, slots=True)
class MarketEpisode(Episode):
    world: MarketWorld
    accomplices: list[int] = field(default_factory=list)
    """The publishers that are behind it."""

    @property
    def clicks(self) -> float:
        return self.rate * (self.end - self.start)

    def audience(self, publishers: Indexes | None = None, **traits: Any) -> Audience:
        usual: dict[str, Any] = {"key": self.key, "start": self.start, "end": self.end, "rate": self.rate}
        return Audience(world=self.world, publishers=publishers, **usual | traits)

    def headcount(self, fewest: float, most: float) -> int:
        """How many devices it takes, if each makes between so many clicks a day."""
        return max(2, round(min(self.clicks, self.rate * DAY_S) / self.between(fewest, most)))

    def count(self, fewest: int, most: int) -> int:
        return int(self.between(fewest, most + 1))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def country(self, at_hour: float | None = None) -> int:
        """Any country, or one where the episode begins at about that hour."""
        weights = COUNTRY_SHARE
        if at_hour is not None:
            hour = local_hour(np.array([self.start]), np.arange(len(weights)))
            weights = weights * np.exp(4 * np.cos((hour - at_hour) * np.pi / 12))
        return int(Weights(weights).pick(self.rng.random(1))[0])

    def daily(self, country: int, *local_hours: float) -> Floats:
        """The moments when it is one of those hours there; in a run too short for any, one of its own."""
        days = np.arange(self.start // DAY_S - 1, self.end // DAY_S + 2)[:, None]
        moments = (days * DAY_S + (np.array(local_hours) - UTC_OFFSET_H[country]) * 3600).ravel()
        moments = moments[(moments >= self.start) & (moments < self.end)]
        return moments if len(moments) else self.rng.uniform(self.start, (self.start + self.end) / 2, 1)

    def gateways(self, count: int, user: Keys, ipv6_share: float = 0.0) -> Addresses:
        """So many neighbouring addresses of one owner; the same one for the same `user`."""
        line = below(count, self.key, "gateway", user)
        return in_network(self.key, line, user, unit(self.key, "ipv6", line) < ipv6_share)

    def households(self, count: int, device: Keys, time: Floats) -> Addresses:
        """So many home lines in each country, shared by all the devices."""
        line = key(self.key, below(count, "household", device))
        return self.world.internet.at_home(devices(line, country_of(device)), time)

    def servers(self, bot: Keys) -> Addresses:
        """Rented machines, a few to a few hundred side by side."""
        count = int(4 * 150 ** unit(self.key, "servers")[0])
        return self.gateways(count, bot, float(unit(self.key, "six")[0] < IPV6_SHARE / 2))

    def claim(
        self,
        least: float,
        most: float,
        *,
        app: bool | None = None,
        country: int | None = None,
        network: bool = False,
        new: bool = False,
    ) -> Indexes:
        """A publisher with no other part, whose ordinary clicks are between those multiples of the episode's.

        Where there is none, the nearest in size. A `new` one opens about when the episode begins.
        """
        world, inventory = self.world, self.world.inventory
        known = slice(inventory.publishers)
        misfit = abs(np.log(inventory.share * world.rate / (self.rate * self.between(least, most))))
        opens = inventory.opens[known]
        if new:
            misfit = misfit / 4 + np.minimum(8 * abs(opens - self.start) / (self.end - self.start), 50)
            misfit += 100 * (opens > (self.start + self.end) / 2)
        else:
            misfit += 100 * np.isfinite(opens)
        misfit += 1000 * (world.taken[known] | np.isfinite(inventory.closes[known]))
        misfit += 100 * (network & (inventory.placements[known] < NETWORK_PLACEMENTS))
        if app is not None:
            misfit += 100 * (inventory.is_app[known] != app)
        if country is not None:
            misfit += 0.7 * (inventory.home[known] != country)
        publisher = np.array([np.argmin(misfit + self.rng.uniform(0, 0.3, len(misfit)))])
        world.taken[publisher] = True
        return publisher

    def niche(self, *, app: bool | None = None, country: int | None = None) -> Indexes:
        """An honest publisher that has little but this episode's audience."""
        return self.claim(0.02, 0.3, app=app, country=country)

    def new_placement(self) -> int:
        """One that no publisher's ordinary audience has."""
        return int(self.rng.integers(2**20, 2**30))

    def cash_out(
        self,
        fewest: int,
        most: int,
        *,
        app: bool | None = None,
        fronts: tuple[str, ...] = ("shell", "shell", "mixed", "mixed", "mixed", "new"),
    ) -> Indexes:
        """The guilty publishers: shells with hardly a visitor, real ones that add fraud, or new ones."""
        count = max(fewest, min(self.count(fewest, most), int(self.clicks / _LEAST_CLICKS_A_PUBLISHER)))
        app, country = self.chance(0.35) if app is None else app, self.country()
        for front in self.rng.choice(fronts, count):
            least, greatest = np.divide(_ORDINARY_CLICKS[front], count)
            self.accomplices.extend(self.claim(least, greatest, app=app, country=country, new=front == "new"))
        return np.array(self.accomplices)


Stage = Callable[[MarketEpisode], Any]


@dataclass(frozen=True, slots=True)
class MarketKind:
    """A label, and how to stage the traffic that bears it."""

    name: str
    role: Role
    stage: Stage
    """Casts an episode, and returns its `Source`; a neutral kind returns its `Echo`."""
    percent: tuple[float, float]
    """The range of its clicks in a run, for a hundred honest ones."""
    timing: Timing
    by_hand: bool
    """Fraud that people click, or a repeat that only people make."""


def kind(
    among: dict[str, MarketKind],
    role: Role,
    percent: tuple[float, float],
    timing: Timing | None = None,
    *,
    by_hand: bool = False,
) -> Callable[[Stage], Stage]:
    """Declare a kind, named after the function that stages it. Without a timing, it is always there."""

    def declare(stage: Stage) -> Stage:
        among[stage.__name__] = MarketKind(stage.__name__, role, stage, percent, timing or always(), by_hand)
        return stage

    return declare
