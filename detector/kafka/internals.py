"""Every private name of kafka-python that the detector uses, and the check that they still exist."""

from collections.abc import Callable
from functools import cache
from typing import Any

import kafka
from kafka import KafkaConsumer, KafkaProducer
from kafka.consumer.fetcher import Fetcher
from kafka.net.transport import KafkaTCPTransport
from kafka.producer.record_accumulator import RecordAccumulator
from kafka.producer.sender import Sender
from kafka.protocol.parser import KafkaProtocol
from kafka.util import Timer

from detector.errors import DetectorError

PRIVATE_NAMES = {
    KafkaConsumer: ("_coordinator", "_fetcher", "_poll_once", "_subscription"),
    Fetcher: ("_parse_fetched_data",),
    KafkaProducer: ("_accumulator", "_sender", "_transaction_manager"),
    Sender: ("_can_split",),
    RecordAccumulator: ("_batches", "_incomplete", "_tp_lock"),
    KafkaTCPTransport: ("_sock", "_sock_recv"),
    KafkaProtocol: ("_process_response",),
}

Receive = Callable[[], tuple[Any, Exception | None]]


@cache
def check_library() -> None:
    """Overwriting a name that has gone would fail in silence, and reading one in the middle of a commit."""
    missing = [
        f"{owner.__name__}.{name}"
        for owner, names in PRIVATE_NAMES.items()
        for name in names
        if not hasattr(owner, name) and name not in owner.__init__.__code__.co_names
    ]
    if missing:
        raise DetectorError(
            f"kafka-python {kafka.__version__} lacks {', '.join(missing)}, which the detector needs. "
            "Install the version that constraints.txt names"
        )


def coordinator(consumer: Any) -> Any:
    """The consumer's own `poll` would fetch records as well as keep up its membership."""
    return consumer._coordinator


def fetcher(consumer: Any) -> Any:
    return consumer._fetcher


def poll_once(consumer: Any, timeout_ms: int, max_records: int) -> Any:
    """Unlike `poll`, this returns at the first response, even one without records."""
    return consumer._poll_once(Timer(timeout_ms), max_records)


def position(consumer: Any, partition: Any) -> int:
    """Unlike the consumer's own `position`, this never waits for the broker."""
    return int(consumer._subscription.assignment[partition].position.offset)


def after_parsing(consumer: Any, hook: Callable[[Any, Any], None]) -> None:
    """Call `hook` with each partition's part of a fetch, and the `PartitionRecords` made of it or None."""
    parse = consumer._fetcher._parse_fetched_data

    def parse_and_tell(fetch: Any) -> Any:
        hook(fetch, records := parse(fetch))
        return records

    consumer._fetcher._parse_fetched_data = parse_and_tell


def transactions(producer: Any) -> Any:
    """The producer's own transaction methods wait without a deadline."""
    return producer._transaction_manager


def never_split(producer: Any) -> None:
    """The library would split a batch that is too large, and never report on it again."""
    producer._sender._can_split = lambda *_: False


def enqueue(producer: Any, batch: Any) -> None:
    accumulator = producer._accumulator
    with accumulator._tp_lock(batch.topic_partition):
        accumulator._incomplete.add(batch)
        accumulator._batches[batch.topic_partition].append(batch)


def socket_of(transport: Any) -> Any:
    return transport._sock


def replace_reads(transport: Any, replace: Callable[[Receive], Receive]) -> None:
    """What the new function reads goes to the parser's `receive_bytes`."""
    transport._sock_recv = replace(transport._sock_recv)


def parse_response(parser: Any, response: Any) -> Any:
    return parser._process_response(response)
