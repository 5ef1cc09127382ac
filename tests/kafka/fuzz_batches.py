"""Damaged record batches, read by our scanner with bounds checks on and by kafka-python's parser.

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python -m tests.kafka.fuzz_batches SEED ROUNDS
"""

import random
import struct
import sys
from collections import Counter

import numba
from crc32c import crc32c
from kafka import TopicPartition, codec, errors
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.memory_records import MemoryRecords
from kafka.record.util import decode_varint, encode_varint

from detector.kafka import decompression, fetching
from detector.kafka.headers import last_header
from detector.kafka.records import joined, unpack

COMPRESSORS = [
    (0, bytes),
    (1, codec.gzip_encode),
    (2, lambda data: codec.snappy_encode(data, xerial_blocksize=100)),
    (2, lambda data: codec.snappy_encode(data, xerial_compatible=False)),
    (3, codec.lz4_encode),
    (4, codec.zstd_encode),
]
EDGES = [-(2**63), -(2**31), -2, -1, 0, 1, 63, 64, 2**31 - 1, 2**31, 2**62, 2**63 - 1]
BASE_OFFSET, BASE_TIME = 1000, 1_800_000_000_000
BEFORE_ALL = -(2**63)


def varint(value):
    data = bytearray()
    encode_varint(value, data.append)
    return bytes(data)


def record(chance, delta, lies):
    def number(value):
        wrong = chance.choice([*EDGES, value - 1, value + 1])
        return varint(wrong if chance.random() < lies else value)

    def text(may_be_null=True):
        data = bytes(chance.choices(b"ab", k=chance.choice([0, 1, 1, 5, 70, 300])))
        return number(-1) if may_be_null and chance.random() < 0.2 else number(len(data)) + data

    headers = [text(may_be_null=False) + text() for _ in range(chance.choice([0, 0, 1, 3]))]
    fields = [b"\0", number(chance.randint(-99, 9999)), number(delta), text(), text(), number(len(headers))]
    return number(len(body := b"".join(fields + headers))) + body


def damaged(chance, data):
    data, at = bytearray(data), chance.randrange(len(data) + 1)
    replacement = chance.choice([b"", chance.randbytes(1), chance.randbytes(4), b"\xff" * 11, b"\0"])
    data[at : at + chance.choice([0, 1, 1, 4, len(data)])] = replacement
    return bytes(data)


def batch(chance):
    """A batch whose checksum is right, whatever else is wrong with it, and the kind of fault."""
    fault = chance.choice(["none", "numbers", "bytes", "count", "compression"])
    count = chance.randint(1, 8)
    body = b"".join(record(chance, delta, 0.03 * (fault == "numbers")) for delta in range(count))
    body = damaged(chance, body) if fault == "bytes" else body
    number, compress = chance.choice(COMPRESSORS)
    data = damaged(chance, compress(body)) if fault == "compression" else compress(body)
    claimed = chance.choice([-1, 0, count - 1, count + 1, 2**31 - 1]) if fault == "count" else count
    flags = number | chance.choice([0, DefaultRecordBatch.TIMESTAMP_TYPE_MASK])
    checked = struct.pack(">hiqqqhii", flags, count - 1, BASE_TIME, BASE_TIME + 5, -1, -1, -1, claimed) + data
    return struct.pack(">qiibI", BASE_OFFSET, len(checked) + 9, 0, 2, crc32c(checked)) + checked, fault


def ours(data, largest_record=2**20):
    part = Fetcher.PartitionRecords(BEFORE_ALL, TopicPartition("clicks", 0), MemoryRecords(b""))
    try:
        runs = fetching.runs(part, data, decompression.Decompressor(largest_record))
        records = joined([unpack(run.heads, run.bodies) for run in runs])
    except errors.CorruptRecordError:
        return None
    headers = [records.headers(row) for row in range(len(records))]
    for own, start, length in zip(headers, *last_header(records, "a"), strict=True):
        assert own.get("a") == (records.buffer[start : start + length].tobytes() if length >= 0 else None)
    places = (records.offsets.tolist(), records.times_ms.tolist())
    return list(zip(*places, records.keys(), records.values(), headers, strict=True))


def stock(data):
    try:
        return [
            (_int64(each.offset), _int64(each.timestamp), each.key, each.value, dict(each.headers))
            for each in DefaultRecordBatch(data)
        ]
    except UnicodeError:
        raise
    except Exception as error:
        if isinstance(error.__context__, UnicodeError):
            raise error.__context__ from None
        return None


def _int64(value):
    return (value + 2**63) % 2**64 - 2**63


def has_high_attributes(data):
    """The format gives a record one byte of attributes. kafka-python reads a varint there."""
    parsed = DefaultRecordBatch(data)
    body, position = memoryview(data)[61:], 0
    try:
        if parsed.compression_type:
            body = b"".join(decompression.Decompressor().chunks(parsed.compression_type, body))
        while True:
            size, position = decode_varint(body, position)
            if body[position] > 127:
                return True
            position += max(size, 1)
    except (IndexError, ValueError, errors.CorruptRecordError):
        return False


def fuzz(seed, rounds):
    chance, outcomes = random.Random(seed), Counter()
    for _ in range(rounds):
        decompression.PIECE_BYTES = chance.choice([40, 500, 2**20])
        decompression._CHUNK_BYTES = chance.choice([7, 100, 2**18])
        data, fault = batch(chance)
        found = ours(data)
        # Neither a tight limit nor damage to the batch's own header may raise anything else.
        ours(data, largest_record=100), ours(damaged(chance, data[:61]) + data[61:])
        try:
            expected = stock(data)
        except UnicodeError:
            outcomes["a header's name is not UTF-8, which only kafka-python refuses"] += 1
            continue
        if found == expected:
            outcomes["both refuse" if found is None else "both read"] += 1
        elif has_high_attributes(data):
            outcomes["attributes over 127"] += 1
        else:
            # Codecs differ in what they make of damage outside the records, such as bytes after a frame.
            assert fault == "compression" and None in (found, expected), (data.hex(), fault, found, expected)
            outcomes[f"damaged compression that only {'we' if found is None else 'they'} refuse"] += 1
    return outcomes


if __name__ == "__main__":
    assert numba.config.BOUNDSCHECK, "set NUMBA_BOUNDSCHECK=1"
    for outcome, times in fuzz(int(sys.argv[1]), int(sys.argv[2])).most_common():
        print(f"{times} {outcome}")
