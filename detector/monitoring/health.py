"""Whether a worker is alive, and whether it is ready."""

import time
from collections.abc import Callable
from enum import StrEnum


class Phase(StrEnum):
    STARTING = "starting"
    RESTORING = "restoring"
    ACTIVE = "active"
    STANDBY = "standby"
    WAITING = "waiting"
    """For a broker or a schema registry that was lost, or for an archive that cannot be written to."""


class Health:
    """The loop sets `phase` and calls `beat`; any thread may read."""

    def __init__(self, stuck_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.phase = Phase.STARTING
        self._stuck_seconds = stuck_seconds
        self._clock = clock
        self._last_beat = clock()

    def beat(self) -> None:
        """Call on every turn of the loop, also while replaying, standing by or waiting."""
        self._last_beat = self._clock()

    @property
    def alive(self) -> bool:
        return self._clock() - self._last_beat < self._stuck_seconds

    @property
    def ready(self) -> bool:
        """A standby counts as ready, or a rolling update would wait for it for ever."""
        return self.alive and self.phase in (Phase.ACTIVE, Phase.STANDBY)
