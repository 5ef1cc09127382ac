"""A snapshot on disk: the engine's arrays and the offsets they stand at.

    "click-fraud-detector snapshot 1\\n" | zstd(header length, JSON header, each array's bytes) | CRC-32C

The checksum is of the uncompressed bytes. Nothing in the file is ever executed.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import zstandard
from crc32c import crc32c
from numpy.typing import NDArray

VERSION = 1

_MAGIC = b"click-fraud-detector snapshot "
_PIECE_BYTES = 4 << 20
_LONGEST_HEADER = 16 << 20
_LEVEL = -3  # the tables are mostly zeros or hashes, and effort gains little on either


class Unusable(Exception):
    """The message completes "the snapshot …"."""


class Origin(msgspec.Struct, frozen=True):
    """What a state was built from."""

    fingerprint: str
    topic_id: str
    offsets: dict[int, int]
    clock_us: int | None


@dataclass(frozen=True, slots=True)
class Snapshot:
    origin: Origin
    arrays: Mapping[str, NDArray[Any]]


class _Header(msgspec.Struct):
    origin: Origin
    arrays: dict[str, tuple[Any, list[int]]]
    """Each array's type, as numpy's file format describes it, and its shape."""


def write_snapshot(path: Path, snapshot: Snapshot) -> None:
    """Replace the file in one step, so that a crash leaves the old one."""
    for abandoned in path.parent.glob(f"{path.name}.*.tmp"):
        abandoned.unlink(missing_ok=True)
    layout = {
        name: (np.lib.format.dtype_to_descr(array.dtype), list(array.shape))
        for name, array in snapshot.arrays.items()
    }
    header = msgspec.json.encode(_Header(snapshot.origin, layout))
    handle, temporary = tempfile.mkstemp(".tmp", f"{path.name}.", path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(b"%s%d\n" % (_MAGIC, VERSION))
            checksum = 0
            with zstandard.ZstdCompressor(_LEVEL).stream_writer(file, closefd=False) as stream:
                for piece in (memoryview(len(header).to_bytes(4) + header), *_pieces(snapshot.arrays)):
                    checksum = crc32c(piece, checksum)
                    stream.write(piece)
            file.write(checksum.to_bytes(4))
            file.flush()
            os.fsync(handle)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def read_snapshot(path: Path) -> Snapshot:
    """Raises `Unusable`, or `FileNotFoundError` where there is none."""
    try:
        with path.open("rb") as file:
            return _read(file)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise Unusable(f"cannot be read ({error.strerror})") from None
    except (zstandard.ZstdError, ValueError, TypeError, MemoryError, SyntaxError):
        raise Unusable("is damaged") from None


def _read(file: BinaryIO) -> Snapshot:
    first_line = file.readline(len(_MAGIC) + 8)
    if not first_line.startswith(_MAGIC):
        raise Unusable("is damaged")
    if (version := int(first_line[len(_MAGIC) :])) != VERSION:
        raise Unusable(f"has format {version}, and this release reads {VERSION}")
    stream = zstandard.ZstdDecompressor().stream_reader(file, closefd=False)
    length = stream.read(4)
    text = stream.read(min(int.from_bytes(length), _LONGEST_HEADER))
    header = msgspec.json.decode(text, type=_Header)
    types = {name: np.lib.format.descr_to_dtype(kind) for name, (kind, _) in header.arrays.items()}
    if any(kind.hasobject for kind in types.values()):
        raise Unusable("is damaged")
    arrays = {name: np.empty(shape, types[name]) for name, (_, shape) in header.arrays.items()}
    checksum = crc32c(length + text)
    for piece in _pieces(arrays):
        if stream.readinto(piece) != len(piece):
            raise Unusable("is damaged")
        checksum = crc32c(piece, checksum)
    file.seek(-4, os.SEEK_END)
    if int.from_bytes(file.read()) != checksum:
        raise Unusable("is damaged")
    return Snapshot(header.origin, arrays)


def _pieces(arrays: Mapping[str, NDArray[Any]]) -> Iterator[memoryview]:
    for array in arrays.values():
        data = array.ravel().view(np.uint8).data
        for start in range(0, len(data), _PIECE_BYTES):
            yield data[start : start + _PIECE_BYTES]
