"""One spell of holding the same partitions: recover, then read, judge and commit on three threads."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from kafka import errors

from detector.engine.core import Engine
from detector.engine.verdicts import Status
from detector.kafka.decompression import LARGEST_RECORD_BYTES
from detector.kafka.reader import Reader, sample
from detector.kafka.topics import Commit
from detector.monitoring.health import Phase
from detector.service.archive_sources import sources_of
from detector.service.archive_tail import ArchiveTail
from detector.service.archiver import Archiver
from detector.service.chores import Chores
from detector.service.cluster import Cluster, compaction_refusal
from detector.service.committer import Committer
from detector.service.context import Context
from detector.service.decoding import RetryingDecoder
from detector.service.feed import Feed, reached
from detector.service.judging import Judge, Outcome
from detector.service.keying import SAMPLE_RECORDS, is_keyed_by_sender
from detector.service.name_guard import NameGuard
from detector.service.outbox import Outbox, SizeLimits
from detector.service.parse_guard import ParseFailureGuard
from detector.service.recovery import Plan, Recovery
from detector.service.seeking import Seeker
from detector.service.snapshots import Snapshots
from detector.service.totals_store import TotalsStore
from detector.stages import Cancelled, Stage

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_TURN_SECONDS = 0.25
_GROUP_POLL_SECONDS = 0.2
_KEYING_SECONDS = 2
_JOIN_SECONDS = 5
_SLOW_SECONDS = 2
_DRAIN_SECONDS = 5  # after a stop signal, for committing what has been judged


class Reassigned(Exception):
    """The partitions are no longer those that the state was built for."""


class Assignment:
    """`run` returns once everything is committed and the worker is to exit.

    If it raises, whatever was not committed is dropped with the state, for the next one to judge again.
    """

    def __init__(self, context: Context, cluster: Cluster) -> None:
        self._context, self._cluster, self._group = context, cluster, cluster.group
        self._settings, self._metrics = context.settings, context.metrics
        self._partitions, self._identity = cluster.group.partitions, cluster.group.identity
        self._topic = cluster.topics.require(cluster.topic.name)
        self._cancelled = threading.Event()
        self._decoder = RetryingDecoder(
            self._settings.input,
            self._metrics.health,
            self._cancelled,
            self._topic.name,
            self._settings.review.dimensions if context.archive else (),
        )
        self._phase, self._next_group_poll = Phase.RESTORING, 0.0
        self._keying_known = not self._settings.service.share_partitions or self._topic.partitions == 1
        self._next_keying_check = 0.0
        self._warming_up = False
        self._archiver: Archiver | None = None
        self._chores: Chores | None = None
        self._stages: list[Stage[Any]] = []

    def run(self) -> None:
        context, ownership = self._context, self._cluster.ownership
        settings, metrics, began = self._settings, self._metrics, time.monotonic()
        metrics.health.phase = Phase.RESTORING
        log.info("Taking `%s` partitions %s", self._topic.name, ", ".join(map(str, sorted(self._partitions))))
        sizes, divisor = self._cluster.limits, self._context.size_divisor
        limits = SizeLimits(sizes.output // divisor, sizes.dead_letters // divisor)
        with ExitStack() as stack:
            outbox = Outbox(
                settings.kafka, min(self._partitions), limits, context.sizer, self._wait_for_broker
            )
            stack.callback(outbox.close)
            # Beside its value, a record has a key and headers.
            largest = max(LARGEST_RECORD_BYTES, 2 * settings.input.max_record_bytes)
            reader = stack.enter_context(
                closing(Reader(settings.kafka, self._topic.name, self._partitions, largest))
            )
            snapshots = stack.enter_context(
                closing(Snapshots(settings, self._topic, self._partitions, metrics, context.snapshot_timer))
            )
            stack.callback(self._call_off)
            self._aside(lambda: self._open(outbox))
            committed = self._read_committed()
            self._aside(lambda: ownership.check(self._partitions, committed))
            self._check_keying()
            engine, plan, totals_store, self._archiver = self._aside(
                lambda: self._recover(committed, reader, snapshots)
            )
            if self._archiver:
                stack.callback(self._archiver.close)
            if context.archive and 0 in self._partitions:
                chores = Chores(settings, context.archive, metrics, once=context.exit_at is not None)
                self._chores = stack.enter_context(closing(chores))
            parse_guard = ParseFailureGuard(self._topic.name, plan.proven, self._decoder.diagnose)
            confirmed = {metadata.hidden_names for metadata in plan.metadata.values()}
            names = NameGuard(
                settings, self._decoder, metrics.health, confirmed, patient=context.exit_at is None
            )
            committer = Committer(
                self._topic,
                plan,
                outbox,
                totals_store,
                parse_guard,
                snapshots,
                ownership,
                names,
                self._archiver,
                context,
            )
            feed = Feed(reader, self._decoder, plan, self._context.exit_at, metrics)
            judge = Judge(
                settings,
                engine,
                self._context.lists,
                snapshots,
                metrics,
                limits.message,
                plan.archived if self._archiver else None,
            )
            # Live clicks fetched early would only grow old in the queue.
            steps = self._start("feed", iter(feed), lambda step: 0 if step.caught_up else 1)
            outcomes = self._start("judge", judge.outcomes(names.admitted(steps)), lambda _: 3)
            self._publish(outcomes, feed, committer, began)
            if self._phase is Phase.ACTIVE:
                self._commit(committer, last=True)
                if outcomes.finished and not committer.is_behind:
                    committer.once_archived(lambda: snapshots.save_last(engine, committer.positions))
                counts = (
                    f"{count:,}" for count in (committer.records, committer.flags, committer.dead_letters)
                )
                log.info("Stopped, with everything committed: %s records, %s flags, %s dead letters", *counts)

    def _open(self, outbox: Outbox) -> None:
        outbox.fence()
        while unchecked := self._cluster.unchecked_outputs:
            if outbox.is_compacted(unchecked[-1]):
                raise compaction_refusal(unchecked[-1])
            unchecked.pop()

    def _recover(
        self, committed: dict[int, Commit], reader: Reader, snapshots: Snapshots
    ) -> tuple[Engine, Plan, TotalsStore, Archiver | None]:
        context, topics = self._context, self._cluster.topics
        settings, store = self._settings, context.archive
        sources = sources_of(store, topics, self._topic, self._partitions, "clicks") if store else {}
        seeker = Seeker(reader, self._decoder)
        recovery = Recovery(self._settings.service, topics, self._topic, seeker, context.report_gap)
        plan, engine = recovery.run(
            self._partitions, committed, snapshots, context.blank_engine, context.recreated, sources
        )
        archiver = None
        if store:
            tail = ArchiveTail(settings.kafka, topics, plan, sources)
            archiver = Archiver(store, sources, tail, settings.archive.write_seconds, self._metrics)
        return engine, plan, TotalsStore(settings, plan, topics), archiver

    def _publish(self, outcomes: Stage[Outcome], feed: Feed, committer: Committer, began: float) -> None:
        exit_at, settled, held_back, give_up_at = self._context.exit_at, False, False, math.inf
        while not outcomes.finished or (committer.is_behind and not held_back):
            self._metrics.health.beat()
            committer.fill()
            # A group held by the parse guard commits nothing until it has seen more.
            outcome = outcomes.get(_TURN_SECONDS) if committer.has_room or held_back else None
            while outcome:
                self._metrics.health.beat()
                committer.add(outcome)
                self._wait_for_archive()
                if not outcome.step.replay:
                    self._follow_engine(outcome.status, began)
                outcome = outcomes.get(0) if committer.has_room else None
            if self._context.stop.is_set():
                feed.stop.set()
                give_up_at = min(give_up_at, time.monotonic() + _DRAIN_SECONDS)
                if committer.is_behind and time.monotonic() > give_up_at:
                    return
            self._context.lists.refresh()
            self._attend()
            self._wait_for_archive()
            chores_are_done = not self._chores or self._chores.are_done()
            if committer.due:
                held_back = not self._commit(committer)
            if exit_at is not None and self._phase is Phase.ACTIVE and reached(committer.positions, exit_at):
                # Stay until the others are done, to take over from any that dies.
                if chores_are_done and self._cluster.has_committed(exit_at, except_for=self._partitions):
                    feed.stop.set()
                elif not settled:
                    self._commit(committer, last=(settled := True))

    def _commit(self, committer: Committer, last: bool = False) -> bool:
        if committer.has_clicks:
            self._check_keying(now=last)
        if committed := committer.commit(self._identity, last):
            self._context.recreated, self._context.admitted, self._context.failures = False, True, 0
        return committed

    def _wait_for_archive(self) -> None:
        """While it has no room, the other stages come to a halt behind this one."""
        if archiver := self._archiver:
            archiver.attend()
            while archiver.full:
                self._metrics.health.beat()
                archiver.attend(_TURN_SECONDS)
                self._attend()

    @property
    def _is_paused(self) -> bool:
        return self._decoder.waiting or bool(self._archiver and self._archiver.failing)

    def _wait_for_broker(self, unexplained_seconds: float) -> None:
        self._metrics.health.beat()
        if unexplained_seconds > _SLOW_SECONDS and self._metrics.health.phase is Phase.ACTIVE:
            self._metrics.health.phase = Phase.WAITING
            log.warning("%s: the broker is slow to answer a commit", self._settings.kafka.bootstrap_servers)

    def _follow_engine(self, status: Status, began: float) -> None:
        if self._phase is Phase.RESTORING:
            self._metrics.restored(status)
            self._phase = self._metrics.health.phase = Phase.ACTIVE
            log.info("Active after %.1f s", time.monotonic() - began)
        if bool(status.warm_up_left) != self._warming_up:
            self._warming_up = not self._warming_up
            if self._warming_up:
                log.info("Warming up: only rules flag the next %s clicks", f"{status.warm_up_left:,}")
            else:
                log.info("Warm-up done: model %s is in force", status.model)

    def _attend(self) -> None:
        """Stay in the group. Blocks through a rebalance or an outage, and raises if the assignment ends."""
        health = self._metrics.health
        if self._context.stop.is_set() and (self._phase is not Phase.ACTIVE or self._is_paused):
            raise Cancelled
        if time.monotonic() < self._next_group_poll:
            return
        while not self._group.poll():
            health.beat()
            if not self._group.connected and health.phase is not Phase.WAITING:
                health.phase = Phase.WAITING
                log.error("%s: lost the broker. Waiting for it", self._settings.kafka.bootstrap_servers)
            if self._context.stop.is_set():
                raise Cancelled
        if health.phase is Phase.WAITING and not self._is_paused:
            log.info("Back in touch. Going on")
        health.phase = Phase.WAITING if self._is_paused else self._phase
        self._next_group_poll = time.monotonic() + _GROUP_POLL_SECONDS
        if self._group.partitions != self._partitions or self._group.topic_changed():
            raise Reassigned
        before, self._identity = self._identity, self._group.identity
        # While this worker was expelled, or missed a round of sharing, another may have held its partitions.
        missed = self._identity.generation_id > before.generation_id + 1
        expelled = self._identity.member_id != before.member_id
        if expelled or (missed and self._settings.service.share_partitions):
            raise Reassigned

    def _read_committed(self) -> dict[int, Commit]:
        while True:
            try:
                return self._group.committed()
            except errors.KafkaTimeoutError:
                self._metrics.health.beat()
                self._attend()

    def _check_keying(self, now: bool = False) -> None:
        if self._keying_known or (time.monotonic() < self._next_keying_check and not now):
            return

        def check() -> bool:
            records = sample(self._settings.kafka, self._topic.name, SAMPLE_RECORDS)
            if not len(records):
                return False
            self._next_keying_check = time.monotonic() + _KEYING_SECONDS
            return is_keyed_by_sender(self._topic.name, records, self._decoder(records))

        self._keying_known = self._aside(check)

    def _aside(self, work: Callable[[], Result]) -> Result:
        """Do slow work on another thread, while this one stays in the group."""
        stage = self._start("recovery", ((work(),) for _ in range(1)), lambda _: 1)
        while not (result := stage.get(_TURN_SECONDS)):
            self._metrics.health.beat()
            self._attend()
        self._stages.pop()
        return result[0]

    def _start(self, name: str, items: Iterator[Result], ahead: Callable[[Result], int]) -> Stage[Result]:
        stage = Stage(name, items, self._cancelled, ahead)
        self._stages.append(stage)
        return stage

    def _call_off(self) -> None:
        self._cancelled.set()
        for stage in self._stages:
            stage.join(_JOIN_SECONDS)
