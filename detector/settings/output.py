"""Settings for what is published."""

from detector.settings.section import Section


class OutputSettings(Section):
    """What flags and reports show."""
