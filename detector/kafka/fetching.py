"""Makes kafka-python's fetcher hand over whole record batches."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from crc32c import crc32c
from kafka import errors
from kafka.protocol.consumer import FetchRequest
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatch

from detector.kafka import internals
from detector.kafka.clients import network_of
from detector.kafka.decompression import Decompressor, Piece
from detector.kafka.records import UNREAD_HEADER, BatchHead

# Compressed batches are opened a run at a time, so that memory does not depend on how well they compress.
RUN_BYTES = 1 << 20

_HEADER = DefaultRecordBatch.HEADER_STRUCT
_LENGTH_AND_MAGIC = struct.Struct(">8xi4xb")
_UNCOUNTED = DefaultRecordBatch.AFTER_LEN_OFFSET
_CHECKED_FROM = DefaultRecordBatch.ATTRIBUTES_OFFSET
_IN_TRANSACTION = DefaultRecordBatch.TRANSACTIONAL_MASK | DefaultRecordBatch.CONTROL_MASK
_LEGACY_LENGTH = struct.Struct(">i")


@dataclass(slots=True)
class Run:
    """Consecutive records of one partition, checked and decompressed."""

    heads: list[BatchHead] = field(default_factory=list)
    bodies: list[bytes | memoryview] = field(default_factory=list)
    largest_batch: int = 0
    """In bytes, as it was fetched."""


class BatchFetcher:
    """Changes a consumer so that it yields `Run`s in place of records."""

    def __init__(self, consumer: Any, largest_record: int) -> None:
        self.stable_offsets: dict[int, int] = {}
        """Where each partition ended for a read_committed reader, as of its latest fetch."""
        self.fetch_bytes: dict[int, int] = {}
        """How much to fetch of these partitions, in place of `max_partition_fetch_bytes`."""
        self._consumer, self._fetcher = consumer, internals.fetcher(consumer)
        self._network, self._largest_record = network_of(consumer), largest_record
        self._network.connections.before_send = self._size_fetch
        internals.after_parsing(consumer, self._take_over)

    def poll(self, timeout_ms: int, max_runs: int) -> list[Run]:
        """Return at the first response, even one that only moves a position or a partition's end."""
        found = internals.poll_once(self._consumer, timeout_ms, max_runs)
        return [run for partition in sorted(found) for run in found[partition] if run.heads]

    def fetch_ahead(self) -> None:
        """Ask for more now, so that the broker works while the caller does."""
        self._fetcher.send_fetches()

    def set_wait(self, milliseconds: int) -> None:
        """How long the broker may hold the next fetches while it has nothing to send."""
        self._fetcher.config["fetch_max_wait_ms"] = milliseconds

    def topic_id(self, name: str) -> object:
        return self._network.cluster.topic_id(name)

    def position(self, partition: Any) -> int:
        """The next offset to read. It never waits for the broker."""
        return internals.position(self._consumer, partition)

    def _size_fetch(self, request: Any) -> None:
        if isinstance(request, FetchRequest):
            for each in (each for topic in request.topics for each in topic.partitions):
                each.partition_max_bytes = self.fetch_bytes.get(each.partition, each.partition_max_bytes)

    def _take_over(self, fetch: Any, part: Any) -> None:
        answer = fetch.partition_data
        if not answer.error_code and answer.last_stable_offset >= 0:
            self.stable_offsets[fetch.topic_partition.partition] = answer.last_stable_offset
        if part is not None:
            part.record_iterator = runs(part, answer.records, Decompressor(self._largest_record))


def runs(part: Any, fetched: bytes, decompressor: Decompressor) -> Iterator[Run]:
    """What one partition gave a fetch. `part`, the library's `PartitionRecords`, is kept up to date."""
    run, run_bytes, next_offset = Run(), 0, part.fetch_offset
    try:
        for batch in _batches(memoryview(fetched), decompressor):
            offset, _, epoch, _, _, flags, last_delta, time, max_time, *_, count = _HEADER.unpack_from(batch)
            part.leader_epoch = epoch
            appended = max_time if flags & DefaultRecordBatch.TIMESTAMP_TYPE_MASK else -1
            head = (part.topic_partition.partition, offset, time, appended)
            if flags & _IN_TRANSACTION and _is_hidden(part, DefaultRecordBatch(batch)):
                next_offset = max(next_offset, offset + last_delta + 1)
                continue
            for body, records, delta in _pieces(batch, flags, count, decompressor):
                next_offset = max(next_offset, offset + (last_delta if delta is None else delta) + 1)
                if next_offset == part.fetch_offset:
                    continue
                run.heads.append((*head, records, len(body), part.fetch_offset))
                run.bodies.append(body)
                run.largest_batch = max(run.largest_batch, len(batch))
                run_bytes += len(body)
                if run_bytes >= RUN_BYTES:
                    part.next_fetch_offset = next_offset
                    yield run
                    # The fetcher counts runs, not bytes, so a large one is followed by empty ones.
                    yield from (Run() for _ in range(run_bytes // RUN_BYTES - 1))
                    run, run_bytes = Run(), 0
    except errors.CorruptRecordError as error:
        place = f"`{part.topic_partition.topic}` partition {part.topic_partition.partition}"
        raise errors.CorruptRecordError(
            f"{place}, the batch at offset {next_offset}: {error.args[0]}"
        ) from None
    part.next_fetch_offset = next_offset
    part.drain()
    if run.heads:
        yield run


def _batches(data: memoryview, decompressor: Decompressor) -> Iterator[memoryview]:
    """Each whole batch, in today's format and with its checksum checked."""
    start = 0
    while start + _LENGTH_AND_MAGIC.size <= len(data):
        length, magic = _LENGTH_AND_MAGIC.unpack_from(data, start)
        end = start + _UNCOUNTED + length
        if end > len(data):
            break  # The broker cuts the last batch where the fetch's size runs out.
        batch, start = data[start : max(start, end)], end
        if magic in (0, 1):
            batch = _upgraded(batch, magic, decompressor)
        elif magic != 2 or len(batch) < _HEADER.size:
            raise errors.CorruptRecordError("its header is damaged")
        elif crc32c(batch[_CHECKED_FROM:], gil_release_mode=0) != int.from_bytes(
            batch[DefaultRecordBatch.CRC_OFFSET : _CHECKED_FROM]
        ):
            raise errors.CorruptRecordError("it fails its checksum")
        yield batch


def _pieces(batch: memoryview, flags: int, count: int, decompressor: Decompressor) -> Iterable[Piece]:
    body, codec = batch[_HEADER.size :], flags & DefaultRecordBatch.CODEC_MASK
    return decompressor.pieces(codec, body, count) if codec and body else [Piece(body, count, None)]


def _is_hidden(part: Any, batch: Any) -> bool:
    """Whether a batch is a transaction's marker, or part of an aborted transaction."""
    aborted = part.aborted_transactions
    while aborted and aborted[0].first_offset <= batch.last_offset:
        part.aborted_producer_ids.add(aborted.popleft().producer_id)
    if not batch.is_control_batch:
        return batch.producer_id in part.aborted_producer_ids
    # A marker ends its producer's transaction, whichever way that went. Compaction can leave one empty.
    if batch.records_count:
        part.aborted_producer_ids.discard(batch.producer_id)
    return True


def _upgraded(data: memoryview, magic: int, decompressor: Decompressor) -> memoryview:
    """A batch in the format of Kafka before 0.11, which old logs still hold, rewritten in today's."""
    key_at = LegacyRecordBatch.KEY_OFFSET_V1 if magic else LegacyRecordBatch.KEY_OFFSET_V0
    value_at = key_at + 2 * _LEGACY_LENGTH.size
    if len(data) < value_at or not (old := LegacyRecordBatch(data, magic)).validate_crc():
        raise errors.CorruptRecordError("it fails its checksum")
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, batch_size=2**31)
    size = 0
    if old.compression_type:
        value_at += max(0, *_LEGACY_LENGTH.unpack_from(data, key_at))
        size = sum(map(len, decompressor.chunks(old.compression_type, data[value_at:])))
    if size > decompressor.largest_record:
        # In this format a compressed batch is one record, at the offset of the last inside it.
        (first,) = struct.unpack_from(">q", data)
        builder.append(0, -1, None, None, [(UNREAD_HEADER, b"%d" % size)])
    else:
        records = list(old)
        first = records[0].offset
        for record in records:
            builder.append(record.offset - first, record.timestamp or -1, record.key, record.value, [])
    batch = builder.build()
    struct.pack_into(">qii", batch, 0, first, len(batch) - _UNCOUNTED, -1)
    return memoryview(batch)
