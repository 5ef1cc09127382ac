"""Records that are no clicks, and things that the service depends on going wrong."""

import io
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest
from confluent_kafka import Producer

from detector.errors import UsageError
from detector.monitoring.health import Phase
from detector.simulation import json_values
from tests.pipeline import CRAWLER, metric, until

UNREADABLE = [
    random.Random(0).randbytes(300),
    b"",
    None,
    b" \n",
    b"42",
    b"[1, 2]",
    b'{"timestamp": "soon", "ip": "203.0.113.9"}',
    b'{"timestamp": 1772442053000, "ip": "\xff\xfe"}',
    b'{"timestamp": 1772442053000}',
    b'{"timestamp": 1772442053000, "ip": "203.0',
    b"[" * 100_000,
    b"x" * 900_000,
]


def crawler(click_id, **more):
    click = {"timestamp": 1772442053000, "ip": "203.0.113.9", "click_id": click_id, "user_agent": CRAWLER}
    return json.dumps(click | more).encode()


def test_unreadable_records_are_dead_lettered_unchanged_and_shift_no_verdict(pipeline, clicks):
    values = json_values(clicks.drop("label"), "epoch")
    values[::7] = [json.dumps(json.loads(value), indent=2).encode() for value in values[::7]]
    offsets = range(0, 1500 * len(UNREADABLE), 1500)
    for offset, value in zip(offsets, UNREADABLE, strict=True):
        values.insert(offset, value)
    run = pipeline()
    run.send_values(values, [b"key %d" % offset for offset in range(len(values))])
    run.run()
    assert run.output().verdicts() == run.undisturbed(clicks)
    letters = run.dead_letters()
    assert [(each.key(), each.value()) for each in letters] == [
        (b"key %d" % offset, value) for offset, value in zip(offsets, UNREADABLE, strict=True)
    ]
    for letter, offset in zip(letters, offsets, strict=True):
        headers = dict(letter.headers())
        assert headers.pop("cause")
        assert headers == {"topic": run.input.encode(), "partition": b"0", "offset": b"%d" % offset}


def test_a_record_as_large_as_the_input_allows_fits_the_dead_letter_topic(pipeline):
    run, huge = pipeline(configs={"max.message.bytes": "3000100"}), random.Random(1).randbytes(3_000_000)
    run.send_values([crawler("before"), huge, crawler("after")])
    run.run()
    assert [letter.value() for letter in run.dead_letters()] == [huge]
    assert [flag["click_id"] for flag in run.output().flags] == ["before", "after"]


@pytest.mark.parametrize("limit_is_readable", [True, False])
def test_messages_too_large_for_their_topic_never_stop_the_service(pipeline, monkeypatch, limit_is_readable):
    run, noise = pipeline(), random.Random(2).randbytes(400_000)
    for name in (run.output_topic, f"{run.output_topic}.dead"):
        run.broker.topic(configs={"max.message.bytes": "300000"}, name=name)
    if not limit_is_readable:
        monkeypatch.setattr("detector.kafka.topics.Topics.message_bytes", lambda *_: 1_000_000)
    run.send_values([crawler("large", padding=noise.hex()), b"x" * 400_000, noise, crawler("small")])
    run.run()
    large, small = run.output().flags
    assert (large["click_id"], large["shortened"], small["shortened"]) == ("large", True, False)
    compressed, cut = run.dead_letters()
    assert compressed.value() == b"x" * 400_000
    assert noise.startswith(cut.value()) and dict(cut.headers())["truncated"] == b"400000"


def test_a_wrong_mapping_stops_a_new_group_and_only_alerts_a_working_one(pipeline, caplog):
    def strange(count):
        return [b'{"when": 1772442053000, "who": "d%d"}' % number for number in range(count)]

    run = pipeline(3)
    run.send_values(strange(500))
    with pytest.raises(UsageError, match=r"500 of 500 records.*who.*--map") as refusal:
        run.run()
    assert "\n" not in str(refusal.value)
    assert run.lag() == 500 and not run.dead_letters()
    run.run({"input.map.device_id": "who"})
    assert run.lag() == 0 and not run.dead_letters()

    run.send_values(strange(300))
    worker = run.run()
    assert len(run.dead_letters()) == metric(worker, "_clicks_total", verdict="rejected") == 300
    assert "300 of 300 records are no readable clicks" in caplog.text


def test_a_new_group_gets_past_garbage_at_the_head_of_a_backlog(pipeline, clicks):
    run = pipeline()
    run.send_values([b"garbage"] * 3000)
    run.send(clicks)
    run.run()
    assert len(run.dead_letters()) == 3000
    run.output().audit(clicks)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_works_for_input_and_output(pipeline, codec):
    run = pipeline()
    producer = Producer({"bootstrap.servers": run.broker.address, "compression.type": codec})
    for number in range(200):
        producer.produce(run.input, crawler(str(number)))
    producer.flush()
    run.run({"kafka.options.compression_type": codec})
    assert [flag["click_id"] for flag in run.output().flags] == [str(number) for number in range(200)]


def test_a_registry_outage_pauses_and_dead_letters_nothing(pipeline):
    click = json.loads(crawler("avro"))
    fields = [{"name": name, "type": "long" if name == "timestamp" else "string"} for name in click]
    schema = {"type": "record", "name": "Click", "fields": fields}
    answering = threading.Event()

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if answering.is_set() else 503)
            self.end_headers()
            self.wfile.write(json.dumps({"schema": json.dumps(schema)}).encode())

        def log_message(self, *_):
            pass

    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, click)
    run = pipeline()
    run.send_values([b"\0\0\0\0\7" + body.getvalue()])
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        settings = {"input.registry_url": f"http://127.0.0.1:{server.server_port}"}
        with run.running(settings) as stopped_meanwhile:
            until(lambda: stopped_meanwhile.metrics.health.phase is Phase.WAITING)
        with run.running(settings) as worker:
            until(lambda: worker.metrics.health.phase is Phase.WAITING)
            assert worker.metrics.health.alive and not worker.metrics.health.ready and run.lag() == 1
            answering.set()
            run.settle()
            until(lambda: worker.metrics.health.ready)
        server.shutdown()
    assert [flag["click_id"] for flag in run.output().flags] == ["avro"]
    assert not run.dead_letters()
