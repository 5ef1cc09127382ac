"""Avro values as JSON, by way of the schema that they were written with."""

from dataclasses import dataclass, field
from io import BytesIO
from typing import Any

import fastavro
import msgspec

RECORD_NAME = "avro_record"
"""The key under which settings find the full name of a value's record type."""

_encode = msgspec.json.Encoder(enc_hook=str).encode


@dataclass(slots=True)
class Definitions:
    """The named types that a schema may refer to."""

    named: dict[str, Any] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)

    def add(self, schema: Any) -> None:
        fastavro.parse_schema(schema, self.named)

    def add_missing(self, name: str, description: str) -> None:
        """An enum without symbols fails only the values that hold one: other event types are read."""
        self.missing.append(description)
        if name not in self.named:
            self.add({"type": "enum", "name": name, "symbols": []})


class AvroReader:
    """Reads one record type, or a union of them, which is Confluent's layout for a topic of mixed events."""

    def __init__(self, schema: Any, definitions: Definitions, with_record_name: bool) -> None:
        self._is_union = isinstance(schema, list)
        self._branches = [
            _branch(each, definitions.named) for each in (schema if self._is_union else [schema])
        ]
        self._missing = definitions.missing
        self._with_record_name = with_record_name
        self.record_names = [name for name, _ in self._branches if name]

    def to_json(self, value: memoryview) -> bytes:
        """Raises ValueError with the cause of a rejection."""
        stream = BytesIO(value)
        try:
            index: Any = fastavro.schemaless_reader(stream, "long") if self._is_union else 0
            if not 0 <= index < len(self._branches):
                raise ValueError(f"the union has no branch {index}")
            name, schema = self._branches[index]
            event: Any = fastavro.schemaless_reader(stream, schema)
            if stream.tell() != len(value):
                raise ValueError("bytes are left over")
            if not name:
                event = event["value"]
            elif self._with_record_name:
                event[RECORD_NAME] = name
            return _encode(event)
        except Exception as error:  # on damaged input, fastavro raises whatever it trips over
            if self._missing:
                raise ValueError(
                    f"incomplete schema: the registry no longer has {self._missing[0]}"
                ) from None
            raise ValueError(f"not valid Avro: {str(error)[:80] or type(error).__name__}") from None


def _branch(schema: Any, named: dict[str, Any]) -> tuple[str | None, Any]:
    """A record's name and parsed schema. Any other type has no name, and is read as a record's `value`."""
    # fastavro keeps the named types only with a record. One with a single field is encoded as that field is.
    schema = named.get(schema, schema) if isinstance(schema, str) else schema
    if isinstance(schema, dict) and schema.get("type") == "record":
        parsed: Any = fastavro.parse_schema(schema, named)
        return parsed["name"], parsed
    holder = {"type": "record", "name": "_Holder", "fields": [{"name": "value", "type": schema}]}
    return None, fastavro.parse_schema(holder, named)
