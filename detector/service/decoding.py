"""Decoding that waits out a schema registry, and says what it reads."""

import logging
import threading
import time
from collections.abc import Collection

import numpy as np

from detector.events.batch import ClickBatch
from detector.events.currencies import RATES_ADVICE, OneCurrency
from detector.events.registry import RegistryUnavailable
from detector.kafka.decoding import RecordDecoder
from detector.kafka.records import Records
from detector.monitoring.health import Health
from detector.settings.input import InputSettings
from detector.stages import Cancelled

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_NOTICE_SECONDS = 600
# Each batch with an unknown schema id asks the registry anew. While garbage trickles in, small batches are
# held this far apart, so that the next gathers more of it.
_MISS_INTERVAL_SECONDS = 0.5
_SMALL_BATCH = 5000


class RetryingDecoder:
    """Blocks for as long as a schema cannot be fetched: an outage says nothing about the records."""

    def __init__(
        self,
        settings: InputSettings,
        health: Health,
        cancelled: threading.Event,
        topic: str,
        keep: Collection[str] = (),
    ) -> None:
        self.waiting = False
        self._decoder = RecordDecoder(settings, topic, self._before_request, keep=keep)
        self._health, self._cancelled = health, cancelled
        self._lock = threading.Lock()
        self._sources: dict[str, str] = {}
        self._advice: str | None = None
        self._currency, self._mixed = OneCurrency(), False
        self._misses = 0
        self._next_miss = 0.0
        self._next_notices: dict[str, float] = {}

    def __call__(self, records: Records) -> ClickBatch:
        while True:
            try:
                with self._lock:
                    batch = self._decoder.decode(records)
                    self._tell_about(batch)
            except RegistryUnavailable as error:
                if not self.waiting:
                    log.error("%s. Pausing until it answers", error)
                self.waiting = True
                if self._cancelled.wait(_RETRY_SECONDS):
                    raise Cancelled from None
            else:
                if self.waiting:
                    log.info("The schema registry answers again")
                self.waiting = False
                self._spare_registry(len(records))
                return batch

    def diagnose(self, values: list[bytes]) -> str | None:
        """Why such values are no clicks, if the mapping is to blame."""
        lengths = np.array([len(value) for value in values], np.int64)
        buffer = np.frombuffer(bytearray().join(values), np.uint8)
        try:
            with self._lock:
                return self._decoder.values.diagnosis(buffer, np.cumsum(lengths) - lengths, lengths)
        except (RegistryUnavailable, Cancelled):
            return None

    def _before_request(self) -> None:
        self._health.beat()
        if self._cancelled.is_set():
            raise Cancelled

    def _spare_registry(self, batch_size: int) -> None:
        if self._misses == self._decoder.values.registry_misses:
            return
        self._misses = self._decoder.values.registry_misses
        if batch_size < _SMALL_BATCH:
            self._cancelled.wait(max(0, self._next_miss - time.monotonic()))
        self._next_miss = time.monotonic() + _MISS_INTERVAL_SECONDS

    def _tell_about(self, batch: ClickBatch) -> None:
        if (sources := dict(self._decoder.reader.sources)).keys() - self._sources.keys():
            self._sources |= sources
            shown = (field if field == source else f"{field}={source}" for field, source in sources.items())
            log.info("Reading %s", ", ".join(shown))
        if not self._advice and (advice := self._decoder.values.mixed_events_advice()):
            self._advice = advice
            log.warning("%s", advice)
        if not self._mixed and len(self._currency.foreign_rows(batch.frame["cost"], batch.frame["currency"])):
            self._mixed = True
            log.warning(
                "Costs come in several currencies. Each has its own totals, and metrics cover one. %s",
                RATES_ADVICE,
            )
        unread = batch.frame.get_column("unread")
        if unread.null_count() == len(unread):
            return
        for cause in unread.drop_nulls().unique().str.split(": ").list.first().unique().sort():
            if time.monotonic() >= self._next_notices.get(cause, 0):
                self._next_notices[cause] = time.monotonic() + _NOTICE_SECONDS
                log.warning("Some clicks are judged without a field: %s", cause)
