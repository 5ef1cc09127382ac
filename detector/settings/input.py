"""Settings for reading clicks."""

from pydantic import Field

from detector.settings.section import Section


class InputSettings(Section):
    """How records become clicks."""

    map: dict[str, str] = Field(default_factory=dict)
    """The source of each field: a column, a nested path (context.ip), or several joined (ip+device+os)."""
