"""The transaction that publishes messages and dead letters together with the offsets they came from."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from kafka import errors
from kafka.codec import gzip_encode

from detector.errors import UsageError
from detector.kafka.decoding import SCHEMA_ID_HEADER
from detector.kafka.packing import BATCH_OVERHEAD, RECORD_OVERHEAD, encode_headers
from detector.kafka.sending import BatchProducer
from detector.kafka.topics import Commit
from detector.messages.wire import Message, clipped
from detector.service.claims import Owner
from detector.service.transaction_size import TransactionSizer
from detector.settings.service import KafkaSettings

HEADROOM = 1024
"""Bytes allowed for a record's headers and framing."""

_BATCH_BYTES = 1 << 20
_LONGEST_SCHEMA_ID = 64  # a real one has 5 or 17 bytes
_LONGEST_CAUSE = 300
_MOST_COMPRESSED_BYTES = 32 << 20  # more might outlast the transaction


class DeadLetter(NamedTuple):
    key: bytes | None
    value: bytes | None
    schema_id: bytes | None
    unread_size: int | None
    """Where the record was too large to be read, and so has no key or value here."""
    cause: str
    partition: int
    offset: int


@dataclass(frozen=True, slots=True)
class SizeLimits:
    """The largest record batch that each topic takes."""

    output: int
    dead_letters: int

    @property
    def message(self) -> int:
        return self.output - min(HEADROOM, self.output // 4)


def output_headers(kind: str, checkpoint: str | None = None) -> bytes:
    return encode_headers({"type": kind, "checkpoint": checkpoint} if checkpoint else {"type": kind})


class Outbox:
    """Creating one aborts whatever the previous holder of the partitions left open, and fences it.

    After any error nothing is known of the transaction: close the outbox and recover.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        first_partition: int,
        limits: SizeLimits,
        sizer: TransactionSizer,
        on_wait: Callable[[float], None],
    ) -> None:
        self._settings, self._limits = settings, limits
        self._producer = BatchProducer(
            settings,
            transactional_id=f"{settings.group_id}-{settings.input_topic}-{first_partition}",
            transaction_timeout_ms=sizer.timeout_seconds * 1000,
            # A transaction that follows another closely is first told to wait.
            retry_backoff_ms=2,
        )
        self._sizer, self._on_wait, self._producer.on_wait = sizer, on_wait, self._waited
        self._producer.expect(settings.output_topic, settings.dead_letter_topic)
        self._time_ms, self._sent_bytes = time.time_ns() // 1_000_000, 0
        self._throttled_seconds = 0.0

    def close(self) -> None:
        self._producer.close()

    def fence(self) -> None:
        self._producer.init_transactions()

    def is_compacted(self, topic: str) -> bool:
        """Found by a trial that no reader sees: only a compacted topic refuses a record without a key."""
        self._producer.begin()
        self._send(topic, [None], [b"{}"], [output_headers("probe")], _BATCH_BYTES)
        try:
            self._producer.confirm()
        except errors.InvalidRecordError:
            return True
        self._producer.abort()
        return False

    @contextmanager
    def transaction(self, not_before_ms: int) -> Iterator[None]:
        """End the block with `commit`. The sizer learns from how it went."""
        self._time_ms, self._sent_bytes = max(time.time_ns() // 1_000_000, not_before_ms), 0
        began, throttled_before = time.monotonic(), self._producer.throttled_seconds
        self._producer.begin()
        try:
            yield
        except errors.KafkaError:
            throttled = self._producer.throttled_seconds > throttled_before
            self._sizer.failed(self._sent_bytes, time.monotonic() - began, throttled)
            raise
        except UsageError:
            # The worker is about to exit. Left open, its transaction would hold up the topic's readers.
            with suppress(errors.KafkaError):
                self._producer.abort()
            raise
        finally:
            self._report_throttling()
        self._sizer.committed(self._sent_bytes, time.monotonic() - began)

    def claim(self, metrics: Message) -> int:
        """Send a `metrics` message as this group's claim on the topic, and give its offset."""
        settings, (key, value) = self._settings, metrics
        headers = Owner(settings.group_id, settings.input_topic).headers()
        self._send(
            settings.output_topic, [key], [value], [headers], self._limits.output, first_partition=True
        )
        return self._producer.confirm()

    def publish(self, groups: Sequence[tuple[bytes, Sequence[Message]]]) -> None:
        """Each group of messages comes with its headers."""
        messages = [message for _, group in groups for message in group]
        if messages:
            headers = [header for encoded, group in groups for header in [encoded] * len(group)]
            keys, values = zip(*messages, strict=True)
            self._send(self._settings.output_topic, keys, values, headers, self._limits.output)

    def dead_letter(self, letters: Sequence[DeadLetter]) -> None:
        """A record that the topic cannot take is compressed, and only if that fails cut short."""
        topic, limit = self._settings.dead_letter_topic, self._limits.dead_letters
        records = []
        for key, value, schema_id, unread_size, cause, partition, offset in letters:
            origin = {"topic": self._settings.input_topic, "partition": str(partition), "offset": str(offset)}
            headers: dict[str, str | bytes] = {"cause": clipped(cause, _LONGEST_CAUSE), **origin}
            if schema_id is not None:
                headers[SCHEMA_ID_HEADER] = schema_id[:_LONGEST_SCHEMA_ID]
            if unread_size:
                cause = f"the record is too large to be decompressed: {unread_size:,} bytes"
                headers |= {"cause": cause, "truncated": str(unread_size)}
            encoded = encode_headers(headers)
            room = limit - len(encoded) - BATCH_OVERHEAD - 2 * RECORD_OVERHEAD
            size = len(key or b"") + len(value or b"")
            compressible = room < size <= _MOST_COMPRESSED_BYTES
            if compressible and len(gzip_encode((key or b"") + (value or b""))) < room - HEADROOM:
                self._send(topic, [key], [value], [encoded], limit, gzip=True)
            elif size > room:
                kept_key = key and key[: room // 4]
                kept_value = value and value[: room - len(kept_key or b"")]
                records.append((kept_key, kept_value, encode_headers(headers | {"truncated": str(size)})))
            else:
                records.append((key, value, encoded))
        if records:
            keys, values, encoded_headers = zip(*records, strict=True)
            self._send(topic, keys, values, encoded_headers, limit)

    def commit(self, commits: Mapping[int, Commit], membership: Any) -> None:
        self._producer.commit(self._settings.input_topic, commits, membership)

    def _waited(self, unexplained_seconds: float) -> None:
        self._report_throttling()
        self._on_wait(unexplained_seconds)

    def _report_throttling(self) -> None:
        if (more := self._producer.throttled_seconds - self._throttled_seconds) > 0:
            self._throttled_seconds += more
            self._sizer.throttled(more)

    def _send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[bytes],
        limit: int,
        **options: bool,
    ) -> None:
        self._sent_bytes += sum(map(len, filter(None, values)))
        times = np.full(len(values), self._time_ms, np.int64)
        self._producer.send(topic, keys, values, headers, times, min(limit, _BATCH_BYTES), **options)
