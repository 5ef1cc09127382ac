"""A file as bytes that can be read again and again, whether it is compressed or comes through a pipe."""

import bz2
import gzip
import lzma
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import zstandard

from detector.errors import UsageError
from detector.files.limits import EXPANDS_TOO_FAR, expands_too_far
from detector.files.zstd import open_zstd

_COPY_BYTES = 2**20
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[IO[bytes]], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): open_zstd,
    (b"BZh91AY",): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
}


class InputFile:
    def __init__(self, path: Path | str, scratch: Callable[[], Path]) -> None:
        """`-` is standard input. A pipe is first copied into `scratch()`, as it may prove unsorted."""
        self.name = "standard input" if str(path) == "-" else str(path).encode(errors="replace").decode()
        self.path = Path(path)
        self.fraction_read = 0.0
        self._scratch = scratch
        self._raw: IO[bytes] | None = None
        self._expanded: IO[bytes] | None = None
        with self._named_errors():
            if str(path) == "-":
                self.path = self._copy(sys.stdin.buffer)
            elif not self.path.is_file():
                with self.path.open("rb") as pipe:
                    self.path = self._copy(pipe)
            with self.path.open("rb") as raw:
                magic = raw.read(8)
            self.size = self.path.stat().st_size
        self._decompress = next(
            (opener for starts, opener in _DECOMPRESSORS.items() if magic.startswith(starts)), None
        )

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, decompressed."""
        with self._named_errors(), self.path.open("rb") as raw:
            self._raw, self._expanded = raw, self._decompress(raw) if self._decompress else None
            yield self._expanded or raw

    def note_progress(self) -> None:
        """Call it after each read. Raises UsageError once a compressed file has expanded too far."""
        if not self._raw or self._raw.closed:
            return
        self.fraction_read = min(1.0, self._raw.tell() / max(1, self.size))
        if self._expanded and expands_too_far(self.size, self._expanded.tell()):
            raise UsageError(
                f"{self.name}: the file {EXPANDS_TOO_FAR}. If that is right, decompress it first"
            )

    def plain_path(self) -> Path:
        """A path to the content, for a reader that must seek."""
        # Libraries take only paths that are UTF-8.
        if self._decompress or not str(self.path.resolve()).isprintable():
            with self.open() as content:
                self.path = self._copy(content)
            self._decompress = None
        return self.path

    def _copy(self, content: IO[bytes]) -> Path:
        with tempfile.NamedTemporaryFile(dir=self._scratch(), delete=False) as copy:
            while block := content.read(_COPY_BYTES):
                self.note_progress()
                copy.write(block)
        return Path(copy.name)

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            raise UsageError(
                f"{self.name}: the compressed file is cut short. Copy or export it again"
            ) from None
        except (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
            raise UsageError(f"{self.name}: {getattr(error, 'strerror', None) or error}") from None
