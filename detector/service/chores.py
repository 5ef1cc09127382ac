"""What one worker does for the whole archive: conversions, retention, compaction and the review's gauges.

It falls to whichever holds partition 0. Two that overlap for a moment do no harm.
"""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

from kafka import errors

from detector.archive.statements import latest_review
from detector.archive.store import Store
from detector.archive.upkeep import compact, expire
from detector.errors import DetectorError, UsageError
from detector.kafka.failures import describe, is_refusal, refusal
from detector.monitoring import catalogue
from detector.monitoring.metrics import Metrics
from detector.monitoring.reviews import review_gauges
from detector.service.archiver import RETRY_SECONDS
from detector.service.conversions import ConversionCopier
from detector.settings import Settings

log = logging.getLogger(__name__)

_UPKEEP, _CONVERSIONS = "upkeep", "conversions"
_UPKEEP_SECONDS = 60
_REVIEW_SECONDS = 2
_REMINDER_SECONDS = 60
_CLOSING_SECONDS = 10


class Chores:
    """Each runs on a thread of its own, and one that fails is tried again without holding up the clicks."""

    def __init__(self, settings: Settings, store: Store, metrics: Metrics, once: bool) -> None:
        """With `once`, each ends when it has done what there is to do now."""
        self._settings, self._store, self._metrics, self._once = settings, store, metrics, once
        self._stop, self._threads = threading.Event(), ThreadPoolExecutor(3, "chores")
        self._next_reminders = dict.fromkeys((_UPKEEP, _CONVERSIONS), 0.0)
        self._chores = [self._threads.submit(self._keep_up)]
        if not once:
            self._chores.append(self._threads.submit(self._watch_reviews))
        if topic := settings.kafka.conversions_topic:
            self._chores.append(self._threads.submit(self._copy_conversions, topic))

    def are_done(self) -> bool:
        """Raises what a chore could not get over."""
        done = [chore.result() for chore in self._chores if chore.done()]
        return len(done) == len(self._chores)

    def close(self) -> None:
        self._stop.set()
        wait(self._chores, _CLOSING_SECONDS)
        self._threads.shutdown(wait=False)
        for part in self._next_reminders:
            self._went_well(part)
        self._metrics.set_review({})

    def _watch_reviews(self) -> None:
        while True:
            try:
                review = latest_review(self._store.root)
            except (OSError, DetectorError):
                # The alert that reviews have stopped follows from this.
                review = None
            self._metrics.set_review(review_gauges(review))
            if self._stop.wait(_REVIEW_SECONDS):
                return

    def _keep_up(self) -> None:
        while True:
            try:
                expire(self._store, self._settings.archive.retention_days)
                while not self._stop.is_set() and compact(self._store):
                    pass
                self._went_well(_UPKEEP)
            except (OSError, DetectorError) as error:
                self._failed(_UPKEEP, str(error))
            if self._once or self._stop.wait(_UPKEEP_SECONDS):
                return

    def _copy_conversions(self, topic: str) -> None:
        copier = ConversionCopier(self._settings, topic, self._store, self._metrics)
        while not self._stop.is_set():
            try:
                copier.run(self._stop, self._once, lambda: self._went_well(_CONVERSIONS))
                return
            except errors.KafkaError as error:
                if self._once and is_refusal(error):
                    raise refusal(self._settings.kafka, error) from None
                self._failed(_CONVERSIONS, describe(error))
            except (OSError, DetectorError) as error:
                if self._once and isinstance(error, UsageError):
                    raise
                self._failed(_CONVERSIONS, str(error))
            self._stop.wait(RETRY_SECONDS)

    def _went_well(self, part: str) -> None:
        self._metrics.set(catalogue.ARCHIVE_FAILING, part, False)

    def _failed(self, part: str, cause: str) -> None:
        self._metrics.set(catalogue.ARCHIVE_FAILING, part, True)
        if time.monotonic() >= self._next_reminders[part]:
            self._next_reminders[part] = time.monotonic() + _REMINDER_SECONDS
            log.error("The archive's %s must wait, and will be tried again: %s", part, cause)
