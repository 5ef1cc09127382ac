"""Writing many records to a topic quickly, outside any transaction."""

import time
from collections.abc import Sequence
from types import TracebackType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from detector.kafka.failures import explained
from detector.kafka.packing import encode_headers
from detector.kafka.sending import BatchProducer
from detector.kafka.topics import Topics
from detector.settings.service import KafkaSettings

_UNCONFIRMED_BYTES = 16 << 20


class Writer:
    """A context manager. A missing topic is created with `partitions`; leaving waits for the broker."""

    def __init__(
        self, settings: KafkaSettings, topic: str, *, partitions: int = 6, batch_bytes: int = 256 << 10
    ) -> None:
        self._settings, self._topic = settings, topic
        with explained(settings), Topics(settings) as topics:
            topics.ensure(topic, partitions)
            self._batch_bytes = min(batch_bytes, topics.message_bytes(topic))
        self._producer = BatchProducer(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: BaseException | TracebackType | None) -> None:
        try:
            if kind is None:
                self.flush()
        finally:
            self._producer.close()

    def write(
        self,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        times_ms: ArrayLike | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        """Send at once, by key or else to each partition in turn. Blocks only while much is unconfirmed."""
        count = len(values)
        if keys is not None and len(keys) != count:
            raise ValueError(f"{len(keys)} keys for {count} values")
        times = np.empty(count, np.int64)
        times[:] = time.time_ns() // 1_000_000 if times_ms is None else times_ms
        with explained(self._settings):
            self._producer.confirm(leave=min(_UNCONFIRMED_BYTES // self._batch_bytes, 256))
            encoded = [encode_headers(headers or {})] * count
            self._producer.send(
                self._topic, keys or [None] * count, values, encoded, times, self._batch_bytes
            )

    def flush(self) -> None:
        with explained(self._settings):
            self._producer.confirm()
