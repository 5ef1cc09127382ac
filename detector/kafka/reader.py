"""Reading a topic's committed records in bulk, outside any consumer group."""

import time
from collections.abc import Collection, Iterator
from contextlib import closing

import numpy as np
from kafka import KafkaConsumer, TopicPartition, errors
from numpy.typing import NDArray

from detector.kafka.clients import connect, disconnect
from detector.kafka.decompression import LARGEST_RECORD_BYTES
from detector.kafka.failures import explained
from detector.kafka.fetching import RUN_BYTES, BatchFetcher
from detector.kafka.records import Records, joined, unpack
from detector.kafka.topics import Offsets, Topics
from detector.settings.service import KafkaSettings

FETCH_BYTES = 6 << 20
_LEAST_PARTITION_BYTES = 768 << 10
_IDLE_WAIT_MS = 500
_BUSY_WAIT_MS = 5
_STALLED_SECONDS = 30


class Reader:
    """One thread at a time. Reading an offset that no longer exists raises; nothing is skipped."""

    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        partitions: Collection[int],
        largest_record: int = LARGEST_RECORD_BYTES,
    ) -> None:
        self._least_bytes = min(_LEAST_PARTITION_BYTES, 3 * FETCH_BYTES // len(partitions))
        self._consumer = connect(
            KafkaConsumer, settings, fetch_max_bytes=FETCH_BYTES, max_partition_fetch_bytes=self._least_bytes
        )
        self._positions: Offsets = {}
        self._batch_bytes: dict[int, int] = {}
        self._paused: set[int] = set()
        self._fetcher = BatchFetcher(self._consumer, largest_record)
        self._topic = topic
        self._topic_id: object = None
        self._places = {partition: TopicPartition(topic, partition) for partition in sorted(partitions)}
        self._consumer.assign(list(self._places.values()))
        self.seek(dict.fromkeys(partitions, 0))

    def close(self) -> None:
        disconnect(self._consumer)

    def seek(self, offsets: Offsets) -> None:
        for partition, offset in offsets.items():
            self._consumer.seek(self._places[partition], offset)
        self._positions = self._positions | offsets

    def positions(self) -> Offsets:
        """The next offsets to be read, past any transaction markers and aborted records."""
        return self._positions

    def ends(self) -> Offsets:
        """The last stable offsets, for the partitions that have been fetched."""
        return dict(self._fetcher.stable_offsets)

    def poll(self, partitions: Collection[int], timeout_ms: int) -> Records:
        """What has arrived for these partitions, by partition and offset. The others are left unread."""
        paused = self._places.keys() - partitions
        self._consumer.pause(*(self._places[partition] for partition in paused - self._paused))
        self._consumer.resume(*(self._places[partition] for partition in self._paused - paused))
        self._paused = paused
        self._plan_fetches()
        runs = self._fetcher.poll(timeout_ms, max_runs=len(partitions) + FETCH_BYTES // RUN_BYTES)
        self._positions = self._positions | {
            each: self._fetcher.position(self._places[each]) for each in partitions
        }
        self._batch_bytes |= {run.heads[0][0]: run.largest_batch for run in runs}
        self._topic_id = self._topic_id or self._fetcher.topic_id(self._topic)
        if self._fetcher.topic_id(self._topic) not in (self._topic_id, None):
            raise errors.UnknownTopicIdError(f"the topic `{self._topic}` has been replaced")
        if self._plan_fetches():
            self._fetcher.fetch_ahead()
        return unpack(
            [head for run in runs for head in run.heads], [body for run in runs for body in run.bodies]
        )

    def read(self, starts: Offsets, ends: Offsets) -> Iterator[Records]:
        """The records from `starts` up to `ends`, waiting for open transactions among them to end."""
        self.seek(starts)
        positions, progressed = self.positions(), time.monotonic()
        while unread := [partition for partition in starts if positions[partition] < ends[partition]]:
            records = self.poll(unread, _IDLE_WAIT_MS)
            wanted = records.offsets < by_row(ends, records.partitions)
            yield records if wanted.all() else records.take(wanted)
            if positions != (positions := self.positions()):
                progressed = time.monotonic()
            elif time.monotonic() - progressed > _STALLED_SECONDS:
                raise errors.KafkaTimeoutError(f"nothing could be read for {_STALLED_SECONDS} s")

    def latest(self, starts: Offsets, ends: Offsets, count: int) -> Records:
        """About `count` records from the end of each partition."""
        parts: list[Records] = []
        left, span = dict.fromkeys(ends, count), count
        # Markers, aborted records and compaction leave offsets empty, so look back ever further.
        while left:
            begins = {partition: max(starts[partition], ends[partition] - span) for partition in left}
            found = joined(list(self.read(begins, ends)))
            for partition in list(left):
                records = found.take(found.partitions == partition)
                if len(records) or begins[partition] == starts[partition]:
                    parts.append(records.take(slice(-count, None)))
                    del left[partition]
            ends, span = begins, span * 2
        return joined(parts)

    def _plan_fetches(self) -> bool:
        """Say whether there is a backlog. Each partition's share of a fetch is then its share of that."""
        ends = self._fetcher.stable_offsets
        lags = {
            each: end - self._positions[each] for each, end in ends.items() if end > self._positions[each]
        }
        total = sum(lags.values())
        # Of the partitions whose next batch is over their share, the broker serves only one in each fetch.
        shares = {
            each: max(FETCH_BYTES * lag // total, self._batch_bytes.get(each, 0) * 9 // 8)
            for each, lag in lags.items()
        }
        self._fetcher.fetch_bytes = {
            each: share for each, share in shares.items() if share > self._least_bytes
        }
        # One fetch per broker is in flight, so one that waits on idle partitions would hold up a backlog.
        self._fetcher.set_wait(_BUSY_WAIT_MS if lags else _IDLE_WAIT_MS)
        return bool(lags)


def by_row(offsets: Offsets, partitions: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each row, the offset given for its partition."""
    table = np.zeros(max(offsets, default=0) + 1, np.int64)
    table[list(offsets)] = list(offsets.values())
    return table[partitions]


def read_to_end(settings: KafkaSettings, topic: str) -> Iterator[Records]:
    """Every committed record that the topic holds now, in order within each partition."""
    with explained(settings):
        starts, ends = _extent(settings, topic)
        with closing(Reader(settings, topic, starts)) as reader:
            yield from filter(len, reader.read(starts, ends))


def sample(settings: KafkaSettings, topic: str, count: int) -> Records:
    """About `count` of the topic's latest records, drawn evenly from the partitions that hold any."""
    with explained(settings):
        starts, ends = _extent(settings, topic)
        used = sum(starts[partition] < ends[partition] for partition in ends)
        with closing(Reader(settings, topic, starts)) as reader:
            return reader.latest(starts, ends, -(-count // max(used, 1)))


def _extent(settings: KafkaSettings, name: str) -> tuple[Offsets, Offsets]:
    with Topics(settings) as topics:
        topic = topics.require(name)
        return topics.starts(topic), topics.ends(topic)
