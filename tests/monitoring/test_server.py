import socket
import urllib.error
import urllib.request

import pytest

from detector.errors import DetectorError
from detector.monitoring import server
from detector.monitoring.health import Health, Phase
from detector.monitoring.metrics import Metrics
from detector.monitoring.server import serving
from detector.settings import Settings
from detector.settings.monitoring import MonitoringSettings
from tests.broker import free_port


@pytest.fixture
def metrics():
    return Metrics(Settings(), "live")


def get(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=10) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_only_a_working_or_standing_by_worker_is_ready(metrics):
    with serving(metrics, MonitoringSettings(port=0)) as port:
        for phase in Phase:
            metrics.health.phase = phase
            assert get(port, "/readyz") == (200 if phase in ("active", "standby") else 503, f"{phase}\n")
            assert get(port, "/healthz")[0] == 200
        assert get(port, "/")[0] == 404


def test_a_stuck_loop_is_unhealthy_and_not_active(metrics):
    now = 0
    metrics.health = Health(120, lambda: now)
    metrics.health.phase = Phase.ACTIVE
    with serving(metrics, MonitoringSettings(port=0)) as port:
        now = 121
        assert get(port, "/healthz") == (503, "stuck\n")
        assert 'detector_active{consumer_group="live"} 0.0' in get(port, "/metrics")[1]
        metrics.health.beat()
        assert get(port, "/healthz") == (200, "active\n")


def test_the_default_is_loopback(metrics):
    with server._bind(metrics, MonitoringSettings(port=0)) as bound:
        assert bound.socket.getsockname()[0] == "127.0.0.1"


def test_a_second_worker_takes_the_next_default_port(metrics, monkeypatch, caplog):
    ports = [free_port(), free_port()]
    monkeypatch.setattr(server, "DEFAULT_PORTS", ports)
    caplog.set_level("INFO", "detector")
    with serving(metrics, MonitoringSettings()) as first, serving(metrics, MonitoringSettings()) as second:
        assert [first, second] == ports
    assert f":{second}/metrics (port {first} is taken)" in caplog.text


def test_a_chosen_port_that_is_taken_is_an_error(metrics):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = MonitoringSettings(port=taken.getsockname()[1])
        with pytest.raises(DetectorError, match="Set another --metrics-port"), serving(metrics, settings):
            pass
