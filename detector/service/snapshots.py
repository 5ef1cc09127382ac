"""Taking snapshots while the stream flows. Only one copy, into memory made ready for it, holds it up."""

import hashlib
import logging
import os
import sys
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.engine.core import Engine
from detector.errors import UsageError
from detector.kafka.topics import Offsets, Topic
from detector.monitoring import catalogue
from detector.monitoring.metrics import Metrics
from detector.service.snapshot_file import Origin, Snapshot, Unusable, read_snapshot, write_snapshot
from detector.settings import Settings

log = logging.getLogger(__name__)

Arrays = Mapping[str, NDArray[Any]]


def check_state_dir(folder: Path | None) -> None:
    if folder:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"{folder}: cannot make the state folder ({error.strerror})") from None


class Timer:
    """When the next snapshot is due. It outlives an assignment, or recoveries would keep putting that off."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.restart()

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due_at

    def restart(self) -> None:
        self._due_at = time.monotonic() + self._seconds


class Snapshots:
    """The snapshot file of one assignment. Without a state folder, every method does nothing."""

    def __init__(
        self, settings: Settings, topic: Topic, partitions: Collection[int], metrics: Metrics, timer: Timer
    ) -> None:
        self._settings, self._topic, self._metrics = settings, topic, metrics
        self._family = f"state-{_digest(settings.kafka.group_id, topic.name)}"
        held = _digest(*sorted(partitions)) if settings.service.share_partitions else "all"
        folder = settings.service.state_dir
        self.path = folder and folder / f"{self._family}-{held}.snapshot"
        self._writer = ThreadPoolExecutor(1, "snapshot", _yield_to_the_stream)
        self._room: Future[Arrays] | None = None
        self._timer, self._under_way, self._just_recovered = timer, False, True
        self._saved_offsets: Offsets | None = None

    def close(self) -> None:
        self._writer.shutdown()

    def load(self) -> Snapshot:
        """Raises `Unusable`."""
        if not self.path:
            raise Unusable("is not kept, as there is no --state-dir")
        try:
            return read_snapshot(self.path)
        except FileNotFoundError:
            raise Unusable(f"is missing from {self.path.parent}") from None

    def fingerprint(self, engine: Engine) -> str:
        """Clicks read with another mapping would have made another state."""
        changed = self._settings.input.model_dump(mode="json", exclude_defaults=True)
        reading = msgspec.json.encode(
            {
                name: value
                for name, value in changed.items()
                if not name.startswith(("registry_", "conversion_"))
            },
            order="sorted",
        )
        return f"{engine.fingerprint}-{_digest(reading)}"

    def fits(self, engine: Engine, fingerprint: str) -> bool:
        """Whether the engine can carry on from such a snapshot, which may be an earlier release's."""
        made_by, _, reading = fingerprint.partition("-")
        return engine.fits(made_by) and reading == self.fingerprint(engine).partition("-")[2]

    def capture_if_due(self, engine: Engine, offsets: Offsets) -> Snapshot | None:
        """Call on the engine's thread, and `save` the result once `offsets` are committed."""
        just_recovered, self._just_recovered = self._just_recovered, False
        if not self.path or self._under_way or not self._timer.due or offsets == self._saved_offsets:
            return None
        if self._room is None:
            self._room = self._writer.submit(_room_for, engine.export_state(copy=False))
        # What was just replayed is saved before any new click, whose commit might fail again.
        if not (self._room.done() or just_recovered):
            return None
        room, self._room, self._under_way = self._room.result(), None, True
        with self._metrics.timing("snapshot"):
            arrays = {
                name: _copy(array, room.get(name)) for name, array in engine.export_state(copy=False).items()
            }
        return Snapshot(self._origin(engine, offsets), arrays)

    def save(self, snapshot: Snapshot) -> None:
        self._saved_offsets = snapshot.origin.offsets
        self._writer.submit(self._write, snapshot)

    def save_last(self, engine: Engine, offsets: Offsets) -> None:
        """For a clean stop: nothing uses the engine any more, so its own arrays are written."""
        if self.path and offsets != self._saved_offsets:
            self.save(Snapshot(self._origin(engine, offsets), engine.export_state(copy=False)))

    def _origin(self, engine: Engine, offsets: Offsets) -> Origin:
        return Origin(self.fingerprint(engine), self._topic.id, offsets, engine.status().clock_us)

    def _write(self, snapshot: Snapshot) -> None:
        assert self.path
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_snapshot(self.path, snapshot)
            self._metrics.count(catalogue.SNAPSHOTS)
            self._drop_outdated(self.path)
        except OSError as error:
            self._metrics.count(catalogue.SNAPSHOT_FAILURES)
            log.error(
                "%s: cannot write the snapshot (%s). A restart will replay more", self.path, error.strerror
            )
        finally:
            self._timer.restart()
            self._under_way = False

    def _drop_outdated(self, path: Path) -> None:
        """Those of other assignments, once they are older than a rebuild reaches."""
        service = self._settings.service
        oldest = time.time() - service.rebuild_hours * 3600 - 2 * service.snapshot_seconds
        for other in path.parent.glob(f"{self._family}-*.snapshot"):
            if other != path and other.stat().st_mtime < oldest:
                other.unlink(missing_ok=True)


def _yield_to_the_stream() -> None:
    if sys.platform == "linux":  # elsewhere niceness is the whole process's
        os.nice(10)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _room_for(arrays: Arrays) -> Arrays:
    """Touching fresh memory takes several times as long as copying into it."""
    room = {name: np.empty_like(array) for name, array in arrays.items()}
    for array in room.values():
        array.ravel().view(np.uint8)[::4096] = 0
    return room


def _copy(array: NDArray[Any], room: NDArray[Any] | None) -> NDArray[Any]:
    # The model and the incidents may have changed since the room was made.
    if room is None or (array.shape, array.dtype) != (room.shape, room.dtype):
        return array.copy()
    room[...] = array
    return room
