"""Settings for reading clicks and conversions."""

import codecs
import re
from pathlib import Path
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveFloat, SecretStr, ValidationError, field_validator

from detector.settings.section import Section

FieldName = Literal[
    "timestamp",
    "ip",
    "device_id",
    "click_id",
    "user_agent",
    "publisher_id",
    "campaign_id",
    "country",
    "referrer",
    "impression_time",
    "cost",
    "currency",
    "placement_id",
    "conversion_time",
]
ConversionFieldName = Literal["click_id", "timestamp", "value", "currency"]
ReadingSetting = Literal[
    "format", "delimiter", "header", "encoding", "time_format", "time_zone", "date_order", "decimal_mark"
]
NUMERIC_TIME_FORMATS = ("seconds", "milliseconds", "microseconds", "nanoseconds", "spreadsheet")


class InputSettings(Section):
    """How records become clicks."""

    map: dict[FieldName, str] = Field(default_factory=dict)
    """The source of each field: a column, a nested path (context.ip), several joined (ip+device+os), or
    the first that has a value (idfa|gaid). "" switches a field off. Others are found by their usual names."""
    preset: Literal["snowplow", "segment", "appsflyer", "talkingdata"] | None = None
    """A ready-made `map` and `filter` for another system's events. Your own entries win."""
    filter: dict[str, list[str]] = Field(default_factory=dict)
    """Only events with one of these values in each source are clicks, as in { event = ["click", "tap*"] }.
    Others are counted and passed over. Letter case is ignored, and * matches anything."""
    time_format: str | None = None
    """A strftime pattern for times in an unusual spelling, or what plain numbers count: seconds,
    milliseconds, microseconds, nanoseconds or spreadsheet (days since 1900)."""
    time_zone: str = "UTC"
    """The zone of times that name none, such as Europe/Berlin."""
    date_order: Literal["day-first", "month-first"] | None = None
    """How to read 01/02/2027. In a file, a date such as 13/02/2027 settles it."""
    decimal_mark: Literal["point", "comma"] | None = None
    """How to read a cost of 1,250. In a file, a cost such as 0,25 settles it."""
    exchange_rates: dict[str, PositiveFloat] = Field(default_factory=dict)
    """What one unit of each currency counts as, as in { USD = 1, EUR = 1.08 }. Costs in several currencies
    are added up only by these rates. A cost that names no currency is taken as it is."""
    format: Literal["csv", "jsonl", "json", "parquet", "access-log"] | None = None
    """The format of files, where their content should not decide."""
    encoding: str | None = None
    """The encoding of text files, where it is not UTF-8, UTF-16 or Windows-1252."""
    delimiter: Literal[",", ";", "\t", "|", ":", " ", "^", "~", "\x01"] | None = None
    """The delimiter of CSV files, where the header should not decide."""
    header: bool = True
    """Whether CSV files start with their columns' names. If not, the columns are named 1, 2 and so on."""
    conversion_map: dict[ConversionFieldName, str] = Field(default_factory=dict)
    """As `map`, for a conversion's click_id, timestamp, value and currency. `map` is for clicks only."""
    conversion_filter: dict[str, list[str]] = Field(default_factory=dict)
    """As `filter`, for conversions: { status = ["approved"] }."""
    conversion_settings: dict[ReadingSetting, str | bool] = Field(default_factory=dict)
    """How conversions are written, as in { time_zone = "Asia/Tokyo" }. Their encoding, time_format,
    time_zone, date_order and decimal_mark are the clicks' unless given here; format, delimiter and header
    are not."""
    max_record_bytes: int = Field(default=2**20, ge=1024, le=2**26)
    """A larger record is rejected unread."""
    registry_url: SecretStr | None = None
    """The Schema Registry that holds the schemas of Avro values, as in https://registry:8081.
    End it with /contexts/NAME to read one schema context."""
    registry_username: str | None = None
    """The user or API key, for basic authentication."""
    registry_password: SecretStr | None = None
    """Its password. Set DETECTOR_INPUT__REGISTRY_PASSWORD rather than writing it here."""
    registry_token: SecretStr | None = None
    """A bearer token, in place of a user and password. Set DETECTOR_INPUT__REGISTRY_TOKEN."""
    registry_ca_file: Path | None = None
    """Certificates to trust for the registry, in place of the system's."""
    registry_cert_file: Path | None = None
    """A client certificate, for mutual TLS."""
    registry_key_file: Path | None = None
    """Its key, if the certificate file does not hold it."""

    def for_conversions(self) -> Self:
        """The settings by which conversions are read, with their mapping in `map`."""
        afresh = {"preset": None, "format": None, "delimiter": None, "header": True}
        own = self.model_validate(self.conversion_settings).model_dump(exclude_unset=True)
        mapped = {"map": self.conversion_map, "filter": self.conversion_filter}
        return self.model_copy(update=afresh | own | mapped)

    @field_validator("conversion_settings")
    @classmethod
    def _check_conversion_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        try:
            cls.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}") from None
        return given

    @field_validator("map", "conversion_map", mode="before")
    @classmethod
    def _name_numbered_columns(cls, given: Any) -> Any:
        """TOML and JSON give `timestamp = 2` as a number."""
        if not isinstance(given, dict):
            return given
        return {field: str(source) if type(source) is int else source for field, source in given.items()}

    @field_validator("filter", "conversion_filter", mode="before")
    @classmethod
    def _flatten_filter(cls, given: Any) -> Any:
        """`--set input.filter.context.type=a,b` arrives as nested tables that end in one string."""
        if not isinstance(given, dict):
            return given
        flat = {}
        for source, values in given.items():
            if isinstance(values, dict):
                flat.update({f"{source}.{key}": inner for key, inner in cls._flatten_filter(values).items()})
            else:
                listed = values if isinstance(values, list) else str(values).split(",")
                flat[source] = [str(value).strip() for value in listed]
        return flat

    @field_validator("exchange_rates")
    @classmethod
    def _capitalise_currencies(cls, given: dict[str, float]) -> dict[str, float]:
        return {currency.strip().upper(): rate for currency, rate in given.items()}

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, given: str | None) -> str | None:
        if given is not None and given not in NUMERIC_TIME_FORMATS and "%" not in given:
            raise ValueError(
                f"give a pattern such as %d/%m/%Y %H:%M:%S, or {', '.join(NUMERIC_TIME_FORMATS)}"
            )
        return given

    @field_validator("time_zone")
    @classmethod
    def _check_time_zone(cls, given: str) -> str:
        try:
            return given if given == "UTC" else ZoneInfo(given).key
        except (KeyError, ValueError, OSError):
            raise ValueError("give a zone by its name, such as Europe/Berlin") from None

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, given: str | None) -> str | None:
        try:
            return given and codecs.lookup(given).name
        except LookupError:
            raise ValueError("give an encoding by its name, such as cp1251 or shift_jis") from None

    @field_validator("registry_url")
    @classmethod
    def _check_registry_url(cls, given: SecretStr | None) -> SecretStr | None:
        # An unescaped / or # in a password would turn the rest of it into a path, which messages show.
        pattern = r"https?://([^/?#]*@)?(\[[0-9a-fA-F:]+\]|[\w.-]+)(:[0-9]+)?(/[^@?#\s]*)?"
        if given and not re.fullmatch(pattern, given.get_secret_value()):
            raise ValueError("give one address such as https://registry:8081, with any password URL-encoded")
        return given
