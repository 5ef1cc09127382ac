"""Our batch reads and writes against kafka-python's own, record by record, without a broker."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.partitioner.default import murmur2
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

from detector.kafka import fetching
from detector.kafka.decompression import PIECE_BYTES, Decompressor
from detector.kafka.packing import BATCH_OVERHEAD, encode_headers, pack
from detector.kafka.records import joined, unpack

ROOT = Path(__file__).parents[2]
PLACE = TopicPartition("clicks", 3)
texts = st.none() | st.binary(max_size=200)
headers = st.dictionaries(st.text(max_size=5), st.text(max_size=5), max_size=3)
messages = st.tuples(texts, texts, headers, st.integers(0, 2**45))


def batch_of(base, records, codec=0):
    """`records` hold the gap before each offset, as compaction leaves them. Gives the next offset too."""
    builder, delta = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**30), -1
    for gap, (key, value, names, time) in records:
        delta += 1 + gap
        builder.append(delta, time, key, value, [(name, text.encode()) for name, text in names.items()])
    data = builder.build()
    struct.pack_into(">q", data, 0, base)
    return bytes(data), base + delta + 1


def fetched(data, offset=0, **options):
    part = Fetcher.PartitionRecords(offset, PLACE, MemoryRecords(b""))
    part.record_iterator = fetching.runs(part, data, Decompressor(**options))
    return part


def ours(data, offset):
    part = fetched(data, offset)
    runs = part.take()
    records = joined([unpack(run.heads, run.bodies) for run in runs])
    found = zip(records.offsets, records.times_ms, records.keys(), records.values(), strict=True)
    return [(*record, records.headers(row)) for row, record in enumerate(found)], part.next_fetch_offset


def stock(data, offset):
    part = Fetcher.PartitionRecords(offset, PLACE, MemoryRecords(data))
    records = [
        (each.offset, each.timestamp or 0, each.key, each.value, dict(each.headers)) for each in part.take()
    ]
    return records, part.next_fetch_offset


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.lists(st.tuples(st.integers(0, 3), messages), min_size=1)), min_size=1
    ),
    st.integers(0, 3),
    st.integers(0, 70),
)
def test_reads_as_the_stock_fetcher_does(batches, offset, cut):
    data, base = b"", 3
    for codec, records in batches:
        batch, base = batch_of(base, records, codec)
        data += batch
    data += batch_of(base, [(0, (None, b"x" * 20, {}, 1))])[0][:cut]
    offset = min(3 + offset, base - 1)
    assert ours(data, offset) == stock(data, offset)


@pytest.mark.parametrize("codec", [0, 1])
def test_reads_the_format_of_old_logs(codec):
    builder = LegacyRecordBatchBuilder(1, codec, 2**20)
    for offset in range(3):
        builder.append(offset, 1000 + offset, b"key", b"value" * 50)
    data = builder.build()
    struct.pack_into(">q", data, 0, 2 if codec else 0)
    assert ours(bytes(data), 1) == stock(bytes(data), 1)


def test_a_flipped_bit_fails_the_checksum():
    data = bytearray(batch_of(0, [(0, (b"key", b"value", {}, 1))])[0])
    data[-3] ^= 1
    with pytest.raises(errors.CorruptRecordError):
        ours(bytes(data), 0)


@given(st.binary(max_size=60), st.integers(1, 4))
def test_malformed_records_never_point_outside_their_batch(body, count):
    try:
        records = unpack([(0, 0, 0, -1, count, len(body), 0)], [body])
    except errors.CorruptRecordError:
        return
    assert (records.starts >= 0).all() and (records.starts + records.lengths <= len(body)).all()


def test_joining_keeps_only_the_records_taken():
    data = batch_of(0, [(0, (b"%d" % number, b"%500d" % number, {"a": "b"}, 1)) for number in range(100)])[0]
    (run,) = fetched(data).take()
    scattered = unpack(run.heads, run.bodies).take(np.array([99, 0, 1, 50]))
    together = joined([scattered, scattered])
    assert (together.keys(), together.values()) == (scattered.keys() * 2, scattered.values() * 2)
    assert together.headers(7) == {"a": b"b"}
    assert len(together.buffer) < 8 * 550


def test_well_compressed_batches_are_opened_a_few_at_a_time():
    record = (0, (None, bytes(fetching.RUN_BYTES), {}, 1))
    data = b"".join(batch_of(offset, [record], codec=4)[0] for offset in range(10))
    part = fetched(data)
    assert [len(run.bodies) for run in part.take(2)] == [1, 1]
    assert part.next_fetch_offset == 2


@given(st.lists(messages, max_size=150), st.integers(1, 7), st.integers(100, 30_000))
def test_packs_as_the_stock_producer_does(sent, partitions, batch_bytes):
    keys, values, names, times = ([message[field] for message in sent] for field in range(4))
    encoded = [encode_headers(each) for each in names]
    waiting = [[] for _ in range(partitions)]
    for row, message in enumerate(sent):
        place = row if message[0] is None else murmur2(message[0]) & 0x7FFFFFFF
        waiting[place % partitions].append(message)
    for body in pack(keys, values, encoded, np.array(times, np.int64), partitions, batch_bytes):
        own = waiting[body.partition]
        expected, own[:] = own[: body.count], own[body.count :]
        assert bytes(body.data) == batch_of(0, [(0, message) for message in expected])[0][BATCH_OVERHEAD:]
        assert (body.first_time_ms, body.max_time_ms) == (expected[0][3], max(each[3] for each in expected))
        assert body.count == 1 or len(body.data) + BATCH_OVERHEAD <= batch_bytes
    assert not any(waiting)


@pytest.mark.cluster
def test_damaged_batches_read_as_in_the_stock_parser_and_stay_in_bounds(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.kafka.fuzz_batches", "0", "10000"]
    done = subprocess.run(command, env=os.environ | checked, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    counts = {line.partition(" ")[2]: int(line.split()[0]) for line in done.stdout.splitlines()}
    assert counts["both read"] > 3000 and counts["both refuse"] > 3000


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_large_batch_is_read_in_pieces_from_any_offset(codec):
    data, end = batch_of(0, [(0, (None, b"%9000d" % number, {}, 1)) for number in range(1000)], codec)
    for offset in (0, 700):
        assert ours(data, offset) == stock(data, offset)
    part = fetched(data)
    (run,) = part.take(1)
    assert len(run.bodies[0]) < 1.2 * PIECE_BYTES
    assert part.next_fetch_offset == len(unpack(run.heads, run.bodies)) < end


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_record_over_the_limit_gets_a_stand_in_and_its_neighbours_are_read(codec):
    values = [b"before", bytes(3 * PIECE_BYTES), b"between", bytes(3 * PIECE_BYTES // 2), b"after"]
    data = batch_of(5, [(0, (b"key", value, {}, 7 + row)) for row, value in enumerate(values)], codec)[0]
    runs = fetched(data, largest_record=2 * PIECE_BYTES).take()
    records = joined([unpack(run.heads, run.bodies) for run in runs])
    assert records.values() == [b"before", None, *values[2:]]
    assert (records.offsets.tolist(), records.times_ms.tolist()) == ([5, 6, 7, 8, 9], [7, 8, 9, 10, 11])
    # The key, the value's length and four other fields add 12 bytes.
    assert records.unread_sizes() == [None, 3 * PIECE_BYTES + 12, None, None, None]


def test_an_old_batch_over_the_limit_gets_a_stand_in():
    builder = LegacyRecordBatchBuilder(1, 1, 2**20)
    builder.append(0, 1000, None, bytes(50_000))
    (run,) = fetched(bytes(builder.build()), largest_record=10_000).take()
    assert unpack(run.heads, run.bodies).unread_sizes() == [50_034]
