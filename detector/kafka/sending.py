"""Hands ready-made record batches to kafka-python's sender.

Sequence numbers, retries and the transaction protocol stay the library's work.
"""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from crc32c import crc32c
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition, codec, errors
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.default_records import DefaultRecordBatch
from numpy.typing import NDArray

from detector.kafka import internals
from detector.kafka.clients import connect, disconnect, network_of
from detector.kafka.packing import BATCH_OVERHEAD, Body, pack
from detector.kafka.topics import FAILOVER_SECONDS, Commit
from detector.settings.service import KafkaSettings

_TURN_SECONDS = 0.25
_COMPRESSORS = {
    DefaultRecordBatch.CODEC_GZIP: codec.gzip_encode,
    DefaultRecordBatch.CODEC_SNAPPY: codec.snappy_encode,
    DefaultRecordBatch.CODEC_LZ4: codec.lz4_encode,
    DefaultRecordBatch.CODEC_ZSTD: codec.zstd_encode,
}


class BatchProducer:
    """An idempotent producer whose every wait has a deadline. After any error, close it."""

    def __init__(self, settings: KafkaSettings, **options: Any) -> None:
        self._producer = connect(
            KafkaProducer,
            settings,
            max_block_ms=FAILOVER_SECONDS * 1000,
            max_request_size=4 << 20,
            **options,
        )
        self._transactions = internals.transactions(self._producer)
        self._network = network_of(self._producer)
        internals.never_split(self._producer)
        self._unconfirmed: deque[Any] = deque()
        self._turn = 0
        self.on_wait: Callable[[float], None] = lambda seconds: None
        """Called through a long wait, with how much of it no quota accounts for."""

    @property
    def throttled_seconds(self) -> float:
        """How long quotas have held this producer back so far."""
        connections = self._network.connections
        return connections.throttled_seconds - max(0.0, connections.throttled_until - time.monotonic())

    def close(self) -> None:
        disconnect(self._producer)

    def expect(self, *topics: str) -> None:
        """Look the topics up in the background, so that the first send need not."""
        cluster = self._network.cluster
        self._network.connections.call_soon(lambda: [cluster.add_topic(topic) for topic in topics])

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[bytes],
        times_ms: NDArray[np.int64],
        batch_bytes: int,
        gzip: bool = False,
        first_partition: bool = False,
    ) -> None:
        """Queue messages. `headers` are as `encode_headers` gives them."""
        partitions = len(self._producer.partitions_for(topic))
        partitions = 1 if first_partition else partitions
        bodies = list(pack(keys, values, headers, times_ms, partitions, batch_bytes, self._turn))
        self._turn += len(values)
        self._raise_if_failed()
        if self._transactions.is_transactional():
            for partition in {body.partition for body in bodies}:
                self._transactions.maybe_add_partition_to_transaction(TopicPartition(topic, partition))
        compression = DefaultRecordBatch.CODEC_GZIP if gzip else self._producer.config["compression_attrs"]
        for body in bodies:
            self._enqueue(TopicPartition(topic, body.partition), body, compression)
        self._network.wakeup()

    def confirm(self, leave: int = 0) -> int:
        """Wait until the broker holds all but the last `leave` batches. Raises if it refused one.

        Gives the offset of the last batch that it waited for, or -1.
        """
        offset = -1
        while len(self._unconfirmed) > leave:
            future = self._unconfirmed.popleft()
            if not self._wait(future.wait):
                raise errors.KafkaTimeoutError(f"no answer to a write within {FAILOVER_SECONDS} s")
            offset, _, failure_of_record = future.value
            if failure_of_record:
                raise failure_of_record(0)
        return offset

    def init_transactions(self) -> None:
        self._await(self._transactions.initialize_transactions())

    def begin(self) -> None:
        self._transactions.begin_transaction()

    def abort(self) -> None:
        self._await(self._transactions.begin_abort())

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
        self._network.wakeup()
        if not self._wait(lambda seconds: request.wait(seconds * 1000)):
            raise errors.KafkaTimeoutError(f"no answer about a transaction within {FAILOVER_SECONDS} s")

    def _wait(self, wait: Callable[[float], bool]) -> bool:
        began, throttled = time.monotonic(), self.throttled_seconds
        while not wait(_TURN_SECONDS):
            unexplained = time.monotonic() - began - (self.throttled_seconds - throttled)
            self.on_wait(unexplained)
            if unexplained > FAILOVER_SECONDS:
                return False
        return True

    def _enqueue(self, place: Any, body: Body, compression: int) -> None:
        batch = ProducerBatch(place, ReadyBatch(body, compression))
        internals.enqueue(self._producer, batch)
        self._unconfirmed.append(batch.produce_future)


class ReadyBatch:
    """A packed body, with as much of a `MemoryRecordsBuilder`'s interface as the sender uses."""

    def __init__(self, body: Body, compression: int) -> None:
        self.producer_id = self.producer_epoch = self.base_sequence = -1
        self._body, self._flags = body, compression
        self._buffer: bytearray | None = None

    def set_producer_state(self, producer_id: int, epoch: int, sequence: int, transactional: bool) -> None:
        self.producer_id, self.producer_epoch, self.base_sequence = producer_id, epoch, sequence
        self._flags |= DefaultRecordBatch.TRANSACTIONAL_MASK * transactional

    def is_full(self) -> bool:
        return True

    def next_offset(self) -> int:
        return self._body.count

    def size_in_bytes(self) -> int:
        return len(self._buffer) if self._buffer else BATCH_OVERHEAD + len(self._body.data)

    def compression_rate(self) -> float:
        return self.size_in_bytes() / (BATCH_OVERHEAD + len(self._body.data))

    def buffer(self) -> bytearray | None:
        return self._buffer

    def close(self) -> None:
        """Runs on the sender's thread, and again at each retry."""
        if self._buffer:
            return
        body, flags, data = self._body, self._flags, self._body.data
        if compress := _COMPRESSORS.get(flags & DefaultRecordBatch.CODEC_MASK):
            if len(compressed := compress(bytes(data))) < len(data):
                data = compressed
            else:
                flags &= ~DefaultRecordBatch.CODEC_MASK
        length = BATCH_OVERHEAD + len(data) - DefaultRecordBatch.AFTER_LEN_OFFSET
        start = (0, length, 0, 2, 0)  # offset, length, leader epoch, format and checksum
        span = (body.count - 1, body.first_time_ms, body.max_time_ms)
        producer = (self.producer_id, self.producer_epoch, self.base_sequence)
        buffer = bytearray(DefaultRecordBatch.HEADER_STRUCT.pack(*start, flags, *span, *producer, body.count))
        buffer += data
        checked_from = DefaultRecordBatch.ATTRIBUTES_OFFSET
        checksum = crc32c(memoryview(buffer)[checked_from:])
        buffer[DefaultRecordBatch.CRC_OFFSET : checked_from] = checksum.to_bytes(4)
        self._buffer = buffer
