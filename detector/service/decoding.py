"""Decoding that waits out a schema registry, and says what it reads."""

import logging
import threading
import time

import numpy as np

from detector.clicks.batch import ClickBatch
from detector.clicks.messages import MessageDecoder
from detector.clicks.registry import RegistryUnavailable
from detector.kafka.records import Records
from detector.monitoring.health import Health
from detector.service.stages import CalledOff
from detector.settings.input import InputSettings

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_NOTICE_SECONDS = 600


class PatientDecoder:
    """Blocks for as long as a schema cannot be fetched: an outage says nothing about the records."""

    def __init__(self, settings: InputSettings, health: Health, called_off: threading.Event) -> None:
        self.waiting = False
        self._decoder, self._health, self._called_off = MessageDecoder(settings), health, called_off
        self._lock = threading.Lock()
        self._sources: dict[str, str] = {}
        self._next_notice = 0.0

    def __call__(self, records: Records) -> ClickBatch:
        while True:
            try:
                with self._lock:
                    batch = self._decoder.decode(
                        records.buffer, records.starts, records.lengths, records.times_ms
                    )
                    self._tell_about(batch)
            except RegistryUnavailable as error:
                if not self.waiting:
                    log.error("%s. Pausing until it answers", error)
                self.waiting = True
                self._health.beat()
                if self._called_off.wait(_RETRY_SECONDS):
                    raise CalledOff from None
            else:
                if self.waiting:
                    log.info("The schema registry answers again")
                self.waiting = False
                return batch

    def diagnose(self, values: list[bytes]) -> str | None:
        """Why such values are no clicks, if the mapping is to blame."""
        lengths = np.array([len(value) for value in values], np.int64)
        buffer = np.frombuffer(bytearray().join(values), np.uint8)
        with self._lock:
            return self._decoder.diagnosis(buffer, np.cumsum(lengths) - lengths, lengths)

    def _tell_about(self, batch: ClickBatch) -> None:
        if (sources := dict(self._decoder.reader.sources)).keys() - self._sources.keys():
            self._sources |= sources
            shown = (field if field == source else f"{field}={source}" for field, source in sources.items())
            log.info("Reading %s", ", ".join(shown))
        unread = batch.frame.get_column("unread")
        if unread.null_count() < len(unread) and time.monotonic() >= self._next_notice:
            self._next_notice = time.monotonic() + _NOTICE_SECONDS
            cause = unread.drop_nulls()[0].partition(": ")[0]
            log.warning("Some clicks are judged without a value that cannot be read: %s", cause)
