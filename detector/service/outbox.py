"""The transaction that publishes messages and dead letters together with the offsets they came from."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from kafka.codec import gzip_encode

from detector.kafka.packing import BATCH_OVERHEAD, RECORD_OVERHEAD, encode_headers
from detector.kafka.sending import BatchProducer
from detector.kafka.topics import Commit
from detector.messages.wire import Message, clipped
from detector.settings.service import KafkaSettings

HEADROOM = 1024
"""Bytes allowed for a record's headers and framing."""

_BATCH_BYTES = 1 << 20
_TRANSACTION_TIMEOUT_MS = 20_000
_LONGEST_CAUSE = 300
_MOST_COMPRESSED_BYTES = 32 << 20  # more might outlast the transaction


class DeadLetter(NamedTuple):
    key: bytes | None
    value: bytes | None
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
        self, settings: KafkaSettings, first_partition: int, limits: SizeLimits, on_slow: Callable[[], None]
    ) -> None:
        self._settings, self._limits = settings, limits
        self._producer = BatchProducer(
            settings,
            transactional_id=f"{settings.group_id}-{settings.input_topic}-{first_partition}",
            transaction_timeout_ms=_TRANSACTION_TIMEOUT_MS,
            # A transaction that follows another closely is first told to wait.
            retry_backoff_ms=2,
        )
        self._producer.on_wait = lambda seconds: on_slow() if seconds > 2 else None
        self._producer.expect(settings.output_topic, settings.dead_letter_topic)
        self._time_ms = 0

    def close(self) -> None:
        self._producer.close()

    def fence(self) -> None:
        self._producer.init_transactions()

    def begin(self, not_before_ms: int) -> None:
        self._time_ms = max(time.time_ns() // 1_000_000, not_before_ms)
        self._producer.begin()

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
        for key, value, cause, partition, offset in letters:
            origin = {"topic": self._settings.input_topic, "partition": str(partition), "offset": str(offset)}
            headers = {"cause": clipped(cause, _LONGEST_CAUSE), **origin}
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

    def _send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[bytes],
        limit: int,
        gzip: bool = False,
    ) -> None:
        times = np.full(len(values), self._time_ms, np.int64)
        self._producer.send(topic, keys, values, headers, times, min(limit, _BATCH_BYTES), gzip)
