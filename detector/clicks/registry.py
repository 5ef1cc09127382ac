"""Confluent's Schema Registry: schemas by id, over HTTP or HTTPS."""

import base64
import http.client
import ssl
import urllib.error
import urllib.request
from urllib.parse import quote, unquote, urlsplit

import msgspec

from detector.errors import DetectorError, UsageError
from detector.settings.input import InputSettings

_TIMEOUT_SECONDS = 5
_NO_SUCH_SCHEMA = 40403
_MENDS = {
    404: ". Check input.registry_url",
    **dict.fromkeys((401, 403), ". Check the registry's credentials"),
}


class RegistryUnavailable(DetectorError):
    """The registry gave no answer about a schema. Nothing is wrong with the records: wait and try again."""


class Reference(msgspec.Struct):
    subject: str
    version: int


class Registered(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[Reference] = []


class _Refusal(msgspec.Struct):
    error_code: int


class Registry:
    def __init__(self, url: str, settings: InputSettings) -> None:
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

    def by_id(self, schema_id: int) -> Registered | None:
        """None only where the registry itself says that it has no such schema."""
        return self._get(f"/schemas/ids/{schema_id}")

    def by_reference(self, reference: Reference) -> Registered | None:
        return self._get(f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}")

    def _get(self, path: str) -> Registered | None:
        request = urllib.request.Request(self.url + path)
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=self._tls) as answer:
                    return msgspec.json.decode(answer.read(), type=Registered)
            except urllib.error.HTTPError as error:
                with error:
                    if error.code == 404 and _error_code(error.read()) == _NO_SUCH_SCHEMA:
                        return None
                cause = f"HTTP {error.code}{_MENDS.get(error.code, '')}"
        except (OSError, http.client.HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        except ValueError:
            cause = "the answer is no schema. Check input.registry_url"
        raise RegistryUnavailable(f"Schema Registry at {self.url}: cannot fetch {path}: {cause}")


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
