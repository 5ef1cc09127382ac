"""The backlogs that `bench_run.py` drains: simulated clicks in several encodings, kept between runs."""

import io
import json
import threading
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import polars as pl
from bench_run_peers import AVRO_PREFIX, AVRO_SCHEMA
from bench_run_rig import PARTITIONS, clicks, say
from confluent_kafka import Consumer, Producer, TopicPartition

from detector.simulation import json_values
from detector.simulation.formats import with_times

NESTING = {
    "context": {"ip": "ip", "userAgent": "user_agent", "deviceId": "device_id", "country": "country"},
    "ad": {
        "publisher": "publisher_id",
        "campaign": "campaign_id",
        "shownAt": "impression_time",
        "cost": "cost",
    },
}
NESTED_MAP = tuple(
    f"input.map.{name}={parent}.{child}"
    for parent, children in NESTING.items()
    for child, name in children.items()
)


def nested_json(frame):
    objects = {parent: pl.struct(**children) for parent, children in NESTING.items()}
    event = pl.struct("timestamp", "click_id", "referrer", **objects).struct.json_encode()
    return with_times(frame, "iso").select(event.cast(pl.Binary)).to_series().to_list()


def avro(frame):
    schema, values = fastavro.parse_schema(AVRO_SCHEMA), []
    for click in with_times(frame, "epoch").iter_rows(named=True):
        value = io.BytesIO()
        fastavro.schemaless_writer(value, schema, click)
        values.append(AVRO_PREFIX + value.getvalue())
    return values


@dataclass(frozen=True)
class Backlog:
    name: str
    encode: Callable[[pl.DataFrame], list[bytes]] = json_values
    fraud_share: float = 0.016  # double clicks and copies bring the flagged share to about 3%
    size: float = 1
    """As a share of --clicks."""
    producer: dict = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    """What the detector must be told to read it."""

    def count(self, full):
        return round(full * self.size)

    def topic(self, full, seed):
        return f"backlog-{self.name}-{self.count(full)}-{seed}"


def fill(broker, backlogs, full, seed, again=False):
    """Send whichever backlogs the broker does not already hold whole."""
    batches = {}
    for backlog in backlogs:
        topic = backlog.topic(full, seed)
        if topic in broker.topics():
            if not again and length(broker, topic) == backlog.count(full):
                continue
            broker.delete([topic])
        broker.create(topic)
        batches.setdefault((backlog.count(full), backlog.fraud_share), {})[topic] = backlog
    for (count, fraud_share), topics in batches.items():
        say(f"Sending {', '.join(topics)}")
        _send(broker, topics, clicks(count, seed, fraud_share))
        assert all(length(broker, topic) == count for topic in topics), "the broker did not take every click"


def length(broker, topic):
    with closing(Consumer({**broker.client, "group.id": "bench"})) as consumer:
        spans = [consumer.get_watermark_offsets(TopicPartition(topic, n), 30) for n in range(PARTITIONS)]
    return sum(end - start for start, end in spans)


def _send(broker, topics, frames):
    """Through librdkafka, keyed by address, in record batches of 64 KiB."""
    common = {
        **broker.client,
        "batch.size": 64 << 10,
        "linger.ms": 200,
        "enable.idempotence": True,
        "delivery.report.only.error": True,
    }
    producers = {topic: Producer(common | backlog.producer) for topic, backlog in topics.items()}
    for frame in (part for whole in frames for part in whole.iter_slices(90_000)):
        keys, times = frame["ip"].to_list(), (frame["timestamp"] // 1000).to_list()
        encoded = {encode: encode(frame) for encode in {backlog.encode for backlog in topics.values()}}
        for topic, producer in producers.items():
            produce = producer.produce
            for value, key, time_ms in zip(encoded[topics[topic].encode], keys, times, strict=True):
                produce(topic, value, key, timestamp=time_ms)
            producer.flush()


@contextmanager
def schema_registry():
    """Gives the address of a registry that holds the one Avro schema."""

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"schema": json.dumps(AVRO_SCHEMA)}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
