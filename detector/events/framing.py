"""Values from Confluent's serializers, as plain JSON.

A schema id is a zero byte and a four-byte number, or a one and a sixteen-byte GUID. It stands in a header of
the record, or else before the Avro or JSON in the value.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from detector.events.avro import AvroReader
from detector.events.registry import SchemaId
from detector.events.schemas import JSON, Reading, Schemas
from detector.events.spans import Spans
from detector.events.text import Problems

Rows = NDArray[np.int64]
Places = tuple[NDArray[np.int64], NDArray[np.int64]]
"""A start and a length in the values' buffer for each record. The length is -1 where there is nothing."""

_ID_TYPES = {0: np.dtype(">i4"), 1: np.dtype("V16")}  # by magic byte
_NO_REGISTRY = "not JSON: it may be Avro in Schema Registry framing. If so, set input.registry_url"
_BAD_HEADER = "unknown schema: the record's schema id header holds no id"


@dataclass(slots=True)
class _Values:
    """A batch as it is being unframed. What was Avro lies in `parts`, which will follow the buffer."""

    buffer: NDArray[np.uint8]
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    parts: list[NDArray[np.uint8]] = field(default_factory=list)

    def braced(self, rows: Rows) -> NDArray[np.bool_]:
        braced: NDArray[np.bool_] = self.lengths[rows] > 0
        braced[braced] = self.buffer[self.starts[rows[braced]]] == ord("{")
        return braced

    def transcode(self, reader: AvroReader, rows: Rows) -> Problems:
        """Values that are not valid stay as they are."""
        data, records, faults = self.buffer.data, [], {}
        places = zip(rows.tolist(), self.starts[rows].tolist(), self.lengths[rows].tolist(), strict=True)
        for row, start, length in places:
            try:
                records.append(reader.to_json(data[start : start + length]))
            except ValueError as error:
                faults[row] = str(error)
        rows = rows[~np.isin(rows, list(faults))] if faults else rows
        self.lengths[rows] = sizes = np.fromiter(map(len, records), np.int64, len(records))
        self.starts[rows] = len(self.buffer) + sum(map(len, self.parts)) + sizes.cumsum() - sizes
        self.parts.append(np.frombuffer(b"".join(records), np.uint8))
        return faults


class Unframer:
    def __init__(self, schemas: Schemas | None, max_record_bytes: int) -> None:
        self._schemas, self._limit = schemas, max_record_bytes

    def to_json(self, spans: Spans, id_headers: Places | None) -> tuple[Spans, Problems]:
        """The same values with every framed one as plain JSON. Raises RegistryUnavailable."""
        buffer, starts, lengths = spans
        rows = np.flatnonzero((lengths > 0) & (lengths <= self._limit))
        headed = rows[:0] if id_headers is None else rows[id_headers[1][rows] >= 0]
        rows = rows[buffer[starts[rows]] <= max(_ID_TYPES)]
        if not len(rows) and not len(headed):
            return spans, {}
        values = _Values(buffer, starts.copy(), lengths.copy())
        by_header: Problems = {}
        if id_headers is not None and len(headed):
            by_header = self._read_by_header(values, headed, id_headers)
            rows = rows[values.starts[rows] < len(buffer)]
        # A header can outlive its value, where a stream processor rewrote one and passed on the other.
        faults, read = self._read_by_prefix(values, rows)
        if by_header:
            failed = np.setdiff1d(np.array(list(by_header)), read)
            faults |= {row: by_header[row] for row in failed[~values.braced(failed)].tolist()}
        if self._schemas:
            self._schemas.end_batch()
        buffer = np.concatenate([buffer, *values.parts]) if values.parts else buffer
        return (buffer, values.starts, values.lengths), faults

    def _read_by_header(self, values: _Values, rows: Rows, id_headers: Places) -> Problems:
        faults: Problems = {}
        malformed = np.zeros(len(values.starts), np.bool_)
        malformed[rows] = True
        for reading, alike, _ in self._by_schema((values.buffer, *id_headers), rows):
            malformed[alike] = False
            faults |= self._read(values, reading, alike)
        return faults | dict.fromkeys(np.flatnonzero(malformed).tolist(), _BAD_HEADER)

    def _read_by_prefix(self, values: _Values, rows: Rows) -> tuple[Problems, Rows]:
        """Also gives the rows that were read."""
        faults: Problems = {}
        read = np.zeros(len(values.starts), np.bool_)
        for reading, alike, id_bytes in self._by_schema((values.buffer, values.starts, values.lengths), rows):
            values.starts[alike] += id_bytes
            values.lengths[alike] -= id_bytes
            read[alike] = True
            faults |= self._read(values, reading, alike)
        failed = np.array(list(faults), np.int64)
        read[failed] = False
        values.lengths[failed] = 0
        return faults, np.flatnonzero(read)

    def _read(self, values: _Values, reading: Reading, rows: Rows) -> Problems:
        if isinstance(reading, AvroReader):
            return values.transcode(reading, rows)
        if reading == _NO_REGISTRY:
            rows = rows[~values.braced(rows)]
        return {} if reading == JSON else dict.fromkeys(rows.tolist(), reading)

    def _by_schema(self, spans: Spans, rows: Rows) -> list[tuple[Reading, Rows, int]]:
        """The rows whose span starts with a schema id, grouped by it, with the bytes that it takes."""
        groups = list(_grouped(spans, rows))
        ids = [schema_id for schema_id, _, _ in groups]
        readings = self._schemas.readings(ids) if self._schemas else [_NO_REGISTRY] * len(ids)
        return [(reading, alike, size) for reading, (_, alike, size) in zip(readings, groups, strict=True)]


def _grouped(spans: Spans, rows: Rows) -> Iterator[tuple[SchemaId, Rows, int]]:
    buffer, starts, lengths = spans
    rows = rows[lengths[rows] > 0]
    magic_bytes = buffer[starts[rows]]
    for magic, id_type in _ID_TYPES.items():
        size = 1 + id_type.itemsize
        framed = rows[magic_bytes == magic]
        if not len(framed := framed[lengths[framed] >= size]):
            continue
        ids = buffer[starts[framed, None] + np.arange(1, size)].view(id_type).ravel()
        order = np.argsort(ids, kind="stable")
        ids, framed = ids[order], framed[order]
        cuts = np.flatnonzero(ids[1:] != ids[:-1]) + 1
        for value, alike in zip(ids[np.append(0, cuts)].tolist(), np.split(framed, cuts), strict=True):
            yield value if isinstance(value, int) else UUID(bytes=value), alike, size
