"""The last stage: what goes into each transaction, and what is reported once it has committed."""

import logging
import os
import socket
import time
from typing import Any

from detector.engine.verdicts import Status
from detector.kafka.topics import Offsets, Topic
from detector.messages.metrics import Tally
from detector.messages.wire import Message
from detector.monitoring.metrics import Metrics
from detector.service.accounts import Accounts
from detector.service.bookmarks import VERSION, Bookmark
from detector.service.judging import Outcome
from detector.service.outbox import Outbox, output_headers
from detector.service.probation import Probation
from detector.service.recovery import Plan
from detector.service.snapshots import Snapshots

log = logging.getLogger(__name__)

METRICS_SECONDS = 10
_QUIET_COMMIT_SECONDS = 0.25
_MOST_MESSAGES = 8000
_MOST_BATCHES = 16


class Publisher:
    """Gathers outcomes, and commits them all or none."""

    def __init__(
        self,
        topic: Topic,
        plan: Plan,
        outbox: Outbox,
        accounts: Accounts,
        probation: Probation,
        snapshots: Snapshots,
        metrics: Metrics,
    ) -> None:
        self._topic, self._plan, self._outbox = topic, plan, outbox
        self._accounts, self._snapshots, self._metrics = accounts, snapshots, metrics
        self._probation = probation
        self._tally = Tally()
        self._waiting: list[Outcome] = []
        self._latest: Outcome | None = None
        self._last_commit = 0.0
        self._next_metrics = time.monotonic() + METRICS_SECONDS
        self._committed: Offsets = plan.resume
        self._start_unsaved = plan.chosen
        self.records = self.flags = self.dead_letters = 0
        """How many this publisher has committed."""

    def add(self, outcome: Outcome) -> None:
        if outcome.counted and outcome.step.replay:
            self._accounts.add_replayed(outcome.counted)
        if outcome.step.replay:
            return
        self._latest = outcome
        self._probation.observe(outcome)
        if outcome.counted or outcome.snapshot:
            self._waiting.append(outcome)
        if outcome.counted:
            self._accounts.add(outcome.counted)
        self._metrics.set_lag(outcome.step.lag)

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
        return len(self._waiting) < _MOST_BATCHES and self._waiting_messages() < _MOST_MESSAGES

    @property
    def due(self) -> bool:
        if not self._latest:
            return False
        now = time.monotonic()
        if self._accounts.due or not self.has_room or now >= self._next_metrics:
            return True
        if self._waiting_messages() and self._latest.step.caught_up:
            return True
        moved = self.positions != self._committed or self._start_unsaved or bool(self._waiting)
        return moved and now - self._last_commit >= _QUIET_COMMIT_SECONDS

    def commit(self, membership: Any, last: bool = False) -> bool:
        """False while a new group is on probation. The `last` commit leaves nothing unpublished."""
        latest, waiting, accounts = self._latest, self._waiting, self._accounts
        if not latest or not self._probation.allows_commit(last):
            return False
        positions = latest.step.positions
        snapshot = next((outcome.snapshot for outcome in waiting if outcome.snapshot), None)
        with self._metrics.timing("commit"):
            # 1. Totals, which a snapshot must never be ahead of.
            with_totals = last or snapshot or accounts.due or not accounts.checkpoint
            totals = accounts.publish(positions, latest.status.clock_us) if with_totals else []
            # 2. The messages.
            flags = [flag for outcome in waiting for flag in outcome.flags]
            letters = [letter for outcome in waiting for letter in outcome.dead_letters]
            self._outbox.begin(accounts.checkpoint_ms)
            self._outbox.publish(
                [
                    (output_headers("flag", accounts.checkpoint), flags),
                    (output_headers("incident"), [each for outcome in waiting for each in outcome.incidents]),
                    (output_headers("totals", accounts.checkpoint), totals),
                    (output_headers("metrics"), self._metrics_message(latest, last)),
                ]
            )
            self._outbox.dead_letter(letters)
            # 3. The offsets, with what a successor needs to know, and the commit.
            common = (
                self._topic.id,
                self._plan.first_partitions,
                self._probation.proven,
                latest.status.clock_us,
            )
            commits = {
                partition: Bookmark(VERSION, positions[partition], *common, mark).commit()
                for partition, mark in accounts.marks(len(flags) + len(totals)).items()
            }
            self._outbox.commit(commits, membership)
        # 4. Only now is any of it true.
        self._committed, self._waiting, self._last_commit = positions, [], time.monotonic()
        self._start_unsaved = False
        self.flags, self.dead_letters = self.flags + len(flags), self.dead_letters + len(letters)
        self._report(waiting, latest.status)
        if snapshot:
            self._snapshots.save(snapshot)
        return True

    def _waiting_messages(self) -> int:
        return sum(len(each.flags) + len(each.incidents) + len(each.dead_letters) for each in self._waiting)

    def _metrics_message(self, latest: Outcome, last: bool) -> list[Message]:
        for outcome in self._waiting:
            if outcome.counted:
                self._tally.add(outcome.counted.frame, outcome.counted.verdicts)
        if not last and time.monotonic() < self._next_metrics:
            return []
        self._next_metrics = time.monotonic() + METRICS_SECONDS
        lag, worker = sum(latest.step.lag.values()), f"{socket.gethostname()}-{os.getpid()}"
        return [
            self._tally.message(status=latest.status, lag=lag, now_us=time.time_ns() // 1000, worker=worker)
        ]

    def _report(self, outcomes: list[Outcome], status: Status) -> None:
        for outcome in outcomes:
            if clicks := outcome.counted:
                self._metrics.committed(clicks.frame, clicks.verdicts, clicks.times_ms)
                self.records += len(clicks.frame)
        self._metrics.progressed(status)
