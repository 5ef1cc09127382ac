"""Settings for metrics and logs."""

from typing import Literal

from pydantic import Field

from detector.settings.section import Section


class MonitoringSettings(Section):
    """The metrics port and the logs."""

    host: str = Field(default="127.0.0.1", min_length=1)
    """Where /metrics, /healthz and /readyz listen. They ask for no password; "0.0.0.0" opens them to all."""
    port: int | None = Field(default=None, ge=0, le=65535)
    """Unset, the first free port from 9108 up, so that workers can share a machine. 0 is any free port."""
    stuck_seconds: float = Field(default=120, gt=0)
    """/healthz fails once the loop has not come round for this long."""
    top_publishers: int = Field(default=20, ge=0, le=200)
    """How many of the most flagged publishers get a series of their own."""
    log_format: Literal["text", "json"] = "text"
    """`json` writes one object a line. Logs go to standard error."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`debug` adds the Kafka client's own account of connections and rebalances."""
