"""Values in Schema Registry framing: a zero byte, a four-byte schema id, then Avro or JSON."""

import json
import time
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any

import fastavro
import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.clicks.registry import Registered, Registry
from detector.clicks.spans import Spans
from detector.clicks.text import Problems
from detector.settings.input import InputSettings

HEADER_BYTES = 5

_ASK_AGAIN_SECONDS = 60
_MOST_UNKNOWN_IDS = 65_536
_JSON = "JSON"

AvroReader = Callable[[BytesIO], Any]


class Unframer:
    def __init__(self, settings: InputSettings) -> None:
        url = settings.registry_url
        self._registry = Registry(url.get_secret_value(), settings) if url else None
        self._limit = settings.max_record_bytes
        # By schema id: a reader of Avro, `_JSON`, or why its values cannot be read.
        self._readers: dict[int, AvroReader | str] = {}
        self._unknown_since: dict[int, float] = {}

    def to_json(self, spans: Spans) -> tuple[Spans, Problems]:
        """The same values with every framed one as plain JSON. Raises RegistryUnavailable."""
        buffer, starts, lengths = spans
        rows = np.flatnonzero((lengths >= HEADER_BYTES) & (lengths <= self._limit))
        rows = rows[buffer[starts[rows]] == 0]
        if not len(rows):
            return spans, {}
        ids = buffer[starts[rows, None] + np.arange(1, HEADER_BYTES)].view(">i4").ravel()
        starts, lengths = starts.copy(), lengths.copy()
        starts[rows] += HEADER_BYTES
        lengths[rows] -= HEADER_BYTES
        faults: Problems = {}
        if self._registry is None:
            braced = (lengths[rows] > 0) & (buffer[np.minimum(starts[rows], len(buffer) - 1)] == ord("{"))
            cause = "not JSON: it may be Avro in Schema Registry framing. If so, set input.registry_url"
            return (buffer, starts, lengths), dict.fromkeys(rows[~braced].tolist(), cause)

        parts, size = [buffer], len(buffer)
        for schema_id in np.unique(ids).tolist():
            reader, alike = self._reader(self._registry, schema_id), rows[ids == schema_id]
            if callable(reader):
                records = _transcode(reader, (buffer, starts, lengths), alike, faults)
                lengths[alike] = sizes = np.fromiter(map(len, records), np.int64, len(records))
                starts[alike] = size + sizes.cumsum() - sizes
                parts.append(np.frombuffer(b"".join(records), np.uint8))
                size += len(parts[-1])
            elif reader != _JSON:
                faults.update(dict.fromkeys(alike.tolist(), reader))
        return (np.concatenate(parts) if len(parts) > 1 else buffer, starts, lengths), faults

    def _reader(self, registry: Registry, schema_id: int) -> AvroReader | str:
        if schema_id in self._readers:
            return self._readers[schema_id]
        now = time.monotonic()
        if schema_id > 0 and now - self._unknown_since.get(schema_id, -np.inf) > _ASK_AGAIN_SECONDS:
            if registered := registry.by_id(schema_id):
                self._readers[schema_id] = _reader_for(registered, registry)
                return self._readers[schema_id]
            if len(self._unknown_since) >= _MOST_UNKNOWN_IDS:
                self._unknown_since.clear()
            self._unknown_since[schema_id] = now
        return f"unknown schema: the registry has none with id {schema_id}"


def _reader_for(registered: Registered, registry: Registry) -> AvroReader | str:
    if registered.schema_type == _JSON:
        return _JSON
    if registered.schema_type != "AVRO":
        return f"unsupported schema: {registered.schema_type[:20]}, where only Avro and JSON are read"
    try:
        schema = _parsed(registered, registry, {}, set())
    except (ValueError, TypeError, KeyError, fastavro.schema.SchemaParseException) as error:
        return f"unusable schema: {str(error)[:80]}"
    return partial(fastavro.schemaless_reader, writer_schema=schema)


def _parsed(
    registered: Registered, registry: Registry, named: dict[str, Any], seen: set[tuple[str, int]]
) -> Any:
    for reference in registered.references:
        if (reference.subject, reference.version) not in seen:
            seen.add((reference.subject, reference.version))
            if referred := registry.by_reference(reference):
                _parsed(referred, registry, named, seen)
    return fastavro.parse_schema(json.loads(registered.schema), named)


def _transcode(reader: AvroReader, spans: Spans, rows: NDArray[np.int64], faults: Problems) -> list[bytes]:
    buffer, starts, lengths = spans
    data, encode = buffer.data, msgspec.json.Encoder(enc_hook=str).encode
    records = []
    for row, start, length in zip(rows.tolist(), starts[rows].tolist(), lengths[rows].tolist(), strict=True):
        stream = BytesIO(data[start : start + length])
        try:
            record = encode(reader(stream))
            if stream.tell() != length:
                raise ValueError("bytes are left over")
        except Exception as error:  # on damaged input, fastavro raises whatever it trips over
            faults[row] = f"not valid Avro: {str(error)[:80] or type(error).__name__}"
            record = b""
        records.append(record)
    return records
