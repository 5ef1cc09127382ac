"""Telling a file's format from its first bytes, whatever its name."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from detector.errors import UsageError
from detector.events.json_records import JsonRecords
from detector.events.mapping import Column, FieldMapping
from detector.files.access_log import is_log_line, read_access_log
from detector.files.delimited import find_header, numbered_columns, read_delimited
from detector.files.json_files import read_json_array, read_json_lines
from detector.files.limits import MOST_COLUMNS
from detector.files.lines import HEAD_BYTES, TextFile, guess_encoding
from detector.files.opening import InputFile
from detector.files.records import Records
from detector.settings.input import InputSettings

_NOT_READ = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unzip it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"Obj\x01": "an Avro container. Convert it to Parquet or JSON Lines",
    b"ARROW1": "an Arrow file. Convert it to Parquet",
}


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    read: Callable[[], Iterator[Records]]
    columns: tuple[Column, ...] | None = None
    """Where they are known before any record is read."""
    notes: list[str] = field(default_factory=list)
    """Reading may add to them."""

    @property
    def is_json(self) -> bool:
        return self.name in ("jsonl", "json")


def find_format(
    file: InputFile, settings: InputSettings, mapping: FieldMapping, keep: tuple[str, ...]
) -> Format:
    with file.open() as content:
        head = content.read(HEAD_BYTES)
    if settings.format == "parquet" or (head.startswith(b"PAR1\x15") and not settings.format):
        from detector.files.parquet import read_parquet  # only Parquet should pay for importing DuckDB

        return Format("parquet", partial(read_parquet, file, settings.max_record_bytes))
    for magic, what in _NOT_READ.items():
        if head.startswith(magic):
            raise UsageError(f"{file.name}: this is {what}")

    encoding = settings.encoding or guess_encoding(head)
    text = TextFile(file, head, encoding)
    lines = [line.strip() for line in text.first_lines if line.strip()]
    if not lines and not head.strip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n") and len(head) < HEAD_BYTES:
        return Format("empty", lambda: iter(()), notes=[f"{file.name} is empty."])
    name, limit, notes = settings.format or _text_format(lines), settings.max_record_bytes, []
    if encoding == "cp1252" and not settings.encoding:
        if name == "csv":
            notes.append(
                f"{file.name} is not UTF-8 and was read as Windows-1252. If wrong, set input.encoding."
            )
        else:  # programs write these formats, in UTF-8: other bytes are damage to one record
            text = TextFile(file, head, "utf-8")

    if name == "csv":
        if settings.header:
            header = find_header(text.first_lines, mapping, settings.delimiter)
        else:
            header = numbered_columns(text.first_lines, settings.delimiter)
        if len(header.names) > MOST_COLUMNS:
            raise UsageError(f"{file.name}: there are over {MOST_COLUMNS:,} columns. Export fewer")
        if settings.header and any(line.strip() for line in text.first_lines[: header.line - 1]):
            notes.append(f"{file.name}: the lines above the header, on line {header.line}, were ignored.")
        columns = tuple((column,) for column in header.names)
        return Format(name, partial(read_delimited, text, header, limit, notes), columns, notes)
    if name == "access-log":
        return Format(name, partial(read_access_log, text, [*keep, *mapping.names], limit))
    read = read_json_lines if name == "jsonl" else read_json_array
    return Format(name, partial(read, text, JsonRecords(mapping, limit, keep), limit))


def _text_format(lines: list[str]) -> str:
    """By most of the first lines, so that a few bad ones do not mislead."""
    objects = sum(line.startswith("{") and not line.endswith(",") and len(line) > 2 for line in lines)
    opening = "\n".join(line[:100] for line in lines[:5])
    array = re.search(r"^\[\s*(\{|\]$)", opening, re.MULTILINE)
    if array and (not objects or not opening.startswith("{")) and not (objects and lines[0].endswith("]")):
        return "json"
    if sum(map(is_log_line, lines)) > max(objects, len(lines) // 4):
        return "access-log"
    if objects > len(lines) // 10 and lines[0] != "{":
        return "jsonl"
    return "json" if re.match(r'\{\s*"', opening) else "csv"
