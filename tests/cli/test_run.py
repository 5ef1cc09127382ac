"""What `detector run` says when it cannot start."""

import subprocess
import sys

import pytest

from detector.errors import UsageError
from detector.service.worker import Worker
from detector.settings import load_settings
from tests.broker import free_port


def run(*arguments):
    command = [sys.executable, "-m", "detector", "run", "--metrics-port=0", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    return done.returncode, done.stderr.splitlines()


def test_an_unreachable_broker_gets_one_line():
    address = f"127.0.0.1:{free_port()}"
    status, (line,) = run("--bootstrap-servers", address, "--set", "kafka.connect_seconds=0.3")
    assert status == 1
    assert line.startswith(f"{address}: cannot reach a Kafka broker")


def test_a_missing_input_topic_gets_one_line(broker):
    status, (line,) = run("--bootstrap-servers", broker.address, "--input-topic", topic := broker.name())
    assert status == 2
    assert f"there is no topic `{topic}`" in line


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"kafka.output_topic": "clicks"}, "both input and output"),
        ({"kafka.input_topic": "no spaces"}, "input_topic"),
        ({"service.start": "yesterday"}, "service.start"),
        ({"service.state_dir": f"{__file__}/state"}, "cannot make the state folder"),
        ({"kafka.sasl_password": "hunter2"}, "need security_protocol SASL"),
        ({"kafka.security_protocol": "SASL_SSL"}, "needs sasl_username"),
    ],
)
def test_bad_settings_are_refused_before_connecting(settings, said):
    with pytest.raises(UsageError, match=said) as refusal:
        Worker(load_settings(overrides=settings))
    assert "hunter2" not in str(refusal.value)
