import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from tests.broker import SCRIPT, missing, require


def script(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True, timeout=60)


def test_records_and_address_outlive_a_crash(private_broker):
    topic = private_broker.topic()
    with closing(KafkaProducer(bootstrap_servers=private_broker.address)) as producer:
        producer.send(topic, b"kept").get(timeout=30)

    private_broker.kill()
    private_broker.start()

    with closing(
        KafkaConsumer(bootstrap_servers=private_broker.address, consumer_timeout_ms=30_000)
    ) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek_to_beginning()
        assert next(consumer).value == b"kept"


def test_a_taken_port_is_named(tmp_path):
    require("java")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = script("start", "--dir", tmp_path, "--port", str(taken.getsockname()[1]))
    assert done.returncode == 1
    assert "Choose another --port" in done.stderr


def test_a_reused_process_id_is_not_taken_for_the_broker(tmp_path):
    (tmp_path / "pid").write_text(str(os.getpid()))
    assert "No broker is running" in script("status", "--dir", tmp_path).stderr


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_tool_skips_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception)) as raised:
        missing("no broker")
    assert raised.type is outcome
