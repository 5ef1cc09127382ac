"""The HTTP port: /metrics, /healthz and /readyz."""

import errno
import logging
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector

from detector.errors import DetectorError
from detector.monitoring.health import Health
from detector.monitoring.metrics import Metrics
from detector.settings.monitoring import MonitoringSettings

DEFAULT_PORTS = range(9108, 9140)

log = logging.getLogger(__name__)


@contextmanager
def serving(metrics: Metrics, settings: MonitoringSettings) -> Iterator[int]:
    """Answer on a background thread until the block ends. Gives the port."""
    with _bind(metrics, settings) as server:
        port = server.server_address[1]
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        moved = settings.port is None and port != DEFAULT_PORTS[0]
        note = f" (port {DEFAULT_PORTS[0]} is taken)" if moved else ""
        log.info("Metrics at http://%s:%d/metrics%s", host, port, note)
        threading.Thread(target=server.serve_forever, args=(0.1,), name="monitoring", daemon=True).start()
        try:
            yield port
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, metrics: Metrics) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.health: Health = metrics.health
        self.registry = CollectorRegistry()
        self.registry.register(metrics)
        ProcessCollector(registry=self.registry)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Usually a scraper that hung up, which deserves no traceback.
        log.debug("A request to the metrics port failed", exc_info=True)


class _Handler(MetricsHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        health = self.server.health
        state = health.phase.value if health.alive else "stuck"
        match self.path.partition("?")[0]:
            case "/metrics":
                self.registry = self.server.registry
                super().do_GET()
            case "/healthz":
                self._answer(HTTPStatus.OK if health.alive else HTTPStatus.SERVICE_UNAVAILABLE, state)
            case "/readyz":
                self._answer(HTTPStatus.OK if health.ready else HTTPStatus.SERVICE_UNAVAILABLE, state)
            case _:
                self._answer(HTTPStatus.NOT_FOUND, "Try /metrics, /healthz or /readyz.")

    def _answer(self, status: HTTPStatus, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


def _bind(metrics: Metrics, settings: MonitoringSettings) -> _Server:
    *earlier, last = DEFAULT_PORTS if settings.port is None else [settings.port]
    for port in earlier:
        with suppress(OSError):
            return _Server(settings.host, port, metrics)
    try:
        return _Server(settings.host, last, metrics)
    except OSError as error:
        mend = (
            "another --metrics-port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "monitoring.host"
        )
        raise DetectorError(f"metrics port {settings.host}:{last}: {error.strerror}. Set {mend}") from None
