"""Settings for the Kafka service."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from detector.settings.section import Section

# Short enough to leave room for the dead-letter topic's suffix.
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=244)]


class KafkaSettings(Section):
    """Where clicks come from and flags go."""

    bootstrap_servers: str = Field(default="localhost:9092", min_length=1)
    """Brokers to connect to, separated by commas."""
    input_topic: TopicName = "clicks"
    """The topic that holds the clicks."""
    conversions_topic: TopicName | None = None
    """A topic of conversions, to be kept in the archive for reviews."""
    output_topic: TopicName = "fraud-flags"
    """The topic for flags, incidents, totals and metrics. Dead letters go to this name plus `.dead`."""
    group_id: str = Field(default="click-fraud-detector", min_length=1)
    """The consumer group. Transactional ids begin with it too."""
    connect_seconds: float = Field(default=10, gt=0, le=3600)
    """How long to try for a first connection. Once started, the service waits for as long as it takes."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """SSL means TLS."""
    ssl_cafile: Path | None = None
    """PEM certificates to trust, in place of the system's."""
    ssl_certfile: Path | None = None
    """The client's PEM certificate, for mutual TLS."""
    ssl_keyfile: Path | None = None
    """The client's PEM key, unless the certificate file holds it."""
    ssl_password: SecretStr | None = None
    """The key's password. Give it as DETECTOR_KAFKA__SSL_PASSWORD, or use `ssl_password_file`."""
    ssl_password_file: Path | None = None
    """A file that holds the key's password."""
    sasl_mechanism: Literal[
        "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI", "AWS_MSK_IAM"
    ] = "PLAIN"
    """How to log in. GSSAPI needs the `kerberos` extra, and AWS_MSK_IAM the `aws` extra."""
    sasl_username: str | None = None
    """The user name, for PLAIN and SCRAM, or the client id for OAUTHBEARER."""
    sasl_password: SecretStr | None = None
    """The password or client secret. Give it as DETECTOR_KAFKA__SASL_PASSWORD, or in `sasl_password_file`."""
    sasl_password_file: Path | None = None
    """A file that holds the password. It is read again whenever the service builds new clients."""
    sasl_oauth_token_url: str | None = None
    """For OAUTHBEARER: the token endpoint that takes the client id and secret."""
    sasl_oauth_scope: str | None = None
    """The scope to ask the token endpoint for."""
    sasl_oauth_token_file: Path | None = None
    """For OAUTHBEARER without an endpoint: a file that holds the token. It is read at each login."""
    sasl_oauth_extensions: dict[str, str] = Field(default_factory=dict)
    """SASL extensions to send with the token, such as logicalCluster."""
    options: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Other kafka-python options, such as client_rack. Each goes to the clients that know it."""

    @property
    def dead_letter_topic(self) -> str:
        return f"{self.output_topic}.dead"

    @field_validator("sasl_oauth_token_url")
    @classmethod
    def _keeps_the_secret(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
            if not (local or (parts.scheme == "https" and parts.hostname)) or parts.username:
                raise ValueError("must be an https:// address, or http:// on this machine, without a login")
        return url

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        # Credentials that the protocol ignores would leave the user believing the connection protected.
        protocol = self.security_protocol
        if "SSL" not in protocol and (self.ssl_cafile or self.ssl_certfile or self.ssl_keyfile):
            raise ValueError("the ssl_ files need security_protocol SSL or SASL_SSL")
        password = self.sasl_password or self.sasl_password_file
        if "SASL" not in protocol and (self.sasl_username or password):
            raise ValueError(
                "sasl_username and sasl_password need security_protocol SASL_SSL or SASL_PLAINTEXT"
            )
        if "SASL" not in protocol and self.sasl_mechanism != "PLAIN":
            raise ValueError("sasl_mechanism needs security_protocol SASL_SSL or SASL_PLAINTEXT")
        if self.sasl_mechanism == "AWS_MSK_IAM" and protocol != "SASL_SSL":
            raise ValueError("AWS_MSK_IAM needs security_protocol SASL_SSL")
        sources = bool(self.sasl_oauth_token_url) + bool(self.sasl_oauth_token_file)
        if sources != (self.sasl_mechanism == "OAUTHBEARER"):
            raise ValueError(
                "sasl_mechanism OAUTHBEARER goes with one of sasl_oauth_token_url and sasl_oauth_token_file"
            )
        by_password = "SASL" in protocol and self.sasl_mechanism.startswith(("PLAIN", "SCRAM"))
        if (by_password or self.sasl_oauth_token_url) and not (self.sasl_username and password):
            raise ValueError(f"{protocol} needs sasl_username, and sasl_password or sasl_password_file")
        return self


class ServiceSettings(Section):
    """How `detector run` starts, recovers and shares work."""

    start: Literal["earliest", "latest"] | datetime = "earliest"
    """Where a new group starts flagging: earliest, latest or an event time. Earlier clicks warm it up."""
    share_partitions: bool = False
    """Divide the partitions among the group's workers. With false, one works and the others stand by."""
    take_over_from: str | None = Field(default=None, min_length=1)
    """The stopped group that owns the output topic. This group goes on from its offsets and totals."""
    state_dir: Path | None = None
    """A folder for snapshots. Without one, every start rebuilds its state from the input topic."""
    snapshot_seconds: float = Field(default=120, gt=0)
    """Time between snapshots. One is also taken at a clean stop."""
    rebuild_hours: float = Field(default=24, ge=0, le=24 * 366)
    """How far back, in event time, state is rebuilt from the input topic when no snapshot serves."""
    session_seconds: float = Field(default=6, ge=0.5, le=1800)
    """How long a worker may be silent before another takes over. Brokers refuse under 6 by default."""
    totals_seconds: float = Field(default=10, gt=0, le=3600)
    """Time between publications of the totals that have changed."""

    @field_validator("start")
    @classmethod
    def _in_utc_unless_zoned(cls, start: str | datetime) -> str | datetime:
        return start.replace(tzinfo=UTC) if isinstance(start, datetime) and not start.tzinfo else start
