"""Reading a zstd file. The library does not notice one that was cut short, so that is checked here."""

import io
import os
from typing import IO, Any

import zstandard

# RFC 8878, section 3.1.
_LONGEST_FRAME_HEADER = 18
_SKIPPABLE_MAGICS = range(0x184D2A50, 0x184D2A60)
_SKIPPABLE_HEADER = 8
_BLOCK_HEADER = 3
_REPEATED_BYTE_BLOCK = 1
_CHECKSUM_BYTES = 4


def open_zstd(raw: IO[bytes]) -> IO[bytes]:
    """Reading raises EOFError where the file ends inside a frame, as `gzip` does."""
    source: Any = _WholeFrames(raw)
    stream: Any = zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True, closefd=False)
    return io.BufferedReader(stream)


class _WholeFrames:
    def __init__(self, raw: IO[bytes]) -> None:
        self._raw = raw

    def read(self, size: int) -> bytes:
        if data := self._raw.read(size):
            return data
        end, size = 0, self._raw.tell()
        while end < size:
            end = self._frame_end(end)
        if end > self._raw.seek(0, os.SEEK_END):
            raise EOFError
        return b""

    def _frame_end(self, start: int) -> int:
        if self._number(start, 4) in _SKIPPABLE_MAGICS:
            return start + _SKIPPABLE_HEADER + self._number(start + 4, 4)
        self._raw.seek(start)
        header = self._raw.read(_LONGEST_FRAME_HEADER)
        try:
            has_checksum = zstandard.get_frame_parameters(header).has_checksum
        except zstandard.ZstdError:  # the decompressor has accepted as much of it as there is
            raise EOFError from None
        end, is_last = start + zstandard.frame_header_size(header), 0
        while not is_last:
            block = self._number(end, _BLOCK_HEADER)
            is_last, kind, size = block & 1, block >> 1 & 3, block >> 3
            end += _BLOCK_HEADER + (1 if kind == _REPEATED_BYTE_BLOCK else size)
        return end + _CHECKSUM_BYTES * has_checksum

    def _number(self, start: int, size: int) -> int:
        self._raw.seek(start)
        if len(data := self._raw.read(size)) < size:
            raise EOFError
        return int.from_bytes(data, "little")
