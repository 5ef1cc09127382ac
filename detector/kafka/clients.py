"""kafka-python's clients, built from the settings."""

import contextlib
import ssl
import tomllib
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from detector.errors import DetectorError, UsageError
from detector.kafka.failures import (
    Refused,
    Unreachable,
    describe,
    is_login_failure,
    is_refusal,
    login_mend,
    refusal,
)
from detector.kafka.internals import check_library
from detector.kafka.login import sasl_options, secret
from detector.kafka.network import Network, ProducerNetwork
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
    *("sasl_plain_username", "sasl_plain_password", "sasl_oauth_token_provider", "ssl_context"),
}
_KNOWN = {**KafkaAdminClient.DEFAULT_CONFIG, **KafkaProducer.DEFAULT_CONFIG, **KafkaConsumer.DEFAULT_CONFIG}


class _Producer(KafkaProducer):  # type: ignore[misc]
    def flush(self, timeout: float | None = None) -> None:
        """`close` would first flush, and raise before closing anything."""


class _NetworkMaker:
    """A client's `kafka_client` option. It keeps what it made, which the client holds only privately."""

    def __init__(self, kind: type[Network]) -> None:
        self._kind = kind
        self.made: Network | None = None

    def __call__(self, **config: Any) -> Network:
        self.made = self._kind(**config)
        return self.made


def connect(kind: Any, settings: KafkaSettings, **options: Any) -> Any:
    """A connected `KafkaConsumer`, `KafkaProducer` or `KafkaAdminClient`. The user's options win."""
    check_library()
    passed = _passed_through(settings)
    config = {**_DEFAULTS, **_FIXED, **_connection(settings, passed), **options, **passed}
    config = {key: value for key, value in config.items() if key in kind.DEFAULT_CONFIG}
    if "group_id" not in config:
        config.pop("group_instance_id", None)
    kind, network = (_Producer, ProducerNetwork) if kind is KafkaProducer else (kind, Network)
    maker = _NetworkMaker(network)
    try:
        return kind(**config, kafka_client=maker)
    except (errors.KafkaError, DetectorError, ValueError, TypeError) as error:
        cause: BaseException = error
        if maker.made:
            cause = error if is_refusal(error) else maker.made.connections.last_failure or error
            maker.made.close()
        if isinstance(error, errors.KafkaConfigurationError | ValueError | TypeError):
            raise UsageError(f"kafka.bootstrap_servers or kafka.options: {error}") from None
        raise _explanation(settings, cause) from None


def _explanation(settings: KafkaSettings, cause: BaseException) -> DetectorError:
    if isinstance(cause, DetectorError):
        return cause
    if is_refusal(cause):
        return refusal(settings, cause)
    if is_login_failure(cause):
        return Refused(
            f"{settings.sasl_mechanism}: cannot log in ({describe(cause)}). {login_mend(settings)}"
        )
    return Unreachable(
        f"{settings.bootstrap_servers}: cannot reach a Kafka broker ({describe(cause)}). "
        f"Check --bootstrap-servers, and that the listener speaks {settings.security_protocol}"
    )


def network_of(client: Any) -> Network:
    network: Network = client.config["kafka_client"].made
    return network


def disconnect(client: Any) -> None:
    """Close a client without waiting for a broker that may be gone."""
    with contextlib.suppress(errors.KafkaError, RuntimeError):
        if isinstance(client, KafkaProducer):
            client.close(timeout=0)
        elif isinstance(client, KafkaConsumer):
            client.close(autocommit=False, timeout_ms=2000)
        else:
            client.close()


def _connection(settings: KafkaSettings, passed: dict[str, Any]) -> dict[str, Any]:
    config: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in settings.bootstrap_servers.split(",")],
        "bootstrap_timeout_ms": settings.connect_seconds * 1000,
        "security_protocol": settings.security_protocol,
    }
    if "SSL" in settings.security_protocol:
        config["ssl_context"] = _tls(settings, passed)
    if "SASL" in settings.security_protocol:
        config |= sasl_options(settings)
    return config


def _tls(settings: KafkaSettings, passed: dict[str, Any]) -> ssl.SSLContext:
    """Built here so that a bad file is named at once, not retried as a failed connection."""
    password = secret(settings.ssl_password, settings.ssl_password_file)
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
