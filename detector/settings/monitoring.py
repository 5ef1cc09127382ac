"""Settings for metrics and logs."""

from detector.settings.section import Section


class MonitoringSettings(Section):
    """The metrics port and the logs."""
