"""A text file as blocks of whole lines in UTF-8."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice, pairwise

import charset_normalizer
import numpy as np
from numpy.typing import NDArray

from detector.files.limits import MOST_RECORDS
from detector.files.opening import InputFile

BLOCK_BYTES = 2**23
HEAD_BYTES = 2**22

_SAMPLE_BYTES = 2**16


def guess_encoding(head: bytes) -> str:
    """From the lines where ASCII first ends. Wider guesses go wrong on text that is nearly all ids."""
    start = head.rfind(b"\n", 0, int((np.frombuffer(head + b"\0", np.uint8) > 127).argmax())) + 1
    sample = head[start : start + _SAMPLE_BYTES]
    sample = sample.rpartition(b"\n")[0] or sample
    likely = ["utf_8", "utf_16", "cp1252"]
    fits = charset_normalizer.from_bytes(sample + b" " * (len(sample) % 2), cp_isolation=likely, threshold=99)
    return min((fit.encoding for fit in fits), key=likely.index, default="utf_8")


class TextFile:
    """Bytes that do not fit the encoding are spelt out, as in \\xe9, so that different ids stay different."""

    def __init__(self, file: InputFile, head: bytes, encoding: str) -> None:
        self.file = file
        self._encoding = encoding
        text = head[: 4 * _SAMPLE_BYTES].decode(encoding, "backslashreplace").lstrip("\ufeff")
        self.first_lines = [line.rstrip("\n") for line in islice(io.StringIO(text, newline=None), 200)]
        # Other encodings, and lines that end in a bare carriage return, take a slower way.
        self._as_it_is = codecs.lookup(encoding).name == "utf-8" and not re.match(r"[^\r\n]*\r+[^\r\n]", text)

    def blocks(self) -> Iterator[bytes]:
        """Cut anywhere. The last ends with a line feed."""
        with self.file.open() as content:
            read: Callable[[int], bytes] = content.read
            if not self._as_it_is:
                text = io.TextIOWrapper(content, self._encoding, "backslashreplace")
                read = lambda size: text.read(size).encode()  # noqa: E731
            block = read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
            while block:
                self.file.note_progress()
                following = read(BLOCK_BYTES)
                yield block if following or block.endswith(b"\n") else block + b"\n"
                block = following

    def whole_lines(self, limit: int) -> Iterator[bytes]:
        """Blocks of up to MOST_RECORDS lines. A line over `limit` may lose its middle, but stays over it."""
        rest = b""
        for block in self.blocks():
            end = block.rfind(b"\n") + 1
            if end:
                yield from _in_batches(b"".join((rest, memoryview(block)[:end])))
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
            if not filled.all():
                spaces = (data == ord(" ")) | ((data >= ord("\t")) & (data <= ord("\r")))
                filled = filled if spaces.all() else ~np.logical_and.reduceat(spaces, starts)
            rows = np.flatnonzero(filled)
            yield block, starts[rows], (ends - starts)[rows], rows + first_line
            first_line += len(ends)


def _in_batches(block: bytes) -> Iterator[bytes]:
    feeds = np.frombuffer(block, np.uint8) == ord("\n")
    if np.count_nonzero(feeds) <= MOST_RECORDS:
        return iter((block,))
    cuts = (np.flatnonzero(feeds)[:-1][MOST_RECORDS - 1 :: MOST_RECORDS] + 1).tolist()
    return (block[start:end] for start, end in pairwise([0, *cuts, len(block)]))
