"""Finding out from an output topic who writes to it.

Every `metrics` message goes to partition 0 with headers that name its group and input. That is a claim, and
the latest committed claim names the owner. Release 0.1.0 left none, only checkpoint names that its group's
metadata holds too.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detector.kafka.headers import last_header
from detector.kafka.packing import encode_headers
from detector.kafka.reader import Reader
from detector.kafka.records import Records
from detector.kafka.topics import Topics
from detector.settings.service import KafkaSettings

_FIRST_SPAN = 256
_LONGEST_SPAN = 1 << 16
# Claims are 10 s apart, or one transaction, so flags that go on for this long without one have none.
_UNCLAIMED_MS = 600_000


class Owner(NamedTuple):
    group: str
    input_topic: str

    def headers(self) -> bytes:
        return encode_headers({"type": "metrics", "group": self.group, "input_topic": self.input_topic})


@dataclass(frozen=True, slots=True)
class OwnerLookup:
    end: int
    """Partition 0 has been looked at up to here."""
    owner: Owner | None = None
    checkpoint: str | None = None
    """Where nobody has claimed the topic: that of its latest flag or totals, if it holds any."""


class _Mark(NamedTuple):
    time_ms: int
    checkpoint: str


def find_owner(settings: KafkaSettings, topics: Topics) -> OwnerLookup:
    topic = topics.require(settings.output_topic)
    starts, ends = topics.starts(topic), topics.ends(topic)
    if not (used := [partition for partition in sorted(ends) if starts[partition] < ends[partition]]):
        return OwnerLookup(ends[0])
    latest: dict[int, _Mark] = {}
    with closing(Reader(settings, topic.name, used)) as reader:
        for partition in used:
            for start, end in _backwards(starts[partition], ends[partition]):
                claims, marks = [], []
                for records in reader.read({partition: start}, {partition: end}):
                    claims += claims_in(records) if partition == 0 else []
                    marks += _last_mark(records)
                if claims:
                    return OwnerLookup(ends[0], claims[-1])
                if marks:
                    age_ms = latest.setdefault(partition, marks[-1]).time_ms - marks[-1].time_ms
                    if partition != 0 or age_ms > _UNCLAIMED_MS:
                        break
    return OwnerLookup(ends[0], None, max(latest.values()).checkpoint if latest else None)


def claims_in(records: Records) -> list[Owner]:
    found = (records.headers(row) for row in np.flatnonzero(last_header(records, "group")[1] >= 0).tolist())
    return [
        Owner(_text(headers["group"]), _text(headers.get("input_topic")))
        for headers in found
        if headers.get("type") == b"metrics"
    ]


def _last_mark(records: Records) -> list[_Mark]:
    rows = np.flatnonzero(last_header(records, "checkpoint")[1] >= 0)[-1:].tolist()
    return [_Mark(int(records.times_ms[row]), _text(records.headers(row)["checkpoint"])) for row in rows]


def _backwards(start: int, end: int) -> Iterator[tuple[int, int]]:
    span = _FIRST_SPAN
    while end > start:
        yield max(start, end - span), end
        end, span = end - span, min(2 * span, _LONGEST_SPAN)


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")
