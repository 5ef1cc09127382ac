"""Settings for acting on what is found."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SecretStr
from pydantic_settings import NoDecode

from detector.settings.section import Section


def _split_at_spaces(urls: Any) -> Any:
    """A URL may hold commas, so these cannot part them."""
    return urls.split() if isinstance(urls, str) else urls


class NotifySettings(Section):
    """One message for each finding or incident that costs enough to tell someone."""

    urls: Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_split_at_spaces)] = ()
    """Apprise URLs of the receivers, such as slack://, mailtos:// or jsons://. They hold secrets, so they
    are best set as DETECTOR_NOTIFY__URLS, with spaces between them."""
    min_cost: float = Field(default=100.0, ge=0)
    """The cost that a finding or an incident must reach."""


class BlocklistSettings(Section):
    """What `detector review --blocklist` lists. Days count from the last click that was charged."""

    device_days: int = Field(default=30, ge=0, le=3650)
    """How long a device is listed; 0 lists none."""
    address_days: int = Field(default=7, ge=0, le=3650)
    """The same for an address, which may soon pass to someone else."""
    placement_days: int = Field(default=30, ge=0, le=3650)
    """The same for a placement."""
