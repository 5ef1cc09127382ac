"""Short ways to read clicks in tests."""

import json

import numpy as np
from kafka.record.default_records import DefaultRecordBatchBuilder

from detector.events.messages import MessageDecoder
from detector.kafka.records import unpack
from detector.settings.input import InputSettings

NOON = 1_798_891_200_000_000  # 2027-01-02T12:00:00Z
CLICK = {"timestamp": "2027-01-02T12:00:00Z", "ip": "10.0.0.1"}


def spans(values):
    """Dicts are sent as JSON, and None as a null value."""
    values = [json.dumps(value).encode() if isinstance(value, dict) else value for value in values]
    lengths = np.array([-1 if value is None else len(value) for value in values], np.int64)
    sizes = lengths.clip(0)
    return np.frombuffer(b"".join(filter(None, values)), np.uint8), sizes.cumsum() - sizes, lengths


def fetched(messages):
    """As records from a broker. Each message is a value, or a value and its headers."""
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**30)
    for offset, message in enumerate(messages):
        value, headers = message if isinstance(message, tuple) else (message, [])
        value = json.dumps(value).encode() if isinstance(value, dict) else value
        builder.append(offset, NOON // 1000, None, value, headers)
    body = bytes(builder.build())[builder.HEADER_STRUCT.size :]
    return unpack([(0, 0, NOON // 1000, -1, len(messages), len(body), 0)], [body])


def decode(values, decoder=None, record_time_ms=-1, **settings):
    decoder = decoder or MessageDecoder(InputSettings(**settings))
    return decoder.decode(*spans(values), np.full(len(values), record_time_ms))


def read_one(value, **settings):
    return decode([value], **settings).frame.row(0, named=True)


def events(batch, rows=None):
    rows = range(batch.frame.height) if rows is None else rows
    return [json.loads(event) for event in batch.events(np.array(rows, np.int64))]
