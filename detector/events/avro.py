"""Avro values as JSON, by way of the schema that they were written with."""

from dataclasses import dataclass, field
from io import BytesIO
from typing import Any

import fastavro
import msgspec

RECORD_NAME = "avro_record"
"""The key under which settings find the full name of a value's record type."""

# An item such as null takes no bytes, so a value of ten bytes can claim an array that fills all memory.
_MOST_EMPTY_ITEMS = 10_000
_COUNTED = "detector-counted"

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
        self._empty_items = 0
        for parsed in (*(schema for _, schema in self._branches), *definitions.named.values()):
            self._count_empty_items(parsed, definitions.named)
        self._missing = definitions.missing
        self._with_record_name = with_record_name
        self.record_names = [name for name, _ in self._branches if name]

    def to_json(self, value: memoryview) -> bytes:
        """Raises ValueError with the cause of a rejection."""
        stream, self._empty_items = BytesIO(value), 0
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

    def _count_empty_items(self, schema: Any, named: dict[str, Any]) -> None:
        """Give the items of each array that takes no bytes for them a logical type which counts them."""
        if isinstance(schema, list):
            for branch in schema:
                self._count_empty_items(branch, named)
        elif isinstance(schema, dict) and _COUNTED not in schema:
            inner = [
                schema.get("items"),
                schema.get("values"),
                *(f["type"] for f in schema.get("fields", ())),
            ]
            self._count_empty_items(inner, named)
            if schema["type"] == "array" and _takes_no_bytes(schema["items"], named):
                schema["items"] = _holder(schema["items"]) | {
                    "logicalType": _COUNTED,
                    _COUNTED: self._counted,
                }

    def _counted(self, holder: dict[str, Any]) -> Any:
        self._empty_items += 1
        if self._empty_items > _MOST_EMPTY_ITEMS:
            raise ValueError(f"over {_MOST_EMPTY_ITEMS:,} items that hold nothing")
        return holder["value"]


def _read_counted(holder: Any, writer_schema: Any, _: Any) -> Any:
    return writer_schema[_COUNTED](holder)


fastavro.read.LOGICAL_READERS[f"record-{_COUNTED}"] = _read_counted


def _takes_no_bytes(schema: Any, named: dict[str, Any]) -> bool:
    schema = named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
    if isinstance(schema, list) or _COUNTED in schema:
        return False
    if schema["type"] == "record":
        others = {name: each for name, each in named.items() if name != schema["name"]}  # it may hold itself
        return all(_takes_no_bytes(each["type"], others) for each in schema["fields"])
    return bool(schema["type"] == "null")


def _holder(schema: Any) -> dict[str, Any]:
    """A record with a single field is encoded as that field is."""
    return {"type": "record", "name": "_Holder", "fields": [{"name": "value", "type": schema}]}


def _branch(schema: Any, named: dict[str, Any]) -> tuple[str | None, Any]:
    """A record's name and parsed schema. Any other type has no name, and is read as a record's `value`."""
    # fastavro keeps the named types only with a record.
    schema = named.get(schema, schema) if isinstance(schema, str) else schema
    if isinstance(schema, dict) and schema.get("type") == "record":
        parsed: Any = fastavro.parse_schema(schema, named)
        return parsed["name"], parsed
    return None, fastavro.parse_schema(_holder(schema), named)
