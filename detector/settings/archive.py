"""Settings for the archive."""

from pathlib import Path

from pydantic import Field

from detector.settings.section import Section


class ArchiveSettings(Section):
    """The folder of judged clicks and conversions that reviews read."""

    path: Path | None = None
    """Where `detector run` keeps every click that it judges. Without it, nothing is kept."""
    retention_days: int | None = Field(default=None, ge=1, le=36_600)
    """A day of clicks and conversions is deleted so many days after its end. Without it, none ever is."""
    write_seconds: float = Field(default=10, gt=0, le=3600)
    """Time between the service's writes, and so about how far the archive trails the flags."""
