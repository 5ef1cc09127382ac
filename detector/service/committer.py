"""The last stage: what goes into each transaction, and what is reported once it has committed."""

import logging
import os
import socket
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from detector.archive.writing import now_us
from detector.engine.verdicts import Status
from detector.kafka.topics import Offsets, Topic
from detector.messages.metrics import Tally
from detector.monitoring import catalogue
from detector.service.archiver import Archiver
from detector.service.commit_metadata import VERSION, CommitMetadata
from detector.service.context import Context
from detector.service.judging import Outcome
from detector.service.name_guard import NameGuard
from detector.service.outbox import Outbox, output_headers
from detector.service.ownership import Ownership
from detector.service.parse_guard import ParseFailureGuard
from detector.service.recovery import Plan
from detector.service.snapshots import Snapshots
from detector.service.splitting import message_bytes, split
from detector.service.totals_store import TotalsStore

log = logging.getLogger(__name__)

METRICS_SECONDS = 10
_QUIET_COMMIT_SECONDS = 0.25
_MOST_BATCHES = 16


class Committer:
    """Gathers outcomes, and commits them all or none."""

    def __init__(
        self,
        topic: Topic,
        plan: Plan,
        outbox: Outbox,
        totals_store: TotalsStore,
        parse_guard: ParseFailureGuard,
        snapshots: Snapshots,
        ownership: Ownership,
        names: NameGuard,
        archiver: Archiver | None,
        context: Context,
    ) -> None:
        self._archiver, self._notifier = archiver, context.notifier
        self._topic, self._plan, self._outbox = topic, plan, outbox
        self._totals_store, self._snapshots, self._metrics = totals_store, snapshots, context.metrics
        self._parse_guard, self._names, self._sizer = parse_guard, names, context.sizer
        self._ownership, self._claimed = ownership, False
        self._tally = Tally()
        self._waiting: list[Outcome] = []
        self._waiting_bytes = 0
        self._held: deque[Outcome] = deque()
        """What the next transaction has no room for."""
        self._latest: Outcome | None = None
        self._last_commit = 0.0
        self._next_metrics = time.monotonic() + METRICS_SECONDS
        self._committed: Offsets = plan.resume
        self._start_unsaved = plan.chosen
        self.records = self.flags = self.dead_letters = 0
        """How many this committer has committed."""

    def add(self, outcome: Outcome) -> None:
        if outcome.counted and outcome.step.replay:
            self._totals_store.add_replayed(outcome.counted)
        if outcome.step.replay:
            if self._archiver:
                self._archiver.add_replayed(outcome.archived, outcome.step.positions)
            return
        self._parse_guard.observe(outcome)
        self._held.append(outcome)
        self.fill()

    def fill(self) -> None:
        """Move as much as there is room for into the next transaction."""
        while self._held and self.has_room:
            outcome, room = self._held.popleft(), self._sizer.transaction_bytes - self._waiting_bytes
            if (size := message_bytes(outcome)) > room and self._latest:
                outcome, rest = split(outcome, room, self._latest.status)
                self._held.extendleft([rest] if rest else [])
            self._latest, self._waiting_bytes = outcome, self._waiting_bytes + size
            if outcome.counted or outcome.snapshot:
                self._waiting.append(outcome)
            if outcome.counted:
                self._totals_store.add(outcome.counted)
            self._metrics.set_lag(outcome.step.lag)

    @property
    def is_behind(self) -> bool:
        """Whether some of what was added must wait for a later transaction than the next."""
        return bool(self._held)

    @property
    def positions(self) -> Offsets:
        """The offsets that the next commit would hold."""
        return self._latest.step.positions if self._latest else self._committed

    @property
    def has_clicks(self) -> bool:
        return any(outcome.counted for outcome in self._waiting)

    @property
    def has_room(self) -> bool:
        """Whether more may be added before the next commit."""
        has_snapshot = bool(self._waiting and self._waiting[-1].snapshot)
        full = len(self._waiting) >= _MOST_BATCHES or self._waiting_bytes >= self._sizer.transaction_bytes
        return not (full or has_snapshot)

    @property
    def due(self) -> bool:
        if not self._latest:
            return False
        now = time.monotonic()
        if self._totals_store.due or not self.has_room or now >= self._next_metrics:
            return True
        if self._waiting_bytes and self._latest.step.caught_up:
            return True
        moved = self.positions != self._committed or self._start_unsaved or bool(self._waiting)
        return moved and now - self._last_commit >= _QUIET_COMMIT_SECONDS

    def commit(self, membership: Any, last: bool = False) -> bool:
        """False while the parse guard holds a new group. The `last` commit leaves nothing unpublished."""
        latest, waiting, totals_store = self._latest, self._waiting, self._totals_store
        if not latest or not self._parse_guard.allows_commit(last):
            return False
        positions = latest.step.positions
        snapshot = next((outcome.snapshot for outcome in waiting if outcome.snapshot), None)
        # 1. Totals, which a snapshot must never be ahead of.
        with_totals = last or snapshot or totals_store.due or not totals_store.checkpoint
        with self._metrics.timing("commit"):
            totals = totals_store.publish(positions, latest.status.clock_us) if with_totals else []
        with self._metrics.timing("commit"), self._outbox.transaction(totals_store.checkpoint_ms):
            # 2. The messages, led by the claim on the topic.
            self._claim(latest, last)
            flags = [flag for outcome in waiting for flag in outcome.flags]
            letters = [letter for outcome in waiting for letter in outcome.dead_letters]
            self._outbox.publish(
                [
                    (output_headers("flag", totals_store.checkpoint), flags),
                    (output_headers("incident"), [each for outcome in waiting for each in outcome.incidents]),
                    (output_headers("totals", totals_store.checkpoint), totals),
                ]
            )
            self._outbox.dead_letter(letters)
            # 3. The offsets, with what a successor needs to know, and the commit.
            common = (
                self._topic.id,
                self._plan.first_partitions,
                self._parse_guard.proven,
                latest.status.clock_us,
            )
            commits = {
                partition: CommitMetadata(
                    VERSION, positions[partition], *common, mark, self._names.confirmed
                ).commit()
                for partition, mark in totals_store.marks(len(flags) + len(totals)).items()
            }
            self._outbox.commit(commits, membership)
        # 4. Only now is any of it true.
        self._committed, self._waiting, self._last_commit = positions, [], time.monotonic()
        self._start_unsaved, self._waiting_bytes = False, 0
        if with_totals:
            totals_store.wait_for_more()
        self.flags, self.dead_letters = self.flags + len(flags), self.dead_letters + len(letters)
        self._report(waiting, latest.status)
        if self._archiver:
            self._archiver.add([each.archived for each in waiting if each.archived], positions, now_us())
        if snapshot:
            self.once_archived(lambda: self._snapshots.save(snapshot))
        return True

    def once_archived(self, save: Callable[[], None]) -> None:
        """A snapshot that got ahead of the archive would be of no use after a crash."""
        if self._archiver:
            self._archiver.when_written(save)
        else:
            save()

    def _claim(self, latest: Outcome, last: bool) -> None:
        """Send a `metrics` message, where one is due."""
        for outcome in self._waiting:
            if outcome.counted:
                self._tally.add(outcome.counted.frame, outcome.counted.verdicts)
        if self._claimed and not last and time.monotonic() < self._next_metrics:
            return
        self._next_metrics = time.monotonic() + METRICS_SECONDS
        lag, worker = sum(latest.step.lag.values()), f"{socket.gethostname()}-{os.getpid()}"
        message = self._tally.message(status=latest.status, lag=lag, now_us=now_us(), worker=worker)
        offset = self._outbox.claim(message)
        if not self._claimed:
            self._ownership.confirm(offset, self._metrics.health.beat)
            self._claimed = True

    def _report(self, outcomes: list[Outcome], status: Status) -> None:
        for outcome in outcomes:
            for notice in outcome.notices:
                self._notifier.send(notice)
            if clicks := outcome.counted:
                self._metrics.committed(clicks.frame, clicks.verdicts, clicks.times_ms)
                self.records += len(clicks.frame)
        self._metrics.progressed(status)
        self._metrics.set(catalogue.NOTIFICATIONS, "sent", self._notifier.sent)
        self._metrics.set(catalogue.NOTIFICATIONS, "failed", self._notifier.failed)
