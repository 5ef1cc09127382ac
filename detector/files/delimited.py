"""CSV and TSV, as spreadsheets and databases save them. Every value is read as text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.events.mapping import FieldMapping
from detector.events.tables import table_events
from detector.events.text import Problems, too_large
from detector.files import delimited_rows as rows_of
from detector.files.limits import MOST_COLUMNS, batch_rows
from detector.files.lines import TextFile
from detector.files.records import Records

_MOST_TITLE_LINES = 50
_DELIMITERS = ",;\t|"
_STATED_DELIMITER = re.compile(r'"?sep=([ -~\t])"?')
_NOT_UTF_8 = "bytes that are not UTF-8 are spelt out from here on. If they are text, set input.encoding."


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    delimiter: str
    names: list[str]
    needed: int
    """How many values a row must have: unnamed columns at the end may be left off."""


def find_header(lines: list[str], mapping: FieldMapping, delimiter: str | None) -> Header:
    """The line that names most fields, so that titles and export details above it are passed over."""
    headers = []
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
        if stated := _STATED_DELIMITER.fullmatch(line):
            delimiter = delimiter or stated[1]
        elif line.strip():
            headers.append(_header(number, line, delimiter or _sniffed(line)))
            if not mapping.complaint(tuple((name,) for name in headers[-1].names)):
                return headers[-1]

    def merit(header: Header) -> tuple[int, int]:
        return len(mapping.locate(tuple((name,) for name in header.names)).fields), min(header.needed, 3)

    return max(headers, key=merit, default=_header(1, "", ","))


def numbered_columns(lines: list[str], delimiter: str | None) -> Header:
    """For a file without a header: as many columns as most of its first rows have, named 1, 2 and so on."""
    stated = _STATED_DELIMITER.fullmatch(lines[0]) if lines else None
    rows = [line[: csv.field_size_limit()] for line in lines[bool(stated) :] if line.strip()] or [""]

    def usual_width(delimiter: str) -> tuple[int, int]:
        return Counter(len(_cells(row, delimiter)) for row in rows).most_common(1)[0]

    def merit(delimiter: str) -> tuple[int, bool, int]:
        width, rows_alike = usual_width(delimiter)
        return rows_alike * (width > 1), delimiter == "\t" and width > 1, width  # text seldom holds a tab

    delimiter = delimiter or (stated[1] if stated else max(_DELIMITERS, key=merit))
    width = max(1, usual_width(delimiter)[0])
    return Header(int(bool(stated)), delimiter, [str(number + 1) for number in range(width)], width)


def _sniffed(line: str) -> str:
    try:
        return csv.Sniffer().sniff(line[:4096], _DELIMITERS).delimiter
    except csv.Error:
        return ","


def _header(number: int, line: str, delimiter: str) -> Header:
    cells = [cell.strip() for cell in _cells(line[: csv.field_size_limit()], delimiter)[: MOST_COLUMNS + 1]]
    names: dict[str, None] = {}
    for index, cell in enumerate(cells, 1):
        name = cell or f"column_{index}"
        # With a mark it is still the same name to the mapping, which will not choose between the two.
        if name in names:
            name += "'" if f"{name}'" not in names else f"'{index}"
        names[name] = None
    needed = max((index for index, cell in enumerate(cells, 1) if cell), default=0)
    return Header(number, delimiter, list(names), needed)


def _cells(row: str, delimiter: str) -> list[str]:
    return next(csv.reader([row], delimiter=delimiter, skipinitialspace=delimiter != " "), [])


def read_delimited(text: TextFile, header: Header, limit: int, notes: list[str]) -> Iterator[Records]:
    delimiter = ord(header.delimiter)
    line, rest = 1, b""
    for block in chain(text.whole_lines(limit), [b""]):
        final = not block
        while block and line <= header.line:
            block, line = block[block.index(b"\n") + 1 :], line + 1
        block = rest + block
        try:
            block.isascii() or block.decode()
        except UnicodeDecodeError as error:
            if not any(_NOT_UTF_8 in note for note in notes):
                notes.append(f"{text.file.name}, line {line + block.count(10, 0, error.start)}: {_NOT_UTF_8}")
            block = block.decode(errors="backslashreplace").encode()
        data = np.frombuffer(block, np.uint8)
        marked = np.empty(len(data), np.bool_)
        rows = np.empty((rows_of.mark(data, delimiter, marked), 3), np.int64)
        count = rows_of.split_rows(
            data, marked.nonzero()[0], delimiter, len(header.names), limit, final, rows
        )
        ends, spans, states = rows[:count].T
        rest = block[ends[-1] :] if count else block
        lines = (line + spans.cumsum() - spans)[states != rows_of.BLANK]
        line += int(spans.sum())
        if 0 < len(lines) < count:
            block, ends, states = _without_blank_rows(data, ends, states)
        step = batch_rows(len(header.names))
        for first in range(0, len(lines), step):
            part, start = slice(first, first + step), ends[first - 1] if first else 0
            table, faults = _parse(
                block[start : ends[part][-1]], ends[part] - start, states[part], header, limit
            )
            yield Records(table, faults, lines[part], partial(table_events, table))


def _without_blank_rows(
    data: NDArray[np.uint8], ends: NDArray[np.int64], states: NDArray[np.int64]
) -> tuple[bytes, NDArray[np.int64], NDArray[np.int64]]:
    sizes, filled = np.diff(ends, prepend=0), states != rows_of.BLANK
    return data[: ends[-1]][filled.repeat(sizes)].tobytes(), sizes[filled].cumsum(), states[filled]


def _parse(
    block: bytes, ends: NDArray[np.int64], states: NDArray[np.int64], header: Header, limit: int
) -> tuple[pl.DataFrame, Problems]:
    """Polars gets regular rows only: any other is first written anew, or as an empty row."""
    faults: Problems = {}
    parts: list[bytes | memoryview] = []
    done = 0
    for row in np.flatnonzero(states).tolist():
        start = ends[row - 1] if row else 0
        parts.append(memoryview(block)[done:start])
        done = ends[row]
        try:
            cells = _regular_cells(block[start:done], states[row], header, limit)
        except (ValueError, csv.Error) as error:
            cells, faults[row] = [], str(error)
        escaped = ('"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells)
        padding = header.delimiter * (len(header.names) - max(1, len(cells)))
        parts.append(f"{header.delimiter.join(escaped)}{padding}\n".encode())
    parts.append(memoryview(block)[done:])
    # Polars would take text that begins with "x^" for compressed data, so that gets a line to skip first.
    intact = len(parts) == 1 and not block.startswith(b"x")
    table = pl.read_csv(
        block if intact else b"".join([b"\n", *parts]),
        has_header=False,
        skip_lines=0 if intact else 1,
        separator=header.delimiter,
        schema=dict.fromkeys(header.names, pl.String),
    )
    return table, faults


def _regular_cells(row: bytes, state: int, header: Header, limit: int) -> list[str]:
    if state == rows_of.TOO_LARGE:
        raise ValueError(too_large(limit))
    if state == rows_of.OPEN_QUOTE:
        raise ValueError("a quote is opened and not closed")
    cells = _cells(row.decode().rstrip("\r\n").replace("\r", " "), header.delimiter)
    width = len(header.names)
    if len(cells) < header.needed or any(cell.strip() for cell in cells[width:]):
        model = "the header has" if header.line else "other rows have"
        raise ValueError(f"wrong number of values: {len(cells)} where {model} {header.needed}")
    return cells[:width]
