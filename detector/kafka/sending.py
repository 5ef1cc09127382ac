"""Hands ready-made record batches to kafka-python's sender. This module leans on its private names.

Sequence numbers, checksums, compression, retries and the transaction protocol stay the library's work.
"""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.memory_records import MemoryRecordsBuilder
from numpy.typing import NDArray

from detector.kafka.clients import connect, disconnect
from detector.kafka.packing import Body, pack
from detector.kafka.topics import Commit
from detector.settings.service import KafkaSettings

DEADLINE_SECONDS = 10
_SLOW_SECONDS = 2


class BatchProducer:
    """An idempotent producer whose every wait has a deadline. After any error, close it."""

    def __init__(self, settings: KafkaSettings, **options: Any) -> None:
        self._producer = connect(
            KafkaProducer,
            settings,
            max_block_ms=DEADLINE_SECONDS * 1000,
            max_request_size=4 << 20,
            **options,
        )
        self._transactions = self._producer._transaction_manager
        # The library would split a batch that is too large and never report on it again.
        self._producer._sender._can_split = lambda *_: False
        self._unconfirmed: deque[Any] = deque()
        self._turn = 0
        self.on_slow: Callable[[], None] = lambda: None
        """Called when the broker keeps a wait going for unusually long."""

    def close(self) -> None:
        disconnect(self._producer)

    def expect(self, *topics: str) -> None:
        """Look the topics up in the background, so that the first send need not."""
        for topic in topics:
            self._producer._sender.add_topic(topic)

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[bytes],
        times_ms: NDArray[np.int64],
        batch_bytes: int,
        gzip: bool = False,
    ) -> None:
        """Queue messages. `headers` are as `encode_headers` gives them."""
        partitions = len(self._producer.partitions_for(topic))
        bodies = list(pack(keys, values, headers, times_ms, partitions, batch_bytes, self._turn))
        self._turn += len(values)
        self._raise_if_failed()
        if self._transactions.is_transactional():
            for partition in {body.partition for body in bodies}:
                self._transactions.maybe_add_partition_to_transaction(TopicPartition(topic, partition))
        codec = DefaultRecordBatch.CODEC_GZIP if gzip else self._producer.config["compression_attrs"]
        for body in bodies:
            self._enqueue(TopicPartition(topic, body.partition), body, codec)
        self._producer._sender.wakeup()

    def confirm(self, leave: int = 0) -> None:
        """Wait until the broker holds all but the last `leave` batches. Raises if it refused one."""
        while len(self._unconfirmed) > leave:
            future = self._unconfirmed.popleft()
            if not self._wait(future.wait):
                raise errors.KafkaTimeoutError(f"no answer to a write within {DEADLINE_SECONDS} s")
            _, _, failure_of_record = future.value
            if failure_of_record:
                raise failure_of_record(0)

    def init_transactions(self) -> None:
        self._await(self._transactions.initialize_transactions())

    def begin(self) -> None:
        self._transactions.begin_transaction()

    def commit(self, topic: str, commits: Mapping[int, Commit], membership: Any) -> None:
        """Commit what was sent since `begin`, and the group's offsets, or raise."""
        offsets = {
            TopicPartition(topic, partition): OffsetAndMetadata(commit.offset, commit.note)
            for partition, commit in commits.items()
        }
        # The library's commit can report success after a batch has failed or the epoch was bumped.
        epoch = self._transactions.producer_id_and_epoch
        self.confirm()
        self._await(self._transactions.send_offsets_to_transaction(offsets, membership))
        self._await(self._transactions.begin_commit())
        if self._transactions.producer_id_and_epoch != epoch:
            raise errors.ProducerFencedError("the producer's epoch changed during a commit")

    def _raise_if_failed(self) -> None:
        """The library would raise a bare KafkaError, which hides what kind of failure it was."""
        if error := self._transactions.last_error:
            raise error

    def _await(self, request: Any) -> None:
        self._producer._sender.wakeup()
        if not self._wait(lambda seconds: request.wait(seconds * 1000)):
            raise errors.KafkaTimeoutError(f"no answer about a transaction within {DEADLINE_SECONDS} s")

    def _wait(self, wait: Callable[[float], bool]) -> bool:
        if wait(_SLOW_SECONDS):
            return True
        self.on_slow()
        return wait(DEADLINE_SECONDS - _SLOW_SECONDS)

    def _enqueue(self, place: Any, body: Body, codec: int) -> None:
        records = MemoryRecordsBuilder(2, codec, batch_size=0)
        builder = records._builder
        builder._buffer += body.data
        builder._first_timestamp, builder._max_timestamp = body.first_time_ms, body.max_time_ms
        builder._num_records = records._next_offset = body.count
        builder._last_offset = body.count - 1
        batch = ProducerBatch(place, records, now=time.monotonic())
        accumulator = self._producer._accumulator
        with accumulator._tp_lock(place):
            accumulator._incomplete.add(batch)
            accumulator._batches[place].append(batch)
        self._unconfirmed.append(batch.produce_future)
