"""What a kind of traffic is, and the stage on which one episode of it plays."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.simulation.chance import Floats, Indexes, Keys, Part, Weights, below, key, spread, unit
from detector.simulation.people import ANY_PLATFORM, COUNTRY_MIX, Span, devices
from detector.simulation.world import Records, World


class Role(StrEnum):
    HONEST = "honest"
    NEUTRAL = "neutral"
    """Unbillable, but no fraud: it counts on neither side."""
    ATTACK = "attack"
    CLOSE_CALL = "close call"
    """Fraud made to resemble honest traffic."""


@dataclass(frozen=True, slots=True)
class Episode:
    """One run of one kind of traffic, with its own cast."""

    world: World
    rng: np.random.Generator
    key: int
    start: float
    end: float
    rate: float
    """Clicks a second, on average."""

    def between(self, low: float, high: float) -> float:
        return spread(self.rng, low, high)

    def actors(self, gap_s: float) -> int:
        """How many it takes to keep up the rate, if each clicks every `gap_s`."""
        return max(1, round(self.rate * gap_s))

    def publishers(self, fewest: int, most: int) -> Indexes:
        return self.world.inventory.small_publishers(self.rng, int(self.rng.integers(fewest, most + 1)))

    def home_of(self, publishers: Indexes) -> int:
        return int(self.world.inventory.home[publishers[0]])

    def devices(self, actor: Part, country: int, platforms: Weights = ANY_PLATFORM) -> Keys:
        """The cast's devices, most of them in the given country."""
        identity = key(self.key, actor)
        abroad = COUNTRY_MIX.pick(unit("country", identity))
        return devices(identity, np.where(unit("abroad", identity) < 0.15, abroad, country), platforms)

    def share_out(self, choices: Indexes, owner: NDArray[Any]) -> Indexes:
        """The same choice for the same owner."""
        return choices[below(len(choices), self.key, "choice", owner)]

    def progress(self, time: Floats) -> Floats:
        return (time - self.start) / (self.end - self.start)


Source = Callable[[Span], Records]
"""Drafts the clicks of a span."""
Echo = Callable[[Span, Records], Records]
"""Makes later clicks out of the honest ones of a span."""


@dataclass(frozen=True, slots=True)
class Kind:
    """A label, and how to stage the traffic that bears it."""

    name: str
    role: Role
    stage: Callable[[Episode], Any]
    """Casts an episode, and returns its `Source`, or its `Echo`."""
    share: tuple[float, float]
    """The range of its rate while it runs, as a share of the honest rate."""
    least_rate: float = 0.0
    """On a small network it is still this large, in clicks a second."""
    minutes: tuple[float, float] | None = None
    """The range of its length; None for traffic that is always there."""
    episodes: int = 1
    """In each round."""
    echoes: bool = False


def kind(
    among: dict[str, Kind], role: Role, share: tuple[float, float], **traits: Any
) -> Callable[[Callable[[Episode], Any]], Kind]:
    """Declare a kind, named after the function that stages it."""

    def declare(stage: Callable[[Episode], Any]) -> Kind:
        among[stage.__name__] = Kind(stage.__name__, role, stage, share, **traits)
        return among[stage.__name__]

    return declare
