"""Messages into the bodies of record batches, without a Python call for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from kafka.record.util import encode_varint
from numpy.typing import NDArray

from detector.compiled import inlined, kernel

# The most that a batch's header and a record's own fields add to its key, value and headers.
BATCH_OVERHEAD = 61
RECORD_OVERHEAD = 32


@dataclass(frozen=True, slots=True)
class Body:
    """The records of one batch, as they follow its header."""

    partition: int
    data: memoryview
    count: int
    first_time_ms: int
    max_time_ms: int


def encode_headers(headers: Mapping[str, str | bytes]) -> bytes:
    """
    >>> encode_headers({"type": "flag"})
    b'\\x02\\x08type\\x08flag'
    """
    data = bytearray()
    encode_varint(len(headers), data.append)
    for pair in headers.items():
        for text in pair:
            encoded = text.encode(errors="replace") if isinstance(text, str) else text
            encode_varint(len(encoded), data.append)
            data += encoded
    return bytes(data)


def pack(
    keys: Sequence[bytes | None],
    values: Sequence[bytes | None],
    headers: Sequence[bytes],
    times_ms: NDArray[np.int64],
    partitions: int,
    batch_bytes: int,
    turn: int = 0,
) -> Iterator[Body]:
    """Place messages by key, as Kafka's own producer does, keeping their order within a partition.

    Those without a key are dealt out in turn, from partition `turn` on. A message larger than `batch_bytes`
    gets a batch of its own.
    """
    count = len(values)
    texts = [*keys, *values, *headers]
    try:
        data = b"".join(texts)  # type: ignore[arg-type]
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))  # type: ignore[arg-type]
    except TypeError:
        data = b"".join(filter(None, texts))
        lengths = np.array([-1 if text is None else len(text) for text in texts], np.int64)
    source = np.frombuffer(data, np.uint8)
    sizes = np.maximum(lengths, 0)
    starts, lengths = (np.cumsum(sizes) - sizes).reshape(3, count), lengths.reshape(3, count)
    places = np.empty(count, np.int64)
    _place(source, starts[0], lengths[0], partitions, turn, places)
    order = np.argsort(places, kind="stable")
    output = np.empty(len(source) + count * RECORD_OVERHEAD, np.uint8)
    batches = np.empty((count, 5), np.int64)
    room = batch_bytes - BATCH_OVERHEAD
    made = _write_records(source, starts, lengths, times_ms, places, order, room, output, batches)
    start = 0
    for partition, end, records, first_time, max_time in batches[:made].tolist():
        yield Body(partition, output.data[start:end], records, first_time, max_time)
        start = end


@kernel
def _place(
    source: NDArray[np.uint8],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    partitions: int,
    turn: int,
    places: NDArray[np.int64],
) -> None:
    """Kafka's default partitioner: MurmurHash2 of the key."""
    mix, low = 0x5BD1E995, 0xFFFFFFFF
    for row in range(len(places)):
        length = lengths[row]
        hashed = 0x9747B28C ^ length
        for block in range(0, length, 4):
            word = 0
            for byte in range(min(4, length - block)):
                word |= np.int64(source[starts[row] + block + byte]) << (8 * byte)  # type: ignore[assignment]
            if length - block < 4:
                hashed = ((hashed ^ word) * mix) & low
            else:
                word = (word * mix) & low
                hashed = ((hashed * mix) ^ ((word ^ (word >> 24)) * mix)) & low
        hashed = ((hashed ^ (hashed >> 13)) * mix) & low
        places[row] = ((hashed ^ (hashed >> 15)) & 0x7FFFFFFF if length >= 0 else turn + row) % partitions


@inlined
def _varint_size(value: int) -> int:
    bits, size = (value << 1) ^ (value >> 63), 1
    while bits > 127:
        bits >>= 7
        size += 1
    return size


@inlined
def _write_varint(output: NDArray[np.uint8], position: int, value: int) -> int:
    bits = (value << 1) ^ (value >> 63)
    while bits > 127:
        output[position] = bits & 127 | 128
        bits >>= 7
        position += 1
    output[position] = bits
    return position + 1


@kernel
def _write_records(
    source: NDArray[np.uint8],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    times_ms: NDArray[np.int64],
    places: NDArray[np.int64],
    order: NDArray[np.int64],
    room: int,
    output: NDArray[np.uint8],
    batches: NDArray[np.int64],
) -> int:
    """Write the records in `order`. A row of `batches` gets partition, end, count, first and last time."""
    position = batch_start = 0
    batch = -1
    for row in order:
        size = max(lengths[0, row], 0) + max(lengths[1, row], 0) + lengths[2, row]
        if (
            batch < 0
            or batches[batch, 0] != places[row]
            or position - batch_start + size + RECORD_OVERHEAD > room
        ):
            batch += 1
            batch_start = position
            batches[batch, 0], batches[batch, 2] = places[row], 0
            batches[batch, 3] = batches[batch, 4] = times_ms[row]
        time_delta, offset_delta = times_ms[row] - batches[batch, 3], batches[batch, 2]
        size += 1 + _varint_size(time_delta) + _varint_size(offset_delta)
        size += _varint_size(lengths[0, row]) + _varint_size(lengths[1, row])
        position = _write_varint(output, position, size)
        output[position] = 0
        position = _write_varint(output, position + 1, time_delta)
        position = _write_varint(output, position, offset_delta)
        for text in range(3):
            if text < 2:
                position = _write_varint(output, position, lengths[text, row])
            # Unsigned indexes need no wrap-around check, so the loop is vectorised.
            to, start = np.uint64(position), np.uint64(starts[text, row])
            for byte in range(np.uint64(max(lengths[text, row], 0))):
                output[to + byte] = source[start + byte]
            position += max(lengths[text, row], 0)
        batches[batch, 1], batches[batch, 2] = position, offset_delta + 1
        batches[batch, 4] = max(batches[batch, 4], times_ms[row])
    return batch + 1
