"""One `detector run`: join the group, work or stand by, and start over after anything goes wrong."""

import gc
import logging
import time
from contextlib import ExitStack, suppress

from kafka import errors

from detector.archive.hiding import Hiding
from detector.archive.store import Store
from detector.archive.writing import open_for_writing
from detector.errors import UsageError
from detector.kafka.failures import Refused, Unreachable, describe, explained, is_refusal, refusal
from detector.kafka.topics import MissingTopic
from detector.monitoring.health import Phase
from detector.monitoring.metrics import Metrics
from detector.monitoring.server import serving
from detector.notifications import Notifier
from detector.service.assignment import Assignment, Reassigned
from detector.service.cluster import Cluster, connected
from detector.service.context import Context
from detector.service.lists import WatchedLists
from detector.service.snapshots import Timer, check_state_dir
from detector.service.transaction_size import TransactionSizer
from detector.settings import Settings
from detector.stages import Cancelled

log = logging.getLogger(__name__)

_TURN_SECONDS = 0.2
_MOST_RETRY_TURNS = 15
_RECONNECT_SECONDS = 3
_REMINDER_SECONDS = 60


class Worker:
    def __init__(self, settings: Settings, *, exit_at_end: bool = False) -> None:
        kafka = settings.kafka
        if kafka.input_topic in (kafka.output_topic, kafka.dead_letter_topic):
            raise UsageError(
                f"`{kafka.input_topic}` cannot be both input and output. Name another --output-topic"
            )
        if kafka.conversions_topic and not settings.archive.path:
            raise UsageError("--conversions-topic needs --archive, since only a review reads conversions")
        if kafka.conversions_topic in (kafka.output_topic, kafka.dead_letter_topic):
            raise UsageError(f"`{kafka.conversions_topic}` is an output. Name another --conversions-topic")
        check_state_dir(settings.service.state_dir)
        self.metrics = Metrics(settings, kafka.group_id)
        lists, timer = (
            WatchedLists(settings, self.metrics),
            Timer(settings.service.snapshot_seconds),
        )
        self._context = Context(
            settings,
            self.metrics,
            lists,
            TransactionSizer(self.metrics),
            timer,
            Notifier(settings),
            _open_archive(settings),
        )
        self._exit_at_end = exit_at_end
        self._topic_id: str | None = None
        self._turned_away_since: float | None = None
        self._last_trouble, self._next_reminder = "", 0.0

    def stop(self) -> None:
        """Have `run` commit what it has judged, and return. Safe from any thread or a signal handler."""
        self._context.stop.set()

    def run(self) -> None:
        """Only the first connection may fail. After it, a lost broker is waited for."""
        settings = self._context.settings
        quicker = settings.kafka.model_copy(update={"connect_seconds": _RECONNECT_SECONDS})
        with ExitStack() as whole_run, ExitStack() as clients:
            cluster: Cluster | None = None
            # A broker that has answered, but cannot serve just now, is tried again below.
            with explained(settings.kafka), suppress(errors.RetriableError):
                cluster = clients.enter_context(connected(settings, first_time=True))
            whole_run.callback(self._context.notifier.close)
            whole_run.enter_context(serving(self.metrics, settings.monitoring))
            while not self._context.stop.is_set():
                try:
                    with clients:
                        cluster = cluster or clients.enter_context(
                            connected(settings.model_copy(update={"kafka": quicker}))
                        )
                        if self._serve(cluster):
                            return
                except Cancelled:
                    return
                except (errors.KafkaError, Unreachable, Refused, MissingTopic) as error:
                    self._put_up_with(error)
                cluster = None
                self._back_off()

    def _serve(self, cluster: Cluster) -> bool:
        """True when it is time to exit; False when the clients must be built anew."""
        context, health, group = self._context, self.metrics.health, cluster.group
        self._meet_topic(cluster)
        while not context.stop.is_set():
            context.lists.refresh()
            health.beat()
            if not group.poll():
                if not group.connected:
                    health.phase = Phase.WAITING
                continue
            self._turned_away_since = None
            if group.topic_changed():
                return False
            if group.partitions:
                # The last assignment's engine must be gone before the next one's is made.
                gc.collect()
                try:
                    Assignment(context, cluster).run()
                except Reassigned:
                    log.info("The group has changed. Dropping what was not committed")
                    continue
                return True
            if health.phase is not Phase.STANDBY:
                health.phase = Phase.STANDBY
                log.info("Standing by: other workers hold every partition")
                gc.collect()
            if context.exit_at is not None and cluster.has_committed(context.exit_at):
                return True
            time.sleep(_TURN_SECONDS)
        return True

    def _back_off(self) -> None:
        # No waiting on the stop event: the signal handler that sets it runs on this thread.
        for _ in range(min(2**self._context.failures, _MOST_RETRY_TURNS)):
            if not self._context.stop.is_set():
                self.metrics.health.beat()
                time.sleep(_TURN_SECONDS)

    def _meet_topic(self, cluster: Cluster) -> None:
        context, topic = self._context, cluster.topic
        if topic.id == self._topic_id:
            return
        if self._exit_at_end:
            context.exit_at = cluster.topics.ends(topic)
        if self._topic_id is not None:
            context.recreated = True
            context.report_gap(f"The topic `{topic.name}` was recreated. Reading it from its start")
        self._topic_id = topic.id

    def _put_up_with(self, error: Exception) -> None:
        """Say why the worker starts over, or raise if that cannot help."""
        context, now = self._context, time.monotonic()
        if not context.admitted and isinstance(error, Refused):
            raise error
        if not context.admitted and is_refusal(error):
            raise refusal(context.settings.kafka, error) from None
        if isinstance(error, errors.InconsistentGroupProtocolError):
            # A member that has died stays in the group until its session ends.
            self._turned_away_since = self._turned_away_since or now
            if now - self._turned_away_since > 2 * context.settings.service.session_seconds:
                raise UsageError(
                    f"The members of `{context.settings.kafka.group_id}` divide partitions in another way. "
                    "Give all its workers --share-partitions or none, or use another --group-id"
                ) from None
        if isinstance(error, errors.MessageSizeTooLargeError | errors.RecordListTooLargeError):
            context.size_divisor = min(2 * context.size_divisor, 256)
        self.metrics.health.phase = Phase.WAITING
        context.failures = min(context.failures + 1, _MOST_RETRY_TURNS)
        if context.failures == 1 or type(error).__name__ != self._last_trouble or now >= self._next_reminder:
            self._last_trouble, self._next_reminder = type(error).__name__, now + _REMINDER_SECONDS
            log.error(
                "%s. Starting over from the committed offsets, for as long as it takes", describe(error)
            )


def _open_archive(settings: Settings) -> Store | None:
    if not (path := settings.archive.path):
        return None
    try:
        return open_for_writing(path, Hiding(settings).hidden)
    except OSError as error:
        raise UsageError(f"{path}: cannot open the archive ({error.strerror})") from None
