"""A report's data, from what `detector run` has published."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

import msgspec
import numpy as np
import polars as pl

from detector.billing.period import Period
from detector.errors import UsageError
from detector.kafka.failures import explained
from detector.kafka.reader import read_to_end
from detector.kafka.topics import MissingTopic, Topics
from detector.messages.findings import FindingMessage
from detector.messages.flags import Flag
from detector.messages.incidents import IncidentMessage
from detector.messages.totals import Totals
from detector.messages.wire import SCHEMA, encode, iso_time
from detector.published.currency import ReportCurrency
from detector.published.retention import Clock, Retained
from detector.report.wording import bounds, counted, moment
from detector.results.data import ReportData
from detector.results.origin import Origin
from detector.settings.service import KafkaSettings

_TOTALS_AT_ONCE = 20_000

_Message = Flag | IncidentMessage | Totals | Clock | FindingMessage
_decode = msgspec.json.Decoder(_Message).decode
_decode_totals = msgspec.json.Decoder(Totals).decode


def read_topic(
    settings: KafkaSettings, hours: Period, data: ReportData, rates: Mapping[str, float]
) -> Origin:
    """Fill `data` from the output topic and its dead letters. Totals are hourly, so `hours` must be whole.

    A period that reaches into what retention has removed is refused; one with no start begins after it.
    """
    topic, notes = settings.output_topic, []
    cut = _cut_partitions(settings, topic)
    if cut and hours.start_us is None:
        retained = Retained(cut)
        for messages in _messages(settings):
            for message in messages:
                retained.add(*message)
        hours = Period(_whole_start(topic, hours, retained), hours.end_us)
        notes.append(
            f"Retention has removed the start of the topic, so clicks before "
            f"{moment(hours.start_us or 0)} UTC are left out: their hours may not be whole."
        )
    retained = Retained(cut)
    hours_held, foreign = _gather(
        settings, hours, data, retained if cut else None, ReportCurrency(rates, topic)
    )
    if cut:
        _whole_start(topic, hours, retained)
    if not any(map(hours.holds, hours_held)):
        held = f"Its hours run from {min(hours_held)} to {max(hours_held)}" if hours_held else ""
        raise UsageError(f"{topic}: no totals {bounds(hours)}. {held or 'Does `detector run` write to it?'}")

    notes.append(f"This covers whole hours, {bounds(hours)}.")
    if hours.start_us is not None and hours.first < min(hours_held):
        notes.append(f"The topic has no totals before {min(hours_held)}.")
    if hours.bounded:
        notes.append("An incident that reaches into that period is shown whole.")
    if foreign:
        notes.append(f"Left out: {counted(foreign, 'message')} that this version did not write.")
    with suppress(MissingTopic):
        notes += _read_dead_letters(settings, hours, data)
    return Origin(f"Kafka topic {topic}", notes=notes)


def _cut_partitions(settings: KafkaSettings, name: str) -> list[int]:
    with explained(settings), Topics(settings) as topics:
        return [partition for partition, start in topics.starts(topics.require(name)).items() if start > 0]


def _whole_start(topic: str, hours: Period, retained: Retained) -> int:
    """Where the period starts, which must be in the part of the topic that is whole."""
    whole_us = retained.whole_from_us()
    start_us = whole_us if hours.start_us is None else hours.start_us
    mend = "scan the clicks' logs, and keep the topic for longer (retention.ms, retention.bytes)"
    if whole_us is None or start_us is None or not retained.has_totals_from(whole_us):
        raise UsageError(
            f"{topic}: retention has removed messages, and no hour that is left is known to be whole. "
            f"Wait for the next hour of clicks, or {mend}"
        )
    if start_us < whole_us or (hours.end_us is not None and hours.end_us <= whole_us):
        raise UsageError(
            f"{topic}: retention has removed messages, so the totals {bounds(hours)} may be too low. "
            f"The topic is whole with --from {iso_time(whole_us).replace(':00.000Z', 'Z')} or later. "
            f"For earlier hours, {mend}"
        )
    return start_us


def _messages(settings: KafkaSettings) -> Iterator[list[tuple[_Message | None, int, int]]]:
    """Each message, or None for one that is not ours, with its partition and when it was written."""
    for records in read_to_end(settings, settings.output_topic):
        found = zip(records.values(), records.partitions.tolist(), records.times_ms.tolist(), strict=True)
        yield [(_message(value), partition, written_ms) for value, partition, written_ms in found if value]


def _message(value: bytes) -> _Message | None:
    try:
        message: _Message = _decode(value)
    except (ValueError, RecursionError):
        return None
    return message if message.schema == SCHEMA else None


def _gather(
    settings: KafkaSettings,
    hours: Period,
    data: ReportData,
    retained: Retained | None,
    currency: ReportCurrency,
) -> tuple[set[str], int]:
    """Returns all the hours that the topic has totals for, and how many of its messages are not ours."""
    # Held as bytes, which take less memory.
    latest: dict[tuple[str | None, str, str | None], bytes] = {}
    hours_held, foreign = set(), 0
    for messages in _messages(settings):
        flags, cases = [], []
        for message, partition, written_ms in messages:
            if retained:
                retained.add(message, partition, written_ms)
            if message is None:
                foreign += 1
            elif isinstance(message, Flag) and hours.holds(message.timestamp):
                flags.append(currency.converted(message))
            elif isinstance(message, IncidentMessage) and hours.overlaps(message):
                cases.append(currency.converted(message))
            elif isinstance(message, Totals):
                hours_held.add(message.hour)
                if hours.holds(message.hour) and data.concerns(message.publisher_id):
                    latest[message.publisher_id, message.hour, message.part] = encode(
                        currency.converted(message)
                    )
        data.incidents.upsert(cases)
        data.add_flags(flags)
    values = iter(latest.values())
    while some := list(islice(values, _TOTALS_AT_ONCE)):
        data.add_totals([_decode_totals(value) for value in some])
    return hours_held, foreign


def _read_dead_letters(settings: KafkaSettings, hours: Period, data: ReportData) -> list[str]:
    """An unreadable record has no event time, so the broker's time places it. Returns any notes."""
    doubtful = set(_cut_partitions(settings, settings.dead_letter_topic))
    for records in read_to_end(settings, settings.dead_letter_topic):
        times_us = records.times_ms * 1000
        doubtful -= set(records.partitions[times_us < (hours.start_us or 0)].tolist())
        within = (times_us >= (hours.start_us or 0)) & (times_us < (hours.end_us or 2**62))
        places, causes = [], []
        for row in np.flatnonzero(within).tolist():
            headers = records.headers(row)
            topic, partition, offset, cause = (
                (headers.get(name) or b"?").decode(errors="replace")
                for name in ("topic", "partition", "offset", "cause")
            )
            places.append(f"{topic}, partition {partition}, offset {offset}")
            causes.append(cause)
        data.add_rejections(pl.Series(places, dtype=pl.String), pl.Series(causes, dtype=pl.String))
    return ["Retention has removed dead letters, so more records may have been rejected."] if doubtful else []
