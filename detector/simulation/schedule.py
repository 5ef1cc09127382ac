"""When each kind of traffic runs, and how large it is.

Time passes in rounds. Attacks and passing crowds happen anew in each, with a new cast:

    |  quiet  |  starts fall anywhere that lets an episode end within the round  |  next round…
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from detector.simulation.chance import key, spread
from detector.simulation.kinds import Episode, Kind
from detector.simulation.labels import KINDS, ORDINARY
from detector.simulation.people import COUNTRY_SHARE, activity
from detector.simulation.world import World

_LONGEST_ROUND_S = 6 * 3600
_QUIET_SHARE = 0.15
# A round too short for an episode squeezes it as if the round were this long.
_FULL_ROUND_S = 3 * 3600

Cast = list[tuple[Kind, Episode]]


@dataclass(frozen=True, slots=True)
class Schedule:
    world: World
    seed: int
    start: float
    seconds: float
    rate: float
    lookalikes: tuple[str, ...]
    attacks: tuple[str, ...]
    from_start: tuple[str, ...]
    fraud_share: float | None

    @property
    def round_s(self) -> float:
        return self.seconds / math.ceil(self.seconds / _LONGEST_ROUND_S)

    def standing(self) -> Cast:
        """The traffic that is always there. The ordinary audience makes up the honest rate."""
        always = [KINDS[name] for name in self.lookalikes if KINDS[name].minutes is None]
        cast = [(kind, self._episode(kind, 0, n)) for kind in always for n in range(kind.episodes)]
        passing = [episode for kind, episode in self.round(0) if kind.name in self.lookalikes]
        taken = sum(e.rate for _, e in cast) + sum(e.rate * (e.end - e.start) for e in passing) / self.round_s
        ordinary = self._episode(KINDS[ORDINARY], 0, 0)
        return [
            (KINDS[ORDINARY], replace(ordinary, rate=max(ordinary.rate - taken, ordinary.rate / 2))),
            *cast,
        ]

    def round(self, number: int) -> Cast:
        passing = [KINDS[name] for name in self.lookalikes + self.attacks if KINDS[name].minutes]
        return [(kind, self._episode(kind, number, n)) for kind in passing for n in range(kind.episodes)]

    def _episode(self, kind: Kind, round_number: int, nth: int) -> Episode:
        # Seeded by name, so that choosing other kinds leaves this one as it was.
        identity = int(key(self.seed, kind.name, round_number, nth)[0] >> 1)
        rng = np.random.default_rng(identity)
        honest_rate = self.rate * (1 - (self.fraud_share or 0))
        rate = max(honest_rate * spread(rng, *kind.share), kind.least_rate * spread(rng, 1, 2))
        if kind.minutes is None:
            rate /= 1 if kind.echoes else self._activity(self.start, self.start + self.seconds)
            return Episode(self.world, rng, identity, self.start, math.inf, rate)

        opens = self.start + round_number * self.round_s
        closes, quiet_s = opens + self.round_s, self.round_s * _QUIET_SHARE
        length_s = 60 * spread(rng, *kind.minutes) * min(1, self.round_s / _FULL_ROUND_S)
        length_s = min(length_s, self.round_s - quiet_s)
        start = opens + quiet_s + rng.random() * (self.round_s - quiet_s - length_s)
        if kind.name in self.from_start and round_number == nth == 0:
            start = opens
        if kind.name in self.attacks and self.fraud_share is not None:
            start, length_s = opens, self.round_s
            rate = self.rate * self.fraud_share / len(self.attacks) / kind.episodes
        elif kind.name in self.attacks:
            rate *= self._activity(start, start + length_s) / self._activity(
                self.start, self.start + self.seconds
            )
        return Episode(self.world, rng, identity, start, min(start + length_s, closes), rate)

    @staticmethod
    def _activity(start: float, end: float) -> float:
        """How busy the whole world is between two times; 1 is the daily mean."""
        times = np.linspace(start, end, 97)
        return float(sum(share * activity(times, n).mean() for n, share in enumerate(COUNTRY_SHARE)))
