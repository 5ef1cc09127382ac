"""Our reader and writer against the stock consumer and librdkafka, on a real broker."""

import random
import socket
from contextlib import closing

import pytest
from confluent_kafka import Producer
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors

from detector.errors import DetectorError, UsageError
from detector.kafka.clients import connect, disconnect, network_of
from detector.kafka.reader import Reader, read_to_end, sample
from detector.kafka.records import joined
from detector.kafka.topics import Topics
from detector.kafka.writer import Writer
from detector.settings.service import KafkaSettings
from tests.broker import free_port
from tests.pipeline import read_committed, until


@pytest.fixture
def settings(broker):
    return KafkaSettings(bootstrap_servers=broker.address)


def extent(settings, name):
    with Topics(settings) as topics:
        topic = topics.require(name)
        return topics.ends(topic), topics.written(topic)


def stock(settings, topic, start, end):
    with closing(connect(KafkaConsumer, settings)) as consumer:
        consumer.assign([place := TopicPartition(topic, 0)])
        consumer.seek(place, start)
        found = []
        while consumer.position(place) < end:
            found += consumer.poll(100).get(place, [])
        return [(each.offset, each.timestamp, each.key, each.value, dict(each.headers)) for each in found]


def ours(settings, topic, start, end):
    with closing(Reader(settings, topic, [0])) as reader:
        records = joined(list(reader.read({0: start}, {0: end})))
    found = zip(records.offsets, records.times_ms, records.keys(), records.values(), strict=True)
    return [(*record, records.headers(row)) for row, record in enumerate(found)]


@pytest.mark.parametrize("stamps", ["CreateTime", "LogAppendTime"])
def test_reads_every_codec_amid_interleaved_and_aborted_transactions(broker, settings, stamps):
    topic, chance = broker.topic(configs={"message.timestamp.type": stamps}), random.Random(0)
    options = {"bootstrap.servers": broker.address, "retry.backoff.ms": 5}
    producers = [
        Producer({**options, "compression.type": codec, "transactional.id": f"{topic}-{codec}"})
        for codec in ("none", "gzip", "snappy", "lz4", "zstd")
    ]
    for producer in producers:
        producer.init_transactions()
        producer.list_topics(topic)
    for round_ in range(2):
        for producer in producers:
            producer.begin_transaction()
        for producer in producers * 2:
            for _ in range(20):
                key, value = (chance.choice([None, b"", chance.randbytes(3) * 60]) for _ in range(2))
                producer.produce(topic, value, key, headers=chance.choice([{}, {"a": b"1", "b": None}]))
            producer.flush()
        for index, producer in enumerate(producers):
            (producer.abort_transaction if (index + round_) % 2 else producer.commit_transaction)()
    until(lambda: extent(settings, topic) == ({0: 410}, {0: 410}))
    assert len(ours(settings, topic, 0, 410)) == 200
    for start in (0, 7, 33, 250):
        assert ours(settings, topic, start, 410) == stock(settings, topic, start, 410)
    assert len(sample(settings, topic, 5)) == 5


def test_what_we_write_lands_where_librdkafka_puts_it(broker, settings):
    mine, theirs = broker.name("mine"), broker.topic(5)
    keys = [b"%d" % (number * 7919 % 300) for number in range(3000)]
    values = [None if number % 50 == 0 else b"%400d" % number for number in range(3000)]
    with Writer(settings, mine, partitions=5, batch_bytes=20_000) as writer:
        writer.write(values[:1000], keys[:1000], range(1, 1001))
        writer.write(values[1000:], keys[1000:], range(1001, 3001))
    producer = Producer(
        {"bootstrap.servers": broker.address, "partitioner": "murmur2", "enable.idempotence": True}
    )
    for time, (key, value) in enumerate(zip(keys, values, strict=True), 1):
        producer.produce(theirs, value, key, timestamp=time)
    producer.flush()

    def held(topic):
        records = read_committed(broker.address, topic)
        return sorted(
            (each.partition(), each.offset(), each.timestamp(), each.key(), each.value()) for each in records
        )

    assert held(mine) == held(theirs)
    assert sum(len(records) for records in read_to_end(settings, mine)) == 3000


def test_an_offset_that_does_not_exist_is_an_error_and_not_skipped(broker, settings):
    with pytest.raises(errors.OffsetOutOfRangeError):
        ours(settings, broker.topic(), 5, 9)


def test_a_write_that_the_broker_refuses_raises(broker, settings):
    topic = broker.topic(configs={"max.message.bytes": "2000"})
    with pytest.raises(DetectorError, match="MessageSizeTooLarge"), Writer(settings, topic) as writer:
        writer.write([b"x" * 5000])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"no_such_option": 1}, "has no such option"),
        ({"isolation_level": "read_uncommitted"}, "sets this option itself"),
        ({"request_timeout_ms": "soon"}, "must be a number"),
    ],
)
def test_bad_options_are_refused_by_name(options, said):
    settings = KafkaSettings(bootstrap_servers=f"127.0.0.1:{free_port()}", options=options)
    with pytest.raises(UsageError, match=f"kafka.options.{next(iter(options))}: .*{said}"):
        connect(KafkaConsumer, settings)


def test_other_options_reach_the_clients_that_know_them(broker):
    options = {"client_rack": "a", "fetch_min_bytes": "7", "linger_ms": 3}
    with closing(
        connect(KafkaConsumer, KafkaSettings(bootstrap_servers=broker.address, options=options))
    ) as consumer:
        assert (consumer.config["client_rack"], consumer.config["fetch_min_bytes"]) == ("a", 7)


@pytest.mark.parametrize("kind", [KafkaAdminClient, KafkaConsumer, KafkaProducer])
def test_hung_and_dead_bootstrap_servers_do_not_fail_the_start(broker, monkeypatch, kind):
    monkeypatch.setattr("random.sample", lambda servers, _: servers)
    with socket.create_server(("127.0.0.1", 0)) as hung:
        servers = f"127.0.0.1:{hung.getsockname()[1]},127.0.0.1:{free_port()},{broker.address}"
        client = connect(kind, KafkaSettings(bootstrap_servers=servers))
        assert len(network_of(client).cluster.brokers()) == 1
        disconnect(client)


def test_with_only_hung_servers_the_start_fails_with_one_line():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        servers = ",".join(f"127.0.0.1:{each.getsockname()[1]}" for each in (one, other))
        with pytest.raises(DetectorError, match=r"cannot reach a Kafka broker \(.*(?i:timed out)"):
            connect(KafkaAdminClient, KafkaSettings(bootstrap_servers=servers, connect_seconds=0.4))
