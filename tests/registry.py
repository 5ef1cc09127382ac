"""A stand-in for Confluent's Schema Registry that answers as its source does, and producers for it."""

import json
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

NO_ROUTE, NO_SUBJECT, NO_VERSION, NO_SCHEMA = 404, 40401, 40402, 40403


class Refused(Exception):
    def __init__(self, code):
        self.status, self.code = int(str(code)[:3]), code


@dataclass
class Version:
    context: str
    name: str
    version: int
    id: int
    guid: str
    body: dict
    deleted: bool = False

    @property
    def subject(self):
        return self.name if self.context == "." else f":{self.context}:{self.name}"


def split(subject):
    """A subject's context and plain name."""
    return tuple(subject.split(":", 2)[1:]) if subject.startswith((":.", ":*:")) else (".", subject)


class StandIn:
    """Release 8 by default. Release 7 has no GUIDs, and names no subject for a schema fetched by id."""

    def __init__(self):
        self.versions, self.asked, self.authorizations = [], [], []
        self.release, self.page_size = 8, 1000
        self.interfere = lambda path: None
        """Called for each request. It may raise Refused, or give a status and body to answer with."""

    def register(self, subject, schema, references=(), schema_type="AVRO", schema_id=None):
        """`references` are pairs of a name and a subject, whose first version is meant."""
        body = {"schema": schema if isinstance(schema, str) else json.dumps(schema)}
        body |= {"schemaType": schema_type} if schema_type != "AVRO" else {}
        if references:
            body["references"] = [{"name": name, "subject": each, "version": 1} for name, each in references]
        return self._add(subject, body, schema_id)

    def delete(self, subject, permanent=False):
        for each in self.versions:
            each.deleted |= each.subject == subject
        self.versions = [each for each in self.versions if not (permanent and each.subject == subject)]

    def _add(self, subject, body, schema_id=None):
        context, name = split(subject)
        peers = [each for each in self.versions if each.context == context]
        same = [each for each in peers if each.body == body]
        if again := [each for each in same if each.name == name]:
            return again[0]
        schema_id = schema_id or (same[0].id if same else max((each.id for each in peers), default=0) + 1)
        guid = str(uuid.uuid3(uuid.NAMESPACE_OID, json.dumps(body, sort_keys=True)))
        version = 1 + sum(each.name == name for each in peers)
        self.versions.append(Version(context, name, version, schema_id, guid, body))
        return self.versions[-1]

    def answer(self, steps, query, posted):
        prefix = ""
        if steps[0] == "contexts":
            prefix, steps = f":{steps[1]}:", steps[2:]

        def qualified(subject):
            return subject if subject.startswith((":.", ":*:")) else prefix + subject

        deleted = query.get("deleted", "").lower() == "true"
        match steps:
            case ["subjects", subject, "versions"] if posted:
                body = {key: value for key, value in posted.items() if value and value != "AVRO"}
                return self._shown(self._add(qualified(subject), body))
            case ["subjects", subject, "versions", version]:
                return self._shown(self._version(qualified(subject), version, deleted))
            case ["schemas", "ids", number]:
                found = self._by_id(int(number), qualified(query.get("subject", "")))
                return self._shown(found) if self.release >= 8 else found.body
            case ["schemas", "ids", number, "versions"]:
                found = self._by_id(int(number), qualified(query.get("subject", "")))
                alike = self._where(context=found.context, id=found.id, with_deleted=deleted)
                return [{"subject": each.subject, "version": each.version} for each in alike]
            case ["schemas", "guids", guid, *ids] if self.release >= 8:
                if not (found := self._where(guid=guid)):
                    raise Refused(NO_SCHEMA)
                places = sorted({(each.context, each.id) for each in found})
                return [{"context": context, "id": id_} for context, id_ in places] if ids else found[0].body
            case ["schemas"]:
                context, start = split(qualified(query.get("subjectPrefix", "")))
                found = [each for each in self._where(with_deleted=deleted) if context in ("*", each.context)]
                page = [each for each in found if each.name.startswith(start)][int(query.get("offset", 0)) :]
                return [self._shown(each) for each in page[: self.page_size]]
        raise Refused(NO_ROUTE)

    def _where(self, with_deleted=True, **wanted):
        found = [each for each in self.versions if wanted.items() <= vars(each).items()]
        found.sort(key=lambda each: (each.context, each.name, each.version))
        return [each for each in found if with_deleted or not each.deleted]

    def _shown(self, found):
        place = {"subject": found.subject, "version": found.version, "id": found.id}
        return found.body | place | ({"guid": found.guid} if self.release >= 8 else {})

    def _by_id(self, number, subject):
        """A plain subject is sought in every context, and then the id alone in the default one."""
        context, name = split(subject)
        if not name:
            found = self._where(id=number, context=context)
        elif context != ".":
            found = self._where(id=number, context=context, name=name)
        else:
            found = self._where(id=number, name=name) or self._where(id=number, context=".")
        if not found:
            raise Refused(NO_SCHEMA)
        return found[0]

    def _version(self, subject, version, deleted):
        context, name = split(subject)
        found = self._where(
            name=name, with_deleted=deleted, **({} if context == "." else {"context": context})
        )
        if not found:
            raise Refused(NO_SUBJECT)
        if version == "latest":
            return [each for each in found if each.context == found[0].context][-1]
        if not (found := [each for each in found if each.version == int(version)]):
            raise Refused(NO_VERSION)
        return found[0]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self, posted=None):
        registry, address = self.server.registry, urlsplit(self.path)
        registry.asked.append(self.path)
        registry.authorizations.append(self.headers["Authorization"])
        steps = [unquote(step) for step in address.path.split("/")[1:]]
        try:
            answer = registry.interfere(address.path)
            status, body = answer or (200, registry.answer(steps, dict(parse_qsl(address.query)), posted))
        except Refused as refusal:
            status, body = refusal.status, {"error_code": refusal.code, "message": "refused"}
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def do_POST(self):
        self.do_GET(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.registry = StandIn()
        server.registry.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.registry
        finally:
            server.shutdown()


def serializer(url, schema=None, topic="clicks", in_header=False, kind=AvroSerializer):
    """Confluent's own, as a function from an event to a value and its headers.

    It registers `schema`, or without one uses the latest of the topic's subject.
    """
    client = SchemaRegistryClient({"url": url})
    settings = {
        "auto.register.schemas": schema is not None,
        "use.latest.version": schema is None,
        "subject.name.strategy.type": "TOPIC",
        "schema.id.serializer": header_schema_id_serializer if in_header else prefix_schema_id_serializer,
    }
    serialize = kind(schema_registry_client=client, schema_str=schema and json.dumps(schema), conf=settings)

    def serialized(event):
        headers = []
        return serialize(event, SerializationContext(topic, MessageField.VALUE, headers)), headers

    return serialized
