"""Opening a compressed record batch a piece at a time, so that its size does not set the memory used."""

import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cramjam
import lz4.frame
import numpy as np
import zstandard
from kafka import errors
from kafka.record.default_records import DefaultRecordBatch

from detector.kafka.records import leading_records, stand_in

PIECE_BYTES = 2 << 20
"""Twice the largest batch that producers make by default, so that an ordinary batch is one piece."""

LARGEST_RECORD_BYTES = 32 << 20

_CHUNK_BYTES = 256 << 10
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS
_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER_BYTES = 16
_XERIAL_BLOCK_SIZE = struct.Struct(">I")
_MOST_SNAPPY_RATIO = 22  # its best instruction makes 64 bytes of 3
_DAMAGE = (zlib.error, zstandard.ZstdError, cramjam.DecompressionError, RuntimeError, struct.error)


class Piece(NamedTuple):
    """Whole records, as they lie in a batch."""

    body: bytes | memoryview
    records: int
    last_offset_delta: int | None
    """None for the batch's last piece."""


class Decompressor:
    """One thread, and one batch, at a time."""

    def __init__(self, largest_record: int = LARGEST_RECORD_BYTES) -> None:
        self.largest_record = largest_record
        zstd = zstandard.ZstdDecompressor()
        self._codecs: dict[int, Callable[[memoryview], Iterator[bytes]]] = {
            DefaultRecordBatch.CODEC_GZIP: _gzip_chunks,
            DefaultRecordBatch.CODEC_SNAPPY: _snappy_chunks,
            DefaultRecordBatch.CODEC_LZ4: _lz4_chunks,
            DefaultRecordBatch.CODEC_ZSTD: lambda data: _zstd_chunks(zstd, data),
        }

    def chunks(self, codec: int, data: memoryview) -> Iterator[bytes]:
        if codec not in self._codecs:
            raise errors.CorruptRecordError(f"its codec, number {codec}, is unknown")
        try:
            yield from self._codecs[codec](data)
        except _DAMAGE as error:
            raise errors.CorruptRecordError(f"it cannot be decompressed ({error})") from None

    def pieces(self, codec: int, data: memoryview, records: int) -> Iterator[Piece]:
        """A record over the limit is passed over unread, and a `stand_in` takes its place."""
        stream, wanted = _Stream(self.chunks(codec, data)), PIECE_BYTES
        while stream.fill(wanted):
            count, size, last_delta, next_size = leading_records(
                np.frombuffer(stream.held, np.uint8), records
            )
            wanted = PIECE_BYTES
            if count:
                yield Piece(stream.take(size), count, last_delta)
                records -= count
            elif next_size <= 0:
                raise errors.CorruptRecordError("its records are not as long as they say")
            elif next_size <= self.largest_record:
                wanted = next_size
            else:
                body, delta = stand_in(stream.held)
                stream.skip(next_size)
                yield Piece(body, 1, delta)
                records -= 1
        yield Piece(stream.held, records, None)


class _Stream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.held = memoryview(b"")
        self._chunks = chunks

    def fill(self, size: int) -> bool:
        """Hold at least `size` bytes. False if there are not so many."""
        parts: list[Any] = [self.held] if self.held else []
        held = len(self.held)
        while held < size and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            held += len(chunk)
        self.held = memoryview(b"".join(parts))
        return held >= size

    def take(self, size: int) -> memoryview:
        taken, self.held = self.held[:size], self.held[size:]
        return taken

    def skip(self, size: int) -> None:
        while size := size - len(self.take(size)):
            if not self.fill(1):
                raise errors.CorruptRecordError("a record runs past its end")


def _gzip_chunks(data: bytes | memoryview) -> Iterator[bytes]:
    while data:
        member = zlib.decompressobj(_GZIP_WINDOW_BITS)
        while not member.eof and (chunk := member.decompress(data, _CHUNK_BYTES)):
            data = member.unconsumed_tail
            yield chunk
        if not member.eof:
            raise zlib.error("it is cut short")
        data = member.unused_data


def _lz4_chunks(data: memoryview) -> Iterator[bytes]:
    context, ended = lz4.frame.create_decompression_context(), False
    while data or not ended:
        chunk, used, ended = lz4.frame.decompress_chunk(context, data, max_length=_CHUNK_BYTES)
        if not (chunk or used):
            raise RuntimeError("it is cut short")
        data = data[used:]
        yield chunk


def _zstd_chunks(zstd: zstandard.ZstdDecompressor, data: memoryview) -> Iterator[bytes]:
    stream = zstd.stream_reader(data, read_across_frames=True)
    while chunk := stream.read(_CHUNK_BYTES):
        yield chunk


def _snappy_chunks(data: memoryview) -> Iterator[bytes]:
    """A block can only be opened whole, but it cannot grow much, whatever size it claims."""
    for block in _xerial_blocks(data) if data[: len(_XERIAL_MAGIC)] == _XERIAL_MAGIC else [data]:
        if cramjam.snappy.decompress_raw_len(block) > _MOST_SNAPPY_RATIO * len(block):
            raise RuntimeError("a block claims more bytes than it can hold")
        opened = memoryview(cramjam.snappy.decompress_raw(block))
        for start in range(0, len(opened), _CHUNK_BYTES):
            yield bytes(opened[start : start + _CHUNK_BYTES])


def _xerial_blocks(data: memoryview) -> Iterator[memoryview]:
    """The framing of Java's producer. librdkafka sends one bare block."""
    end = _XERIAL_HEADER_BYTES
    while end < len(data):
        start = end + _XERIAL_BLOCK_SIZE.size
        end = start + _XERIAL_BLOCK_SIZE.unpack_from(data, end)[0]
        yield data[start:end]
