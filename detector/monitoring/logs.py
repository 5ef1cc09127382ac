"""Logs on standard error: plain lines for a person, or one JSON object a line."""

import json
import logging
import re
from datetime import UTC, datetime

from detector.settings.monitoring import MonitoringSettings

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def set_up_logs(settings: MonitoringSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("detector").setLevel(settings.log_level.upper())
    # kafka-python logs every retry as an error; at its debug level it prints requests, secrets and all.
    logging.getLogger("kafka").setLevel(
        logging.INFO if settings.log_level == "debug" else logging.CRITICAL + 1
    )


class TextFormatter(logging.Formatter):
    """Control characters are escaped, so that text from a click cannot forge a line or drive the terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        message = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], record.message)
        source = "" if record.name.startswith("detector") else f"{record.name}: "
        return f"{_time(record, 'seconds')} {record.levelname:<7} {source}{message}"


class JsonFormatter(logging.Formatter):
    """Whatever was logged as `extra` becomes fields."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _time(record, "milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry.update({key: value for key, value in vars(record).items() if key not in _STANDARD})
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def _time(record: logging.LogRecord, precision: str) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec=precision).replace("+00:00", "Z")
