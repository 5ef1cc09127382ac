"""A text file as blocks of whole lines in UTF-8."""

import codecs
import io
from collections.abc import Callable, Iterator

import charset_normalizer
import numpy as np
from numpy.typing import NDArray

from detector.files.opening import InputFile

BLOCK_BYTES = 2**23
HEAD_BYTES = 2**16


def guess_encoding(head: bytes, candidates: list[str]) -> str:
    sample = head[: head.rfind(b"\n") & ~1] if len(head) == HEAD_BYTES and b"\0" in head else head
    sample = sample[: sample.rfind(b"\n")] if len(sample) == HEAD_BYTES and b"\0" not in head else sample
    best = charset_normalizer.from_bytes(sample, cp_isolation=candidates, threshold=1.0).best()
    return codecs.lookup(best.encoding).name if best else "utf-8"


class TextFile:
    def __init__(self, file: InputFile, head: bytes, encoding: str) -> None:
        self.file = file
        self._encoding = encoding
        text = head.decode(encoding, errors="replace").lstrip("\ufeff")
        self.first_lines = [line.rstrip("\n") for line in io.StringIO(text, newline=None)][:200]
        # Other encodings, and lines that end in a bare carriage return, take a slower way.
        self._as_it_is = encoding == "utf-8" and text.count("\r") <= 2 * text.count("\n")

    def blocks(self) -> Iterator[bytes]:
        """Cut anywhere. The last ends with a line feed."""
        with self.file.open() as content:
            read: Callable[[int], bytes] = content.read
            if not self._as_it_is:
                text = io.TextIOWrapper(content, self._encoding, errors="replace")
                read = lambda size: text.read(size).encode()  # noqa: E731
            block = read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
            while block:
                self.file.note_progress()
                following = read(BLOCK_BYTES)
                yield block if following or block.endswith(b"\n") else block + b"\n"
                block = following

    def whole_lines(self, limit: int) -> Iterator[bytes]:
        """Blocks that end with a line feed. A line over `limit` may lose its middle, but stays over it."""
        rest = b""
        for block in self.blocks():
            end = block.rfind(b"\n") + 1
            if end:
                yield b"".join((rest, memoryview(block)[:end]))
            rest = block[end:] if end else (rest + block)[: limit + 2]

    def lines(
        self, limit: int
    ) -> Iterator[tuple[bytes, NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]]:
        """Blocks, each with the start, length and number of its lines, blank ones left out."""
        first_line = 1
        for block in self.whole_lines(limit):
            data = np.frombuffer(block, np.uint8)
            ends = np.flatnonzero(data == ord("\n"))
            starts = np.concatenate(([0], ends[:-1] + 1))
            filled = data[starts] > ord(" ")
            for row in np.flatnonzero(~filled).tolist():
                filled[row] = bool(block[starts[row] : ends[row]].strip())
            rows = np.flatnonzero(filled)
            yield block, starts[rows], (ends - starts)[rows], rows + first_line
            first_line += len(ends)
