"""Findings from what `detector run` has published."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import msgspec
import numpy as np
import polars as pl

from detector.errors import UsageError
from detector.kafka.reader import read_to_end
from detector.kafka.topics import MissingTopic
from detector.messages.flags import Flag
from detector.messages.incidents import Case
from detector.messages.totals import Totals
from detector.messages.wire import SCHEMA, iso_time
from detector.report.findings import Findings
from detector.report.page import Origin
from detector.report.wording import counted, moment
from detector.settings.service import KafkaSettings

_TOTALS_AT_ONCE = 20_000


class _Metrics(msgspec.Struct, tag_field="type", tag="metrics"):
    schema: int


_decode = msgspec.json.Decoder(Flag | Case | Totals | _Metrics).decode


@dataclass(frozen=True)
class Hours:
    """Whole hours of event time, since totals are hourly. The end is left out; None is no bound."""

    start_us: int | None
    end_us: int | None

    def __str__(self) -> str:
        start = "the topic's start" if self.start_us is None else f"{moment(self.start_us)} UTC"
        end = "the topic's end" if self.end_us is None else f"{moment(self.end_us)} UTC"
        return f"from {start} to {end}"


def read_findings(settings: KafkaSettings, hours: Hours, findings: Findings) -> Origin:
    """Fill `findings` from the output topic and its dead letters."""
    # Messages write times so that they sort as text.
    start = "" if hours.start_us is None else iso_time(hours.start_us)
    end = "~" if hours.end_us is None else iso_time(hours.end_us)
    latest: dict[tuple[str | None, str, str | None], bytes] = {}
    hours_held, foreign = set(), 0
    for records in read_to_end(settings, settings.output_topic):
        flags, cases = [], []
        for value in filter(None, records.values()):
            try:
                message = _decode(value)
            except (ValueError, RecursionError):
                message = None
            if message is None or message.schema != SCHEMA:
                foreign += 1
            elif isinstance(message, Flag) and start <= message.timestamp < end:
                flags.append(message)
            elif isinstance(message, Case) and message.start < end and message.end >= start:
                cases.append(message)
            elif isinstance(message, Totals):
                hours_held.add(message.hour)
                if start <= message.hour < end and findings.concerns(message.publisher_id):
                    latest[message.publisher_id, message.hour, message.part] = value
        findings.casebook.add_cases(cases)
        findings.add_flags(flags)

    if not any(start <= hour < end for hour in hours_held):
        held = f"Its hours run from {min(hours_held)} to {max(hours_held)}" if hours_held else ""
        raise UsageError(
            f"{settings.output_topic}: no totals {hours}. {held or 'Does `detector run` write to it?'}"
        )
    values = iter(latest.values())
    while some := list(islice(values, _TOTALS_AT_ONCE)):
        findings.add_totals([_decode(value) for value in some])

    notes = [f"Totals are hourly, so this covers whole hours, {hours}."]
    if hours != Hours(None, None):
        notes.append("An incident that reaches into that period is shown whole.")
    if foreign:
        notes.append(f"Left out: {counted(foreign, 'message')} that this version did not write.")
    with suppress(MissingTopic):
        _read_dead_letters(settings, hours, findings)
    return Origin(f"Kafka topic {settings.output_topic}", notes=notes)


def _read_dead_letters(settings: KafkaSettings, hours: Hours, findings: Findings) -> None:
    """An unreadable record has no event time, so the broker's time places it."""
    for records in read_to_end(settings, f"{settings.output_topic}.dead"):
        times_us = records.times_ms * 1000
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
        findings.add_rejections(pl.Series(places, dtype=pl.String), pl.Series(causes, dtype=pl.String))
