"""Copying a topic of conversions into the archive, which is also the only record of how far that has come."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing

import polars as pl
from msgspec.structs import replace

from detector.archive.cut import Source, Span
from detector.archive.hiding import Hiding
from detector.archive.store import Store
from detector.archive.writing import append, now_us
from detector.errors import UsageError
from detector.events.kinds import CONVERSION
from detector.files.conversions import with_own_options
from detector.kafka.decoding import RecordDecoder
from detector.kafka.reader import Reader
from detector.kafka.records import Records, joined
from detector.kafka.topics import Offsets, Topic, Topics
from detector.monitoring import catalogue
from detector.monitoring.metrics import Metrics
from detector.service.archive_sources import sources_of
from detector.service.archiver import MOST_ROWS
from detector.service.feed import reached
from detector.service.parse_guard import FEWEST_RECORDS, NEARLY_ALL
from detector.settings import Settings

log = logging.getLogger(__name__)

_POLL_MS = 250
# Conversions are in no hurry, and each batch takes the GIL from the clicks.
_GATHER_SECONDS = 0.5
_NOTICE_SECONDS = 60


class ConversionCopier:
    def __init__(self, settings: Settings, name: str, store: Store, metrics: Metrics) -> None:
        self._settings, self._name, self._store, self._metrics = settings, name, store, metrics
        self._decoder = RecordDecoder(settings.input.for_conversions(), name, kind=CONVERSION)
        self._hiding = Hiding(settings)
        self._next_notice = 0.0
        self._sample = joined([])

    def run(self, stop: threading.Event, to_the_end: bool, on_write: Callable[[], None]) -> None:
        """Until `stop` is set, or with `to_the_end` until the topic's present end. It may be run again.

        Raises `UsageError`, and passes over nothing, while the topic has never had a readable conversion.
        """
        with Topics(self._settings.kafka) as topics:
            while self._copy(topics, topics.require(self._name), stop, to_the_end, on_write):
                log.info("`%s` has changed. Reading it anew", self._name)

    def _copy(
        self,
        topics: Topics,
        topic: Topic,
        stop: threading.Event,
        to_the_end: bool,
        on_write: Callable[[], None],
    ) -> bool:
        """True if the topic has gained partitions, or been replaced."""
        sources = sources_of(self._store, topics, topic, range(topic.partitions), "conversions")
        starts, ends = self._starts(sources, topics.starts(topic)), topics.ends(topic)
        proven = any(span.rows for source in sources.values() for span in source.spans)
        with closing(Reader(self._settings.kafka, topic.name, sources)) as reader:
            reader.seek(starts)

            def is_over() -> bool:
                return stop.is_set() or (to_the_end and reached(reader.positions(), ends))

            held: list[pl.DataFrame] = []
            while True:
                due = time.monotonic() + self._settings.archive.write_seconds
                while not is_over() and time.monotonic() < due and sum(map(len, held)) < MOST_ROWS:
                    if len(fetched := reader.poll(sources, _POLL_MS)):
                        held.append(self._decoded(fetched, sources))
                    if not to_the_end and reached(reader.positions(), reader.ends()):
                        stop.wait(min(_GATHER_SECONDS, due - time.monotonic()))
                rows = pl.concat(held) if any(map(len, held)) else None
                if rows is None or (proven := proven or self._proves_readable(rows)):
                    self._append(rows, sources, starts, reader.positions())
                    held, starts = [], reader.positions()
                on_write()
                if is_over():
                    return False
                if topics.find(topic.name) != topic:
                    return True

    def _starts(self, sources: dict[int, Source], earliest: Offsets) -> Offsets:
        archived = {each: source.spans[-1].end for each, source in sources.items() if source.spans}
        for partition, end in archived.items():
            if end < earliest[partition]:
                self._metrics.count(catalogue.INPUT_GAPS)
                log.error(
                    "%s: offsets %d to %d were lost to retention or deleted before they were archived",
                    *(sources[partition].label, end, earliest[partition] - 1),
                )
        return {each: max(start, archived.get(each, start)) for each, start in earliest.items()}

    def _decoded(self, records: Records, sources: dict[int, Source]) -> pl.DataFrame:
        frame = self._decoder.decode(records).frame
        ids = {partition: source.id for partition, source in sources.items()}
        self._sample = records
        return frame.with_columns(
            partition=records.partitions,
            source=pl.Series(records.partitions).replace_strict(ids),
            position=records.offsets,
            rejected=pl.col("rejection").is_not_null(),
        ).filter(~pl.col("skipped"))

    def _proves_readable(self, rows: pl.DataFrame) -> bool:
        """False while there are too few to tell."""
        rejected = rows.filter("rejected")
        if len(rejected) < NEARLY_ALL * len(rows):
            return True
        if len(rejected) < FEWEST_RECORDS:
            self._tell_of(rejected)
            return False
        why = next(iter(self._decoder.notes(self._sample)), None) or self._hiding.cause(
            rejected["rejection"][0]
        )
        raise UsageError(
            f"{self._name}: {len(rejected):,} of {len(rows):,} records are no readable conversions, so none "
            f"is archived yet: {with_own_options(why)}"
        )

    def _append(
        self, rows: pl.DataFrame | None, sources: dict[int, Source], starts: Offsets, ends: Offsets
    ) -> None:
        if starts == ends:
            return
        stretches = [
            replace(source, spans=(Span(starts[each], ends[each], written_us=now_us()),))
            for each, source in sources.items()
        ]
        added = append(self._store, None if rows is None else self._hiding.conversions(rows), stretches)
        self._metrics.count(catalogue.ARCHIVED, added, "conversions")
        if rows is not None:
            self._metrics.count(catalogue.REJECTED_CONVERSIONS, len(rejected := rows.filter("rejected")))
            self._tell_of(rejected)

    def _tell_of(self, rejected: pl.DataFrame) -> None:
        if len(rejected) and time.monotonic() >= self._next_notice:
            self._next_notice = time.monotonic() + _NOTICE_SECONDS
            partition, offset, cause = rejected.select("partition", "position", "rejection").row(0)
            log.warning(
                "`%s` has unreadable conversions (%d), the first in partition %d at offset %d: %s",
                *(self._name, len(rejected), partition, offset, with_own_options(self._hiding.cause(cause))),
            )
