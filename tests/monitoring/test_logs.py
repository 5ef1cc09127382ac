import json
import logging
import re

import pytest

from detector.monitoring.logs import set_up_logs
from detector.settings.monitoring import MonitoringSettings

log = logging.getLogger("detector.service")


@pytest.fixture(autouse=True)
def logging_is_put_back(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    logging.captureWarnings(False)
    for name in ("detector", "kafka"):
        logging.getLogger(name).setLevel(logging.NOTSET)


def test_text_from_a_click_stays_on_its_line(capsys):
    set_up_logs(MonitoringSettings())
    log.warning("Rejected %s", "é\n\x1b[2J")
    assert re.fullmatch(r"[-\d]{10}T[:\d]{8}Z WARNING Rejected é\\n\\x1b\[2J\n", capsys.readouterr().err)


def test_json_logs_carry_fields_and_tracebacks(capsys):
    set_up_logs(MonitoringSettings(log_format="json"))
    log.error("Lost %d", 3, extra={"partition": 2}, exc_info=ValueError("why"))
    entry = json.loads(capsys.readouterr().err)
    assert entry.pop("time").endswith("Z")
    assert entry == {
        "level": "error",
        "logger": "detector.service",
        "message": "Lost 3",
        "partition": 2,
        "exception": "ValueError: why",
    }


@pytest.mark.parametrize(("level", "shown"), [("info", False), ("debug", True)])
def test_the_kafka_client_speaks_only_when_asked_and_never_shows_requests(capsys, level, shown):
    set_up_logs(MonitoringSettings(log_level=level))
    logging.getLogger("kafka.net").error("connection refused")
    logging.getLogger("kafka.net").debug("request with a password")
    written = capsys.readouterr().err
    assert ("connection refused" in written) == shown
    assert "password" not in written
