"""The HTTP API of Confluent's Schema Registry. Nothing is remembered here."""

import base64
import http.client
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote, unquote, urlencode, urlsplit
from uuid import UUID

import msgspec

from detector.errors import DetectorError, UsageError
from detector.settings.input import InputSettings

SchemaId = int | UUID
"""A number names a schema within one context; a GUID, in the whole registry."""
Answer = TypeVar("Answer")

_TIMEOUT_SECONDS = 5
# No such subject, version or schema. Any other 404 may be a proxy's, or come of a wrong address.
_NOT_FOUND_CODES = (40401, 40402, 40403)
_NEVER_AN_ID = 0
_CONTEXT_PREFIX, _ALL_CONTEXTS = ":.", ":*:"
_MENDS = {
    401: ". Check the registry's credentials",
    403: ". Check the registry's credentials, and that they may read this schema",
    404: ". Check input.registry_url",
}


class RegistryUnavailable(DetectorError):
    """The registry gave no answer about a schema. Nothing is wrong with the records: wait and try again."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class GuidsUnsupported(Exception):
    """The registry answers, but has no way to look up a GUID."""


class Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class Registered(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[Reference] | None = None
    subject: str | None = None


class Listed(msgspec.Struct, frozen=True):
    subject: str
    version: int
    id: int
    guid: UUID | None = None


class _Version(msgspec.Struct):
    subject: str


class _ContextId(msgspec.Struct):
    context: str


class _Refusal(msgspec.Struct):
    error_code: int


class Registry:
    """A method gives None only where the registry itself says "not found", and else RegistryUnavailable."""

    def __init__(
        self, url: str, settings: InputSettings, topic: str | None, before_request: Callable[[], None]
    ) -> None:
        address = urlsplit(url)
        self.url = address._replace(netloc=address.netloc.rpartition("@")[2]).geturl().rstrip("/")
        """Without any credentials, and so fit for messages."""
        user = settings.registry_username or unquote(address.username or "")
        secret = settings.registry_password
        password = secret.get_secret_value() if secret else unquote(address.password or "")
        self._authorization = None
        if settings.registry_token:
            self._authorization = f"Bearer {settings.registry_token.get_secret_value().strip()}"
        elif user:
            self._authorization = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
        self._tls = _tls(settings) if address.scheme == "https" else None
        self._subject = topic and f"{topic}-value"
        self._before_request = before_request

    def schema(self, schema_id: SchemaId) -> Registered | None:
        if isinstance(schema_id, int):
            return self._get_in_context(f"/schemas/ids/{schema_id}", Registered)
        try:
            return self._get(f"/schemas/guids/{schema_id}", Registered)
        except RegistryUnavailable as error:
            if error.status != 404:
                raise
        self._get(f"/schemas/ids/{_NEVER_AN_ID}", Registered)  # raises unless the 404 was a registry's
        raise GuidsUnsupported

    def context(self, schema_id: SchemaId, registered: Registered) -> str:
        """The prefix of subjects in a schema's context, such as `:.staging:`. The default one has none."""
        if registered.subject:
            return context_of(registered.subject)
        try:
            if isinstance(schema_id, int):
                path = f"/schemas/ids/{schema_id}/versions"
                versions = self._get_in_context(path, list[_Version], deleted="true")
                return context_of(versions[0].subject) if versions else ""
            places = self._get(f"/schemas/guids/{schema_id}/ids", list[_ContextId]) or []
        except RegistryUnavailable as error:
            if error.status not in (403, 404):
                raise
            return ""
        # Of several, the address picks one, or else the registry does.
        return f":{places[0].context}:" if len(places) == 1 and places[0].context != "." else ""

    def version(self, subject: str, version: int) -> Registered | None:
        """A soft-deleted version too: records that were written with it are still on the topic."""
        return self._get(
            f"/subjects/{quote(subject, safe='')}/versions/{version}", Registered, deleted="true"
        )

    def listing(self) -> set[Listed] | None:
        """Every version of every subject, or None if the registry does not give a whole list."""
        try:
            # A registry without contexts takes the wildcard for the start of a name.
            return self._list(_ALL_CONTEXTS) or self._list("")
        except RegistryUnavailable:
            return None

    def _list(self, prefix: str) -> set[Listed] | None:
        listed: set[Listed] = set()
        last, offset = None, 0
        while page := self._get(
            "/schemas", list[Listed], subjectPrefix=prefix, deleted="true", offset=offset
        ):
            # Pages overlap by one entry, which shows if a deletion has moved the next ones out of sight.
            if last and last not in page:
                break
            if listed.issuperset(page):
                return listed
            listed.update(page)
            last, offset = page[-1], offset + len(page) - 1
        if listed:
            raise RegistryUnavailable("the list changed while it was read")
        return None

    def _get_in_context(self, path: str, kind: type[Answer], **query: str) -> Answer | None:
        """The topic's subject leads the registry to its context, but a schema need not be under it."""
        try:
            if self._subject and (found := self._get(path, kind, subject=self._subject, **query)):
                return found
        except RegistryUnavailable as error:
            if error.status != 403:
                raise
        return self._get(path, kind, **query)

    def _get(self, path: str, kind: type[Answer], **query: str | int) -> Answer | None:
        self._before_request()
        request = urllib.request.Request(self.url + path + (f"?{urlencode(query)}" if query else ""))
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        status = None
        try:
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=self._tls) as answer:
                    return msgspec.json.decode(answer.read(), type=kind)
            except urllib.error.HTTPError as error:
                with error:
                    if error.code == 404 and _error_code(error.read()) in _NOT_FOUND_CODES:
                        return None
                status, cause = error.code, f"HTTP {error.code}{_MENDS.get(error.code, '')}"
        except (OSError, http.client.HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        except ValueError:
            cause = "the answer is no schema. Check input.registry_url"
        raise RegistryUnavailable(f"Schema Registry at {self.url}: cannot fetch {path}: {cause}", status)


def context_of(subject: str) -> str:
    """
    >>> context_of(":.staging:clicks-value"), context_of("clicks-value")
    (':.staging:', '')
    """
    return subject[: subject.find(":", 1) + 1] if subject.startswith(_CONTEXT_PREFIX) else ""


def _error_code(body: bytes) -> int | None:
    try:
        return msgspec.json.decode(body, type=_Refusal).error_code
    except ValueError:
        return None


def _tls(settings: InputSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.registry_ca_file)
        if settings.registry_cert_file:
            context.load_cert_chain(settings.registry_cert_file, settings.registry_key_file, password="")
    except OSError as error:
        raise UsageError(
            f"input.registry_ca_file, registry_cert_file or registry_key_file: {error}"
        ) from None
    return context
