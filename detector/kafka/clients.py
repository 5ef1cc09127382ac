"""kafka-python's clients, built from the settings, and its failures put into one line."""

import contextlib
import ssl
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from pydantic import SecretStr

from detector.errors import DetectorError, UsageError
from detector.kafka.sockets import Network
from detector.settings.service import KafkaSettings

_DEFAULTS = {
    "client_id": "detector",
    "metrics_enabled": False,
    "reconnect_backoff_max_ms": 1000,
    "request_timeout_ms": 15_000,
}

# The guarantees rest on these.
_FIXED = {
    "acks": -1,
    "allow_auto_create_topics": False,
    "auto_offset_reset": "none",
    "enable_auto_commit": False,
    "enable_idempotence": True,
    "isolation_level": "read_committed",
}
_RESERVED = {
    *_FIXED,
    *KafkaSettings.model_fields,
    *("kafka_client", "partition_assignment_strategy", "partitioner", "transactional_id"),
    *("key_serializer", "key_deserializer", "value_serializer", "value_deserializer"),
    *("sasl_plain_username", "sasl_plain_password", "ssl_context"),
}
_KNOWN = {**KafkaAdminClient.DEFAULT_CONFIG, **KafkaProducer.DEFAULT_CONFIG, **KafkaConsumer.DEFAULT_CONFIG}

_REFUSALS = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.FencedInstanceIdError,
)


class Unreachable(DetectorError):
    """No broker answered. A service that has started tries again."""


class Refused(DetectorError):
    """The broker answered, and turned down the login or the request."""


def connect(kind: Any, settings: KafkaSettings, **options: Any) -> Any:
    """A connected `KafkaConsumer`, `KafkaProducer` or `KafkaAdminClient`. The user's options win."""
    passed = _passed_through(settings)
    config = {**_DEFAULTS, **_FIXED, **_connection(settings, passed), **options, **passed}
    config = {key: value for key, value in config.items() if key in kind.DEFAULT_CONFIG}
    if "group_id" not in config:
        config.pop("group_instance_id", None)
    networks: list[Network] = []

    def network(**values: Any) -> Network:
        networks.append(Network(**values))
        return networks[-1]

    try:
        return kind(**config, kafka_client=network)
    except (errors.KafkaError, ValueError, TypeError) as error:
        cause: BaseException = error
        for opened in networks:
            cause = opened.last_failure or error
            opened.close()
        if isinstance(error, errors.KafkaConfigurationError | ValueError | TypeError):
            raise UsageError(f"kafka.bootstrap_servers or kafka.options: {error}") from None
        if is_refusal(cause):
            raise refusal(settings, cause) from None
        raise Unreachable(
            f"{settings.bootstrap_servers}: cannot reach a Kafka broker ({describe(cause)}). "
            f"Check --bootstrap-servers, and that the listener speaks {settings.security_protocol}"
        ) from None


def disconnect(client: Any) -> None:
    """Close a client without waiting for a broker that may be gone."""
    with contextlib.suppress(errors.KafkaError, RuntimeError):
        if isinstance(client, KafkaProducer):
            # close() would first flush, and raise before closing anything.
            client._sender.force_close()
            client._closed = True
            client._unregister_cleanup()
        elif isinstance(client, KafkaConsumer):
            client.close(autocommit=False, timeout_ms=2000)
        else:
            client.close()


def is_refusal(error: BaseException) -> bool:
    """Whether waiting is unlikely to cure an error."""
    return isinstance(error, _REFUSALS)


@contextlib.contextmanager
def explained(settings: KafkaSettings) -> Iterator[None]:
    """Turn the library's errors into one line, for commands that do not wait for a broker."""
    try:
        yield
    except errors.KafkaError as error:
        if is_refusal(error):
            raise refusal(settings, error) from None
        raise DetectorError(f"{settings.bootstrap_servers}: {describe(error)}") from None


def describe(error: BaseException) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


def refusal(settings: KafkaSettings, error: BaseException) -> Refused:
    if isinstance(error, errors.AuthorizationError):
        mend = "Grant the permissions listed in docs/service.md"
    elif isinstance(error, errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError):
        mend = "Check kafka.sasl_mechanism, kafka.sasl_username and the password"
    elif isinstance(error, errors.InvalidSessionTimeoutError):
        mend = "Set service.session_seconds within the broker's limits"
    else:
        mend = "Check kafka.options and the broker's version"
    return Refused(f"{settings.bootstrap_servers}: the broker refused ({describe(error)}). {mend}")


def _connection(settings: KafkaSettings, passed: dict[str, Any]) -> dict[str, Any]:
    config: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in settings.bootstrap_servers.split(",")],
        "bootstrap_timeout_ms": settings.connect_seconds * 1000,
        "security_protocol": settings.security_protocol,
    }
    if "SSL" in settings.security_protocol:
        config["ssl_context"] = _tls(settings, passed)
    if "SASL" in settings.security_protocol:
        config["sasl_mechanism"] = settings.sasl_mechanism
        config["sasl_plain_username"] = settings.sasl_username
        config["sasl_plain_password"] = _secret(settings.sasl_password, settings.sasl_password_file)
    return config


def _tls(settings: KafkaSettings, passed: dict[str, Any]) -> ssl.SSLContext:
    """Built here so that a bad file is named at once, not retried as a failed connection."""
    password = _secret(settings.ssl_password, settings.ssl_password_file)
    place = "kafka.ssl_cafile"
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = passed.get("ssl_check_hostname", True)
        if settings.ssl_cafile:
            context.load_verify_locations(settings.ssl_cafile)
        else:
            context.load_default_certs()
        place = "kafka.ssl_certfile, ssl_keyfile or ssl_password"
        if settings.ssl_certfile:
            context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, password or "")
        place = "kafka.options.ssl_crlfile or ssl_ciphers"
        if revoked := passed.get("ssl_crlfile"):
            context.load_verify_locations(revoked)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if ciphers := passed.get("ssl_ciphers"):
            context.set_ciphers(ciphers)
    except OSError as error:
        raise UsageError(f"{place}: cannot be loaded ({describe(error)})") from None
    return context


def _secret(value: SecretStr | None, file: Path | None) -> str | None:
    if file is None:
        return value.get_secret_value() if value else None
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UsageError(f"{file}: cannot read the password ({error.strerror})") from None
    except UnicodeError:
        raise UsageError(f"{file}: the password is not UTF-8 text") from None


def _passed_through(settings: KafkaSettings) -> dict[str, Any]:
    options = {}
    for name, value in settings.options.items():
        if name in _RESERVED:
            raise UsageError(f"kafka.options.{name}: the detector sets this option itself")
        if name not in _KNOWN:
            raise UsageError(f"kafka.options.{name}: kafka-python has no such option")
        # The environment and --set give text, even for numbers and booleans.
        if isinstance(value, str) and not isinstance(_KNOWN[name], str):
            with contextlib.suppress(tomllib.TOMLDecodeError):
                value = tomllib.loads(f"value = {value}")["value"]
        if isinstance(_KNOWN[name], int | float) and not isinstance(value, int | float):
            raise UsageError(f"kafka.options.{name}: must be a number, true or false")
        options[name] = tuple(value) if name == "api_version" and isinstance(value, list) else value
    return options
