"""A real Kafka broker for tests: testcontainers where a Docker engine runs, else `scripts/kafka`.

DETECTOR_TEST_BROKER=HOST:PORT points the `broker` fixture at a broker that is already running.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "kafka"
IMAGE = "apache/kafka:4.1.0"
MISSING = "MISSING TOOL: "

# So that tests need not wait out production timeouts.
QUICK = {
    "group.min.session.timeout.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
}
# After a crash, the controller refuses the broker until its old session has run out.
QUICK_RESTART = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 300}


def missing(what):
    """Skip a test for want of a tool, loudly; in CI, fail it."""
    if os.environ.get("CI"):
        pytest.fail(f"{what}. In CI no test may be skipped for that.", pytrace=False)
    pytest.skip(MISSING + what)


def require(program):
    """The path of a program that the test cannot do without."""
    return shutil.which(program) or missing(f"{program} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Broker:
    def __init__(self, address):
        self.address = address

    @staticmethod
    def name(prefix="test"):
        """A topic or group name that nothing else uses."""
        return f"{prefix}-{uuid.uuid4().hex[:10]}"

    def topic(self, partitions=1, configs=None, name=None):
        """Create a topic, freshly named unless told otherwise, and give its name."""
        from kafka import KafkaAdminClient

        name = name or self.name("clicks")
        # Recorded clicks are old, and retention would delete them mid-test.
        configs = {"retention.ms": "-1", **(configs or {})}
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            admin.create_topics(
                {name: {"num_partitions": partitions, "configs": configs}}, wait_for_metadata=True
            )
        return name


def set_producer_quota(broker, client_id, bytes_per_second):
    from kafka import KafkaAdminClient
    from kafka.protocol.admin import AlterClientQuotasRequest

    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        entry = ([("client-id", client_id)], [("producer_byte_rate", float(bytes_per_second), False)])
        request = AlterClientQuotasRequest(entries=[entry], validate_only=False)
        assert admin._manager.run(admin._manager.send, request).entries[0].error_code == 0


class LocalBroker(Broker):
    """Run by `scripts/kafka`. Data and address outlive `stop` and `kill`."""

    def __init__(self, folder, properties, listeners=(), options=()):
        super().__init__(f"127.0.0.1:{(port := free_port())}")
        self.folder = folder
        self._options = [f"--port={port}", *options]
        self._options += [f"--set={key}={value}" for key, value in properties.items()]
        self._options += [f"--listener={listener}" for listener in listeners]

    def start(self):
        self._script("start", *self._options)

    def stop(self):
        self._script("stop")

    def kill(self):
        self._script("kill")

    def restart(self):
        self._script("restart")

    def freeze(self):
        """The broker's ports stay open, and it answers nothing."""
        os.kill(self._pid(), signal.SIGSTOP)

    def thaw(self):
        os.kill(self._pid(), signal.SIGCONT)

    def _pid(self):
        return int((self.folder / "pid").read_text())

    def _script(self, *arguments):
        command = [sys.executable, SCRIPT, *arguments, "--dir", self.folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=600)


class ContainerBroker(Broker):
    """Run by testcontainers, on a fixed port so that it too keeps its address through a restart."""

    def __init__(self, properties):
        from testcontainers.core.container import DockerContainer

        super().__init__(f"127.0.0.1:{(port := free_port())}")
        properties = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "listeners": "OUTSIDE://:9092,INSIDE://localhost:9094,CONTROLLER://localhost:9093",
            "advertised.listeners": f"OUTSIDE://{self.address},INSIDE://localhost:9094",
            "listener.security.protocol.map": "OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "INSIDE",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": "1@localhost:9093",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            **properties,
        }
        environment = {
            f"KAFKA_{key.upper().replace('.', '_')}": str(value) for key, value in properties.items()
        }
        self.container = DockerContainer(IMAGE, env=environment)
        # with_bind_ports() would publish the port on every interface.
        self.container.ports["9092/tcp"] = ("127.0.0.1", port)
        self._starts = 0

    def start(self):
        if self._starts:
            self.container.get_wrapped_container().start()
        else:
            self.container.start()
        self._starts += 1
        deadline = time.monotonic() + 180
        while (log := b"".join(self.container.get_logs())).count(b"Kafka Server started") < self._starts:
            assert time.monotonic() < deadline, f"Kafka did not start:\n{log[-2000:].decode()}"
            time.sleep(0.2)

    def stop(self):
        self.container.get_wrapped_container().stop(timeout=60)

    def kill(self):
        self.container.get_wrapped_container().kill()

    def restart(self):
        self.stop()
        self.start()


@cache
def docker_runs():
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True, timeout=60).returncode == 0


@contextmanager
def local_broker(folder, properties=None, listeners=()):
    """A broker of one's own from `scripts/kafka`; `listeners` are NAME:PROTOCOL:PORT."""
    if not (shutil.which("java") and shutil.which("mvn")):
        missing("no Kafka broker. Install Java 17 and Maven, or (for most tests) start a Docker engine")
    broker = LocalBroker(folder, {**QUICK, **(properties or {})}, listeners)
    try:
        broker.start()
        yield broker
    finally:
        broker.kill()
        shutil.rmtree(folder / "data", ignore_errors=True)


@contextmanager
def new_broker(folder, properties=None):
    if not docker_runs():
        with local_broker(folder, properties) as broker:
            yield broker
        return
    broker = ContainerBroker({**QUICK, **(properties or {})})
    try:
        broker.start()
        yield broker
    finally:
        broker.container.stop()


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The broker that all tests share. Use fresh names on it, and never stop it."""
    if address := os.environ.get("DETECTOR_TEST_BROKER"):
        yield Broker(address)
        return
    with new_broker(tmp_path_factory.mktemp("kafka")) as shared:
        yield shared


@pytest.fixture(scope="module")
def private_broker(tmp_path_factory):
    """A broker that one module's tests may `stop`, `kill`, `start` and `restart`. Leave it running."""
    with new_broker(tmp_path_factory.mktemp("kafka"), QUICK_RESTART) as private:
        yield private


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"broker", "private_broker"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.broker)


def pytest_terminal_summary(terminalreporter):
    skipped = [
        report for report in terminalreporter.stats.get("skipped", []) if MISSING in str(report.longrepr)
    ]
    if skipped:
        terminalreporter.section(f"{len(skipped)} TESTS DID NOT RUN", sep="!", red=True, bold=True)
        for report in skipped:
            terminalreporter.line(f"{report.nodeid}: {report.longrepr[2].partition(MISSING)[2]}", yellow=True)
