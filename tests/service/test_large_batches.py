"""Record batches that decompress to far more than a worker's memory."""

import json
import re
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.pipeline import CRAWLER

pytestmark = pytest.mark.cluster

MIB = 1 << 20
ROOM = 600 * MIB
"""What a worker may allocate beyond what it holds when idle. Each batch is larger."""


def crawler(click_id):
    click = {"timestamp": 1772442053000, "ip": "203.0.113.9", "click_id": click_id, "user_agent": CRAWLER}
    return json.dumps(click).encode()


def send_as_one_batch(run, codec, values):
    whole = dict.fromkeys(("message.max.bytes", "batch.size"), 1_000_000_000) | {"linger.ms": 100_000}
    producer = Producer({"bootstrap.servers": run.broker.address, "compression.type": codec, **whole})
    producer.list_topics(run.input)
    failures = []
    for value in values:
        producer.produce(run.input, value, on_delivery=lambda error, _: error and failures.append(error))
    assert producer.flush(120) == 0 and not failures


def cap_memory(process):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can cap a running process")
    held = int(re.search(r"VmData:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (held + ROOM, held + ROOM))


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_the_clicks_in_a_huge_batch_are_judged_under_a_memory_cap(pipeline, codec):
    run = pipeline(configs={"max.message.bytes": str(64 * MIB)})
    worker = run.spawn()
    run.send_values([crawler("first")])
    run.settle()
    cap_memory(worker.process)
    # librdkafka sends snappy as one block, which can only be opened whole. It packs no better than 21 to 1.
    size = 200 * MIB if codec == "snappy" else 700 * MIB
    send_as_one_batch(run, codec, [crawler("before"), bytes(size), crawler("after")])
    run.settle()
    worker.stop()
    assert [flag["click_id"] for flag in run.output().flags] == ["first", "before", "after"]
    (letter,) = run.dead_letters()
    headers = dict(letter.headers())
    assert b"too large" in headers["cause"] and headers["offset"] == b"2"
    assert size < int(headers["truncated"]) < size + 20


def test_a_batch_of_many_large_records_is_dead_lettered_under_a_memory_cap(pipeline):
    run = pipeline()
    worker = run.spawn()
    run.send_values([crawler("first")])
    run.settle()
    cap_memory(worker.process)
    send_as_one_batch(run, "zstd", [*[bytes(30 * MIB)] * 25, crawler("after")])
    run.settle()
    worker.stop()
    assert [flag["click_id"] for flag in run.output().flags] == ["first", "after"]
    assert "25 dead letters" in worker.log
