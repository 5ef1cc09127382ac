"""How to read the values of each schema id, asking the registry as little as is safe.

A schema is remembered for good. That an id is unknown holds for one batch only: the next may bring a real
click whose schema was registered in between. So that garbage does not cost a request each, many new ids at
once are checked against one list of the registry's schemas.
"""

import json
from collections.abc import Collection

import fastavro

from detector.events.avro import AvroReader, Definitions
from detector.events.registry import GuidsUnsupported, Registered, Registry, SchemaId, context_of

JSON = "JSON"

Reading = AvroReader | str
"""A reader of Avro, `JSON`, or why the values cannot be read."""

_MOST_ASKED_SINGLY = 4
_VERSIONS_PER_PAGE = 1000  # Confluent's default


class Schemas:
    def __init__(self, registry: Registry, with_record_name: bool) -> None:
        self.misses = 0
        """How often the registry was asked about ids that it does not have."""
        self._registry, self._with_record_name = registry, with_record_name
        self._known: dict[SchemaId, Reading] = {}
        self._unknown: set[SchemaId] = set()
        self._pages = 0

    def unions(self) -> list[list[str]]:
        """The record types of each schema so far that has several."""
        readers = (each for each in self._known.values() if isinstance(each, AvroReader))
        return [reader.record_names for reader in readers if len(reader.record_names) > 1]

    def readings(self, ids: Collection[SchemaId]) -> list[Reading]:
        """After RegistryUnavailable, a second call goes on from where the first stopped."""
        new = [each for each in ids if each not in self._known and each not in self._unknown]
        if new := [each for each in new if not isinstance(each, int) or each > 0]:
            self._learn(new)
            self.misses += not self._unknown.isdisjoint(new)
        return [self._known.get(each) or f"unknown schema: the registry has no id {each}" for each in ids]

    def end_batch(self) -> None:
        self._unknown.clear()

    def _learn(self, ids: list[SchemaId]) -> None:
        if len(ids) > _MOST_ASKED_SINGLY + self._pages:
            self._unknown |= self._unlisted(ids)
        for schema_id in ids:
            if schema_id in self._unknown:
                continue
            try:
                registered = self._registry.schema(schema_id)
            except GuidsUnsupported:
                self._unknown.update(each for each in ids if not isinstance(each, int))
                continue
            if registered:
                self._known[schema_id] = self._reading(schema_id, registered)
            else:
                self._unknown.add(schema_id)

    def _unlisted(self, ids: list[SchemaId]) -> set[SchemaId]:
        """Those that the registry's list rules out."""
        if not (listing := self._registry.listing()):
            return set()
        self._pages = len(listing) // _VERSIONS_PER_PAGE
        listed = {each.id for each in listing} | {each.guid for each in listing}
        unlisted = {each for each in (*ids, *self._known) if each not in listed}
        if None in listed:  # a list without GUIDs says nothing of them
            unlisted = {each for each in unlisted if isinstance(each, int)}
        # Nor does one that leaves out a schema which the registry serves.
        if any(self._registry.schema(each) for each in unlisted & self._known.keys()):
            return set()
        return unlisted

    def _reading(self, schema_id: SchemaId, registered: Registered) -> Reading:
        if registered.schema_type == JSON:
            return JSON
        if registered.schema_type != "AVRO":
            return f"unsupported schema: {registered.schema_type[:20]}, where only Avro and JSON are read"
        definitions = Definitions()
        try:
            if registered.references:
                self._define(registered, self._registry.context(schema_id, registered), definitions, set())
            return AvroReader(json.loads(registered.schema), definitions, self._with_record_name)
        except (ValueError, TypeError, KeyError, fastavro.schema.SchemaParseException) as error:
            return f"unusable schema: {str(error)[:80]}"

    def _define(
        self, parent: Registered, context: str, definitions: Definitions, seen: set[tuple[str, int]]
    ) -> None:
        """Add what `parent` refers to. A subject that names no context lies in its parent's."""
        for reference in parent.references or ():
            subject = reference.subject if context_of(reference.subject) else context + reference.subject
            if (subject, reference.version) in seen:
                continue
            seen.add((subject, reference.version))
            if referred := self._registry.version(subject, reference.version):
                self._define(referred, context_of(referred.subject or subject), definitions, seen)
                definitions.add(json.loads(referred.schema))
            else:
                definitions.add_missing(reference.name, f"version {reference.version} of {subject[:80]}")
