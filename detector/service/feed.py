"""The first stage: fetch, decode and merge, through the replay and on into live clicks."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from detector.kafka.merge import Decode, Merge, Merged
from detector.kafka.reader import Reader
from detector.kafka.topics import Offsets
from detector.monitoring.metrics import Metrics
from detector.service.recovery import Plan

_POLL_MS = 500
# Each batch holds the GIL for milliseconds whatever its size, so live clicks are left to gather for this
# long. Any shorter, and the threads queue for the GIL, which delays a flag more than the wait does.
_GATHER_SECONDS = 0.02
_REST_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Step:
    """A stretch of the stream. An idle feed still yields steps, without clicks."""

    clicks: Merged | None
    replay: bool
    positions: Offsets
    """The next offsets to be judged, after this step."""
    lag: Offsets
    caught_up: bool


class Feed:
    """Ends soon after `stop` is set. It stands still at `limits`, if they are given."""

    def __init__(
        self, reader: Reader, decode: Decode, plan: Plan, limits: Offsets | None, metrics: Metrics
    ) -> None:
        self.stop = threading.Event()
        self._reader, self._plan, self._metrics = reader, plan, metrics
        self._limits = None if limits is None else dict.fromkeys(plan.resume, 0) | limits
        self._merge = Merge(plan.resume, decode)

    def __iter__(self) -> Iterator[Step]:
        self._reader.seek(self._plan.replay_from)
        yield from self._until(self._plan.resume, replay=True)
        if not self.stop.is_set():
            yield self._step(None, replay=False)
        yield from self._until(self._limits, replay=False)
        while not self.stop.is_set():
            yield self._step(None, replay=False)
            self.stop.wait(_REST_SECONDS)

    def _until(self, limits: Offsets | None, replay: bool) -> Iterator[Step]:
        next_fetch = 0.0
        while not self.stop.is_set() and not (limits is not None and reached(self._positions(), limits)):
            if clicks := self._merge.release(self._reader.positions(), self._ends(), limits):
                yield self._step(clicks, replay)
                continue
            if reached(self._positions(), self._ends()):
                time.sleep(max(0, next_fetch - time.monotonic()))
            with self._metrics.timing("wait"):
                records = self._reader.poll(self._merge.wanted(), _POLL_MS)
            next_fetch = time.monotonic() + _GATHER_SECONDS
            if len(records):
                with self._metrics.timing("decode"):
                    self._merge.add(records)
            else:
                yield self._step(None, replay)

    def _step(self, clicks: Merged | None, replay: bool) -> Step:
        positions, ends = self._positions(), self._ends()
        lag = {partition: max(0, ends[partition] - offset) for partition, offset in positions.items()}
        return Step(clicks, replay, positions, lag, reached(self._reader.positions(), ends))

    def _positions(self) -> Offsets:
        return self._reader.positions() | self._merge.first_waiting()

    def _ends(self) -> Offsets:
        # The reader's may be left from before the plan was made.
        ends = self._reader.ends()
        return {
            partition: max(self._plan.ends[partition], ends.get(partition, 0))
            for partition in self._plan.resume
        }


def reached(positions: Offsets, targets: Offsets) -> bool:
    return all(offset >= targets.get(partition, 0) for partition, offset in positions.items())
