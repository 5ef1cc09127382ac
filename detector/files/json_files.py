"""JSON Lines, and JSON arrays or pretty-printed objects of any size."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.errors import UsageError
from detector.events.json_records import JsonRecords, JsonTable
from detector.files.limits import MOST_RECORDS
from detector.files.lines import TextFile
from detector.files.records import Records


def read_json_lines(text: TextFile, reader: JsonRecords, limit: int) -> Iterator[Records]:
    for block, starts, lengths, lines in text.lines(limit):
        if len(lines):
            yield from _stretches(reader.read(np.frombuffer(block, np.uint8), starts, lengths), lines)


def read_json_array(text: TextFile, reader: JsonRecords, limit: int) -> Iterator[Records]:
    rest, line = b"", 1
    for block in chain(text.blocks(), [b""]):
        data = np.frombuffer(rest + block, np.uint8)
        items = np.empty((3, len(data) + 1), np.int64)  # a stray brace is an item of one byte
        count = _split_items(data, line, items)
        open_at, line = int(items[0, count]), int(items[2, count])
        rest = data[open_at:].tobytes()
        if len(rest) > limit or (not block and rest.rstrip()[-1:] in (b"]", b"}") and rest.count(b"{") > 1):
            raise UsageError(
                f"{text.file.name}, line {line}: the record that starts here does not end within "
                f"{min(len(rest), limit)} bytes. Is this an array of clicks, with its braces matched?"
            )
        if rest and not block:  # the file ends inside its last record
            items[1, count], count = len(rest), count + 1
        for first in range(0, count, MOST_RECORDS):
            starts, lengths, lines = items[:, first : min(count, first + MOST_RECORDS)].copy()
            yield from _stretches(reader.read(data, starts, lengths), lines)


def _stretches(records: JsonTable, lines: NDArray[np.int64]) -> Iterator[Records]:
    for rows, stretch in records.stretches():
        yield Records(stretch.tables[0], stretch.faults, lines[rows], stretch.events)


@kernel
def _split_items(text: NDArray[np.uint8], line: int, items: NDArray[np.int64]) -> int:
    """Fill `items` with the start, length and line of each item; then with those of one left unfinished."""
    count, depth, start, start_line = 0, 0, -1, line
    quoted, escaped = False, False
    for at in range(len(text)):
        byte = text[at]
        line += byte == 10
        if quoted and byte != 10:  # no string spans lines, so a lost quote is found again at the next
            quoted, escaped = escaped or byte != 34, byte == 92 and not escaped
            continue
        if start < 0:
            if byte <= 32 or byte == 44 or byte == 91 or byte == 93:
                continue
            start, start_line = at, line
        quoted, escaped = byte == 34, False
        depth += (byte == 123) - (byte == 125)
        if depth <= 0 and (byte == 10 or byte == 44 or byte == 93 or byte == 125):
            items[0, count], items[1, count], items[2, count] = start, at - start + (byte == 125), start_line
            count, depth, start = count + 1, 0, -1
    items[0, count], items[2, count] = (len(text), line) if start < 0 else (start, start_line)
    return count
