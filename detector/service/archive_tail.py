"""The clicks that were committed, but that their worker did not live to archive.

    input:  ──────── archived ────────┤ start    tail    ┤ committed
    output:                  … flags … written_us … flags … crash

The replay reads the tail again, and it is archived with the flags that were published for it.
"""

import logging
from contextlib import closing
from dataclasses import replace

from detector.archive.cut import Source
from detector.archive.writing import now_us
from detector.kafka.headers import has_header
from detector.kafka.reader import Reader
from detector.kafka.topics import Offsets, Topics
from detector.service.judging import Counted
from detector.service.published_flags import PublishedFlags
from detector.service.recovery import Plan
from detector.settings.service import KafkaSettings

log = logging.getLogger(__name__)

_CLOCK_SKEW_MS = 60_000  # among workers and brokers
_MOST_FLAGS = 500_000  # about a kilobyte each


class ArchiveTail:
    def __init__(
        self, settings: KafkaSettings, topics: Topics, plan: Plan, sources: dict[int, Source]
    ) -> None:
        self.starts = plan.archived
        self._flags: PublishedFlags | None = PublishedFlags(plan.archived)
        behind = {each: start for each, start in plan.archived.items() if start < plan.resume[each]}
        self.written_us = now_us()
        """All the flags that the archive lacks are published after this."""
        if not behind:
            return
        length = sum(plan.resume[each] - start for each, start in behind.items())
        log.info("Archiving %s records that were judged before this start", f"{length:,}")
        self.written_us = min(
            max(span.written_us for span in sources[each].spans if span.end <= start)
            for each, start in behind.items()
        )
        self._flags = _read_back(settings, topics, behind, self.written_us // 1000 - _CLOCK_SKEW_MS)
        if self._flags is None:
            log.warning(
                "The flags published for them are too old or too many to read back, so they are archived "
                "with the verdicts of this replay"
            )

    def as_published(self, clicks: Counted) -> Counted:
        if self._flags is None:
            return clicks
        return replace(
            clicks, verdicts=self._flags.amended(clicks.verdicts, clicks.partitions, clicks.offsets)
        )


def _read_back(
    settings: KafkaSettings, topics: Topics, starts: Offsets, since_ms: int
) -> PublishedFlags | None:
    topic, flags = topics.require(settings.output_topic), PublishedFlags(starts)
    kept_ms = int(topics.config(topic.name, "retention.ms") or -1)
    if 0 <= kept_ms < now_us() // 1000 - since_ms - _CLOCK_SKEW_MS:
        return None
    with closing(Reader(settings, topic.name, range(topic.partitions))) as reader:
        for records in reader.read(topics.first_at(topic, since_ms), topics.written(topic)):
            flags.add(records.take(has_header(records, "type", b"flag")).values())
            if len(flags) > _MOST_FLAGS:
                return None
    return flags
