"""The second stage: the engine, and the messages that its verdicts call for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.archive.hiding import Hiding
from detector.engine.core import Engine
from detector.engine.verdicts import Status, Verdict, Verdicts
from detector.kafka.merge import Merged
from detector.kafka.reader import by_row
from detector.kafka.topics import Offsets
from detector.messages.flags import FlagWriter
from detector.messages.incidents import IncidentWriter, incident_messages
from detector.messages.wire import Message
from detector.monitoring.metrics import Metrics
from detector.notifications import IncidentWatch, Notice
from detector.service.feed import Step
from detector.service.lists import WatchedLists
from detector.service.outbox import DeadLetter
from detector.service.snapshot_file import Snapshot
from detector.service.snapshots import Snapshots
from detector.settings import Settings


@dataclass(frozen=True, slots=True)
class Counted:
    """What totals and metrics need of a batch, so that its records can be freed."""

    frame: pl.DataFrame
    verdicts: Verdicts
    partitions: NDArray[np.int64]
    offsets: NDArray[np.int64]
    times_ms: NDArray[np.int64]


@dataclass(slots=True)
class Outcome:
    step: Step
    status: Status
    counted: Counted | None = None
    flags: list[Message] = field(default_factory=list)
    incidents: list[Message] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    archived: Counted | None = None
    """With an archive, the clicks whole, less what is hidden."""
    snapshot: Snapshot | None = None
    """The state at the end of the step, to be saved once the step is committed."""


class Judge:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        lists: WatchedLists,
        snapshots: Snapshots,
        metrics: Metrics,
        message_bytes: int,
        archive_from: Offsets | None,
    ) -> None:
        self._archive_from, self._hiding = archive_from, Hiding(settings)
        self._watch = IncidentWatch(settings, engine.aliases)
        self._engine, self._lists, self._snapshots, self._metrics = engine, lists, snapshots, metrics
        self._topic, self._message_bytes = settings.kafka.input_topic, message_bytes
        self._flags, self._incidents = FlagWriter(settings), IncidentWriter(settings, engine.aliases)

    def outcomes(self, steps: Iterable[Step]) -> Iterator[Outcome]:
        status = self._engine.status()
        for step in steps:
            outcome = Outcome(replace(step, clicks=None), status)
            if step.clicks:
                self._judge(step.clicks, outcome)
                outcome.status = status = self._engine.status()
            if not step.replay:
                outcome.snapshot = self._snapshots.capture_if_due(self._engine, step.positions)
            yield outcome

    def _judge(self, clicks: Merged, outcome: Outcome) -> None:
        self._engine.lists = self._lists.current
        with self._metrics.timing("detect"):
            verdicts = self._engine.process(clicks.frame)
        billed = pl.DataFrame(
            [clicks.frame.get_column(name) for name in ("timestamp", "publisher_id", "cost", "currency")]
        )
        outcome.counted = Counted(billed, verdicts, clicks.partitions, clicks.offsets, clicks.times_ms)
        cases = self._incidents.cases(clicks.batch, verdicts)
        outcome.notices = self._watch.notices(cases)
        if self._archive_from and (clicks.offsets >= by_row(self._archive_from, clicks.partitions)).any():
            frame, shown = self._hiding.clicks(clicks.batch, verdicts)
            outcome.archived = replace(outcome.counted, frame=frame, verdicts=shown)
        if outcome.step.replay:
            return
        with self._metrics.timing("publish"):
            sources = [
                {"topic": self._topic, "partition": partition, "offset": offset}
                for partition, offset in _places(clicks, verdicts.flags.rows)
            ]
            outcome.flags = self._flags.write(clicks.batch, verdicts, sources, self._message_bytes)
            outcome.incidents = incident_messages(cases)
            if len(rejected := np.flatnonzero(verdicts.verdict == Verdict.REJECTED)):
                causes = map(self._hiding.cause, clicks.frame.get_column("rejection").gather(rejected))
                found = zip(clicks.originals(rejected), causes, _places(clicks, rejected), strict=True)
                outcome.dead_letters = [DeadLetter(*record, cause, *place) for record, cause, place in found]


def _places(clicks: Merged, rows: NDArray[np.int64]) -> Iterator[tuple[int, int]]:
    return zip(clicks.partitions[rows].tolist(), clicks.offsets[rows].tolist(), strict=True)
