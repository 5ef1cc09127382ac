"""Makes kafka-python's fetcher hand over whole record batches. This module leans on its private names."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import zstandard
from crc32c import crc32c
from kafka import codec, errors
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatch
from kafka.util import Timer

from detector.kafka.records import BatchHead

# Compressed batches are opened a run at a time, so that memory does not depend on how well they compress.
RUN_BYTES = 1 << 20

_HEADER = DefaultRecordBatch.HEADER_STRUCT
_LENGTH_AND_MAGIC = struct.Struct(">8xi4xb")
_UNCOUNTED = DefaultRecordBatch.AFTER_LEN_OFFSET
_CHECKED_FROM = DefaultRecordBatch.ATTRIBUTES_OFFSET


@dataclass(slots=True)
class Run:
    """Consecutive record batches of one partition, checked and decompressed."""

    heads: list[BatchHead] = field(default_factory=list)
    bodies: list[bytes | memoryview] = field(default_factory=list)
    largest_batch: int = 0
    """In bytes, as it was fetched."""


class BatchFetcher:
    """Changes a consumer so that it yields `Run`s in place of records."""

    def __init__(self, consumer: Any) -> None:
        self.stable_offsets: dict[int, int] = {}
        """Where each partition ended for a read_committed reader, as of its latest fetch."""
        self._consumer, self._fetcher = consumer, consumer._fetcher
        self._fetcher.PartitionRecords = _PartitionRuns
        self._parse = self._fetcher._parse_fetched_data
        self._fetcher._parse_fetched_data = self._note_and_parse
        self.fetch_bytes: dict[int, int] = {}
        """How much to fetch of these partitions, in place of `max_partition_fetch_bytes`."""
        self._create_requests = self._fetcher._create_fetch_requests
        self._fetcher._create_fetch_requests = self._create_sized_requests

    def poll(self, timeout_ms: int, max_runs: int) -> list[Run]:
        """Return at the first response, even one that only moves a position or a partition's end."""
        found = self._consumer._poll_once(Timer(timeout_ms), max_runs)
        return [run for partition in sorted(found) for run in found[partition]]

    def fetch_ahead(self) -> None:
        """Ask for more now, so that the broker works while the caller does."""
        self._fetcher.send_fetches()

    def set_wait(self, milliseconds: int) -> None:
        """How long the broker may hold the next fetches while it has nothing to send."""
        self._fetcher.config["fetch_max_wait_ms"] = milliseconds

    def topic_id(self, name: str) -> object:
        return self._consumer._cluster.topic_id(name)

    def position(self, partition: Any) -> int:
        """The next offset to read. Unlike the consumer's own, this never waits for the broker."""
        return int(self._consumer._subscription.assignment[partition].position.offset)

    def _create_sized_requests(self) -> Any:
        requests = self._create_requests()
        for request, _ in requests.values():
            for each in (each for topic in request.topics for each in topic.partitions):
                each.partition_max_bytes = self.fetch_bytes.get(each.partition, each.partition_max_bytes)
        return requests

    def _note_and_parse(self, fetch: Any) -> Any:
        if not fetch.partition_data.error_code and fetch.partition_data.last_stable_offset >= 0:
            self.stable_offsets[fetch.topic_partition.partition] = fetch.partition_data.last_stable_offset
        return self._parse(fetch)


class _PartitionRuns(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _maybe_skip_record(self, run: Run) -> bool:
        return False

    def _unpack_records(self, partition: Any, records: Any, *_deserializers: Any) -> Iterator[Run]:
        data = memoryview(records._buffer)
        decompress = _decompressors()
        run, run_bytes, start, next_offset = Run(), 0, 0, self.fetch_offset
        while start + _LENGTH_AND_MAGIC.size <= len(data):
            length, magic = _LENGTH_AND_MAGIC.unpack_from(data, start)
            end = start + _UNCOUNTED + length
            if end > len(data):
                break  # The broker cuts the last batch where the fetch's size runs out.
            batch = data[start:end] if magic == 2 else _upgraded(data[start:end], magic)
            start = end
            if len(batch) < _HEADER.size:
                raise errors.CorruptRecordError(f"{partition}: a batch is shorter than its header")
            offset, _, epoch, _, crc, flags, last_delta, time, max_time, _, _, _, count = _HEADER.unpack_from(
                batch
            )
            if crc32c(batch[_CHECKED_FROM:], gil_release_mode=0) != crc:
                raise errors.CorruptRecordError(
                    f"{partition}: the batch at offset {offset} fails its checksum"
                )
            self.leader_epoch, next_offset = epoch, max(next_offset, offset + last_delta + 1)
            if flags & _IN_TRANSACTION and self._is_hidden(DefaultRecordBatch(batch)):
                continue
            body: bytes | memoryview = batch[_HEADER.size :]
            if count and (compression := flags & DefaultRecordBatch.CODEC_MASK):
                body = decompress[compression](body)
            appended = max_time if flags & DefaultRecordBatch.TIMESTAMP_TYPE_MASK else -1
            run.heads.append(
                (partition.partition, offset, time, appended, count, len(body), self.fetch_offset)
            )
            run.bodies.append(body)
            run.largest_batch = max(run.largest_batch, len(batch))
            run_bytes += len(body)
            if run_bytes >= RUN_BYTES:
                self.next_fetch_offset, self.bytes_read = next_offset, start
                yield run
                run, run_bytes = Run(), 0
        self.next_fetch_offset, self.bytes_read = next_offset, start
        self.drain()
        if run.heads:
            yield run

    def _is_hidden(self, batch: Any) -> bool:
        """Whether a batch is a transaction's marker, or part of an aborted transaction."""
        self._consume_aborted_transactions_up_to(batch.last_offset)
        # Compaction can leave a marker's batch empty.
        if batch.records_count and self._contains_abort_marker(batch):
            self.aborted_producer_ids.discard(batch.producer_id)
        return bool(batch.is_control_batch or self._is_batch_aborted(batch))


_IN_TRANSACTION = DefaultRecordBatch.TRANSACTIONAL_MASK | DefaultRecordBatch.CONTROL_MASK


def _decompressors() -> dict[int, Callable[[Any], bytes]]:
    zstd = zstandard.ZstdDecompressor()
    return {
        DefaultRecordBatch.CODEC_GZIP: codec.gzip_decode,
        DefaultRecordBatch.CODEC_SNAPPY: lambda body: codec.snappy_decode(bytes(body)),
        DefaultRecordBatch.CODEC_LZ4: codec.lz4_decode,
        DefaultRecordBatch.CODEC_ZSTD: lambda body: zstd.decompressobj(read_across_frames=True).decompress(
            body
        ),
    }


def _upgraded(data: memoryview, magic: int) -> memoryview:
    """A batch in the format of Kafka before 0.11, which old logs still hold, rewritten in today's."""
    old = LegacyRecordBatch(data, magic)
    if not old.validate_crc():
        raise errors.CorruptRecordError("a batch in the old format fails its checksum")
    records = list(old)
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, batch_size=2**31)
    for record in records:
        builder.append(
            record.offset - records[0].offset, record.timestamp or -1, record.key, record.value, []
        )
    batch = builder.build()
    struct.pack_into(">qii", batch, 0, records[0].offset, len(batch) - _UNCOUNTED, -1)
    return memoryview(batch)
