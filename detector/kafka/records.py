"""Records as spans of one buffer, found without building an object for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from kafka import errors
from kafka.record.util import decode_varint, encode_varint
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.kafka.packing import encode_headers

BatchHead = tuple[int, int, int, int, int, int, int]
"""A batch's partition, base offset, base time, append time or -1, records, bytes and first offset wanted."""

_PARTITION, _OFFSET, _TIME, _KEY_START, _KEY_LENGTH, _START, _LENGTH, _END = range(8)
_FIELDS = 8
_LONGEST_PREFIX = 26  # a record's size, attributes, time, offset and key length
_SHORTEST_RECORD = 7  # a byte for each of its fields
_SIZE_DIGITS = 10  # a size is a 32-bit number

UNREAD_HEADER = "detector.unread_bytes"
"""Marks a `stand_in`, and gives the size of the record that it stands for."""


@dataclass(frozen=True, slots=True)
class Records:
    """Arrays have one item per record. A length of -1 stands for null."""

    buffer: NDArray[np.uint8]
    table: NDArray[np.int64]

    def __len__(self) -> int:
        return int(self.table.shape[1])

    @property
    def partitions(self) -> NDArray[np.int64]:
        return self._field(_PARTITION)

    @property
    def offsets(self) -> NDArray[np.int64]:
        return self._field(_OFFSET)

    @property
    def times_ms(self) -> NDArray[np.int64]:
        return self._field(_TIME)

    @property
    def starts(self) -> NDArray[np.int64]:
        return self._field(_START)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self._field(_LENGTH)

    @property
    def ends(self) -> NDArray[np.int64]:
        """Where each record's headers stop."""
        return self._field(_END)

    @property
    def sizes(self) -> NDArray[np.int64]:
        """Bytes of key, value and headers together."""
        return self._field(_END) - self._field(_KEY_START)

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_] | slice) -> "Records":
        return Records(self.buffer, np.ascontiguousarray(self.table[:, rows]))

    def keys(self) -> list[bytes | None]:
        return self._spans(self._field(_KEY_START), self._field(_KEY_LENGTH))

    def values(self) -> list[bytes | None]:
        return self._spans(self.starts, self.lengths)

    def headers(self, row: int) -> dict[str, bytes | None]:
        data = self.buffer.data
        count, position = decode_varint(data, int(self.starts[row] + max(self.lengths[row], 0)))
        texts: list[bytes | None] = []
        for _ in range(2 * count):
            length, position = decode_varint(data, position)
            texts.append(bytes(data[position : position + length]) if length >= 0 else None)
            position += max(length, 0)
        names = [(name or b"").decode(errors="replace") for name in texts[::2]]
        return dict(zip(names, texts[1::2], strict=True))

    def unread_sizes(self) -> list[int | None]:
        """For each `stand_in`, the size of its record."""
        sizes: list[int | None] = [None] * len(self)
        for row in np.flatnonzero((self.lengths < 0) & (self.sizes > len(UNREAD_HEADER))).tolist():
            size = self.headers(row).get(UNREAD_HEADER) or b""
            sizes[row] = int(size) if size.isdigit() and len(size) <= _SIZE_DIGITS else None
        return sizes

    def has_headers(self, encoded: bytes) -> NDArray[np.bool_]:
        """Which records have exactly these headers, given as they lie in a record."""
        firsts = self.starts + np.maximum(self.lengths, 0)
        matches: NDArray[np.bool_] = self._field(_END) - firsts == len(encoded)
        for position, byte in enumerate(encoded):
            matches[matches] = self.buffer[firsts[matches] + position] == byte
        return matches

    def _field(self, field: int) -> NDArray[np.int64]:
        values: NDArray[np.int64] = self.table[field]
        return values

    def _spans(self, starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> list[bytes | None]:
        data = self.buffer.data
        return [
            bytes(data[start : start + length]) if length >= 0 else None
            for start, length in zip(starts.tolist(), lengths.tolist(), strict=True)
        ]


def unpack(heads: Sequence[BatchHead], bodies: Sequence[bytes | memoryview]) -> Records:
    """The records of decompressed record batches, in the order given."""
    batches = np.array(heads, np.int64).reshape(-1, 7)
    buffer = np.frombuffer(bytearray().join(bodies), np.uint8)
    if ((batches[:, 4] < 0) | (batches[:, 4] > batches[:, 5] // _SHORTEST_RECORD)).any():
        raise errors.CorruptRecordError("a batch cannot hold as many records as it claims")
    table = np.empty((_FIELDS, batches[:, 4].sum()), np.int64)
    count = _find_records(buffer, batches, table) if heads else 0
    if count < 0:
        raise errors.CorruptRecordError("a batch's records are not as long as they say")
    return Records(buffer, np.ascontiguousarray(table[:, :count]))


def stand_in(record: memoryview) -> tuple[bytes, int]:
    """A record without key or value, at the time and offset of this one; and its offset delta."""
    try:
        size, start = decode_varint(record, 0)
        offset_delta, end = decode_varint(record, decode_varint(record, start + 1)[1])
    except ValueError:
        raise errors.CorruptRecordError("a record's time or offset is damaged") from None
    null = b"\x01"
    fields = b"".join([record[start:end], null, null, encode_headers({UNREAD_HEADER: str(size)})])
    prefix = bytearray()
    encode_varint(len(fields), prefix.append)
    return bytes(prefix) + fields, offset_delta


def joined(parts: Sequence[Records]) -> Records:
    """The parts' records in a buffer of their own, which frees the parts' buffers."""
    buffers, tables, size = [np.empty(0, np.uint8)], [np.empty((_FIELDS, 0), np.int64)], 0
    for part in filter(len, parts):
        # Copy each run of neighbouring records, and nothing that lies between the runs.
        firsts, lasts = part.table[_KEY_START], part.table[_END]
        gaps = firsts[1:] - lasts[:-1]
        cuts = np.flatnonzero((gaps < 0) | (gaps > _LONGEST_PREFIX)) + 1
        table = part.table.copy()
        for begin, end in pairwise([0, *cuts.tolist(), len(part)]):
            buffers.append(part.buffer[firsts[begin] : lasts[end - 1]])
            table[[_KEY_START, _START, _END], begin:end] += size - firsts[begin]
            size += len(buffers[-1])
        tables.append(table)
    return Records(np.concatenate(buffers), np.concatenate(tables, axis=1))


@inlined
def varint(buffer: NDArray[np.uint8], position: int, end: int) -> tuple[int, int]:
    """A zigzag varint and the position after it, which lies past `end` if it is cut short."""
    bits, shift = np.uint64(0), np.uint64(0)
    while position < end and shift < 64:
        byte = buffer[position]
        position += 1
        bits |= np.uint64(byte & 127) << shift
        if byte < 128:
            return int(np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1))), position
        shift += np.uint64(7)
    return 0, end + 1


@inlined
def _after_headers(buffer: NDArray[np.uint8], position: int, end: int) -> int:
    """Where the headers that begin at `position` stop, which is past `end` if they are malformed."""
    count, position = varint(buffer, position, end)
    if count < 0 or count > end - position:
        return end + 1
    for text in range(2 * count):
        length, position = varint(buffer, position, end)
        if max(length, 0) > end - position or (length < 0 and text % 2 == 0):
            return end + 1
        position += max(length, 0)
    return position


@kernel
def leading_records(buffer: NDArray[np.uint8], most: int) -> tuple[int, int, int, int]:
    """Of the whole records that `buffer` begins with: how many, their bytes, and the last offset delta.

    Then the bytes of the record that is cut short after them, or 0 if none is.
    """
    count = end = offset_delta = 0
    while count < most:
        size, position = varint(buffer, end, len(buffer))
        if size <= 0 or size >= 2**31:
            break
        if size > len(buffer) - position:
            return count, end, offset_delta, position + size - end
        count, end = count + 1, position + size
        offset_delta, _ = varint(buffer, varint(buffer, position + 1, end)[1], end)
    return count, end, offset_delta, 0


@kernel
def _find_records(buffer: NDArray[np.uint8], batches: NDArray[np.int64], table: NDArray[np.int64]) -> int:
    """Fill `table` and return how many records are wanted, or -1 if a batch is malformed."""
    row = end = 0
    for batch in range(len(batches)):
        position, end = end, end + batches[batch, 5]
        for _ in range(batches[batch, 4]):
            size, position = varint(buffer, position, end)
            if size < 0 or size > end - position:
                return -1
            record_end = position + size
            time_delta, position = varint(buffer, position + 1, record_end)
            offset_delta, position = varint(buffer, position, record_end)
            key_length, key_start = varint(buffer, position, record_end)
            length, start = varint(buffer, key_start + min(max(key_length, 0), size), record_end)
            if max(length, 0) > record_end - start:
                return -1
            position = _after_headers(buffer, start + max(length, 0), record_end)
            if position != record_end:
                return -1
            if batches[batch, 1] + offset_delta >= batches[batch, 6]:
                table[_PARTITION, row] = batches[batch, 0]
                table[_OFFSET, row] = batches[batch, 1] + offset_delta
                appended = batches[batch, 3]
                table[_TIME, row] = appended if appended >= 0 else batches[batch, 2] + time_delta
                table[_KEY_START, row], table[_KEY_LENGTH, row] = key_start, max(key_length, -1)
                table[_START, row], table[_LENGTH, row] = start, max(length, -1)
                table[_END, row] = record_end
                row += 1
        if position != end:
            return -1
    return row
