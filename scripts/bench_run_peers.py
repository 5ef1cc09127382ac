"""The consumers that `bench_run.py` times beside ours: PEER BROKER TOPIC COUNT GROUP.

Each runs in a process of its own, imports only what it needs, and yields how many records it has just
handled. Prints the records handled after the first poll, and the seconds that they took.
"""

import io
import json
import sys
import tempfile
import time
from collections import Counter

TEXTS = "ip", "device_id", "click_id", "user_agent", "publisher_id", "campaign_id", "country", "referrer"
AVRO_SCHEMA = {
    "type": "record",
    "name": "Click",
    "fields": [
        {"name": "timestamp", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "impression_time", "type": ["null", "long"]},
        *({"name": name, "type": ["null", "string"]} for name in TEXTS),
        {"name": "cost", "type": ["null", "double"]},
    ],
}
# Confluent's framing: a zero, then the schema's id.
AVRO_PREFIX = b"\0" + (1).to_bytes(4, "big")


def librdkafka_polls(broker, topic, group):
    from confluent_kafka import Consumer

    # Without the short back-off, librdkafka pauses for a second whenever its queue is full.
    options = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.queue.backoff.ms": 5}
    consumer = Consumer({"bootstrap.servers": broker, "group.id": group, **options})
    consumer.subscribe([topic])
    while True:
        yield consumer.consume(10_000, 0.02)


def kafka_python_polls(broker, topic, group):
    from kafka import KafkaConsumer

    consumer = KafkaConsumer(topic, bootstrap_servers=broker, group_id=group, auto_offset_reset="earliest")
    while True:
        yield [record for records in consumer.poll(100).values() for record in records]


def bare(*source, loads=json.loads):
    for messages in librdkafka_polls(*source):
        for message in messages:
            loads(message.value())
        yield len(messages)


def bare_orjson(*source):
    import orjson

    return bare(*source, loads=orjson.loads)


def bare_fastavro(*source):
    from fastavro import parse_schema, schemaless_reader

    schema, skip = parse_schema(AVRO_SCHEMA), len(AVRO_PREFIX)
    return bare(*source, loads=lambda value: schemaless_reader(io.BytesIO(value[skip:]), schema))


def kafka_python(*source):
    return map(len, kafka_python_polls(*source))


def recipe(*source):
    """json.loads, dict counters, and scikit-learn's forest on each poll. Trains once; writes nothing."""
    from sklearn.ensemble import IsolationForest

    counters = {field: Counter() for field in ("ip", "device_id", "publisher_id", "campaign_id")}
    forest, training = None, []
    for records in kafka_python_polls(*source):
        rows = []
        for record in records:
            click = json.loads(record.value)
            for field, counter in counters.items():
                counter[click[field]] += 1
            rows.append([counter[click[field]] for field, counter in counters.items()])
        if forest is None:
            training += rows
            if len(training) >= 2000:
                forest = IsolationForest(random_state=0).fit(training)
        elif rows:
            forest.predict(rows)
        yield len(records)


def quix(broker, topic, count, group, stopwatch):
    """Exactly once, with one counter for each key. It owns the loop, so it calls the stopwatch itself."""
    from quixstreams import Application

    def counted(_click, state):
        state.set("clicks", state.get("clicks", 0) + 1)
        stopwatch.add(1)

    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            broker,
            consumer_group=group,
            auto_offset_reset="earliest",
            processing_guarantee="exactly-once",
            consumer_extra_config={"fetch.queue.backoff.ms": 5},
            state_dir=folder,
            loglevel="ERROR",
        )
        app.dataframe(app.topic(topic)).update(counted, stateful=True)
        app.run(count=count, collect=False)


class Stopwatch:
    """Starts when the first records have been handled."""

    def __init__(self):
        self.records = self._first = 0
        self._start = 0.0

    def add(self, records):
        if not self.records:
            self._first, self._start = records, time.perf_counter()
        self.records += records

    def reading(self):
        return self.records - self._first, time.perf_counter() - self._start


def main(peer, broker, topic, count, group):
    stopwatch = Stopwatch()
    if peer == "quix":
        quix(broker, topic, int(count), group, stopwatch)
    else:
        peers = {each.__name__: each for each in (bare, bare_orjson, bare_fastavro, kafka_python, recipe)}
        for records in peers[peer](broker, topic, group):
            stopwatch.add(records)
            if stopwatch.records >= int(count):
                break
    print(json.dumps(stopwatch.reading()))


if __name__ == "__main__":
    main(*sys.argv[1:])
