"""Hourly totals that always agree with the flags that were published.

A replay may judge a click otherwise than the run it repeats, so its verdicts are never counted. The totals
are read back from the output topic, and the few seconds of clicks committed since take the published flags:

    output:  [checkpoint: every open total] … flags … [changed totals] … flags … crash
    input:   ───────────────── in the totals ────────┤ counted   tail   ┤ committed
"""

import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from detector.kafka.reader import Reader, by_row
from detector.kafka.topics import Offsets, Topics
from detector.messages.totals import Ledger
from detector.messages.wire import Message
from detector.service.commit_metadata import TotalsMark
from detector.service.judging import Counted
from detector.service.outbox import output_headers
from detector.service.published_flags import PublishedFlags
from detector.service.recovery import Plan
from detector.settings import Settings
from detector.units import HOUR_US

log = logging.getLogger(__name__)

OPEN_HOURS = 48
_LEAST_OPEN_HOURS = 2
_MOST_LINES = 100_000
_MOST_UNPUBLISHED_CLICKS = 2_000_000
_CHECKPOINT_MESSAGES = 100_000
_CHECKPOINT_MS = 3600_000
_CLOCK_SKEWS_MS = (0, 3600_000)  # a topic may carry the broker's timestamps in place of ours
_BEFORE_ALL_US = -(2**62)


class TotalsStore:
    """The ledger of the partitions that one worker holds."""

    def __init__(self, settings: Settings, plan: Plan, topics: Topics) -> None:
        self._settings, self._plan = settings, plan
        self._shared = settings.service.share_partitions
        self._ledger = Ledger(settings)
        self._marks = {partition: metadata.totals for partition, metadata in plan.metadata.items()}
        self._counted = plan.resume | {partition: mark.counted for partition, mark in self._marks.items()}
        self._open_from_us = _BEFORE_ALL_US
        self._close_before(max((mark.open_from_us for mark in self._marks.values()), default=_BEFORE_ALL_US))
        self._tail_flags = PublishedFlags(self._counted)
        self._parts = self._carry_on(topics)
        self.checkpoint, self.checkpoint_ms, self._messages = "", 0, 0
        self._unpublished_clicks = 0
        self._due = 0.0
        # After a reset nothing says what was published, so the replay counts the hour in progress afresh.
        self._counted |= {partition: plan.replay_from[partition] for partition in plan.moved}

    @property
    def due(self) -> bool:
        """Whether the next transaction should carry totals."""
        waited = self._unpublished_clicks and time.monotonic() >= self._due
        return bool(waited) or self._unpublished_clicks > _MOST_UNPUBLISHED_CLICKS

    def add(self, clicks: Counted) -> None:
        self._unpublished_clicks += len(clicks.frame)
        if not self._shared:
            self._ledger.add(clicks.frame, clicks.verdicts, next(iter(self._parts.values())))
            return
        for partition in np.unique(clicks.partitions).tolist():
            own = _subset(clicks, clicks.partitions == partition)
            self._ledger.add(own.frame, own.verdicts, self._parts[partition])

    def add_replayed(self, clicks: Counted) -> None:
        """Count the clicks that were committed, but are in no published total yet."""
        uncounted = clicks.offsets >= by_row(self._counted, clicks.partitions)
        moved = np.isin(clicks.partitions, list(self._plan.moved))
        if moved.any():
            hours = clicks.frame.get_column("timestamp").fill_null(0).to_numpy() // HOUR_US
            self.add(_subset(clicks, moved & (hours >= (self._plan.clock_us or 0) // HOUR_US)))
        if (uncounted := uncounted & ~moved).any():
            tail = _subset(clicks, uncounted)
            self.add(
                replace(tail, verdicts=self._tail_flags.amended(tail.verdicts, tail.partitions, tail.offsets))
            )

    def publish(self, positions: Offsets, clock_us: int | None) -> list[Message]:
        """The totals to send with the commit of `positions`. It may begin a new `checkpoint`."""
        now_ms = time.time_ns() // 1_000_000
        # Republishing everything now and then bounds how much output a recovery has to read.
        anew = now_ms - self.checkpoint_ms > _CHECKPOINT_MS or self._messages > max(
            _CHECKPOINT_MESSAGES, 10 * len(self._ledger)
        )
        if anew:
            self.checkpoint, self.checkpoint_ms, self._messages = _new_name(), now_ms, 0
        messages = self._ledger.changed(_new_name(), everything=anew)
        self._counted, self._unpublished_clicks, self._tail_flags = positions, 0, PublishedFlags({})
        if clock_us is not None:
            self._forget_old_hours(min(clock_us, now_ms * 1000))
        return messages

    def wait_for_more(self) -> None:
        """Call once totals are committed. Timed from then, slow totals still leave time for flags."""
        self._due = time.monotonic() + self._settings.service.totals_seconds

    def marks(self, messages: int) -> dict[int, TotalsMark]:
        """For a commit that sends this many flags and totals."""
        self._messages += messages
        common = (self._open_from_us, self.checkpoint, self.checkpoint_ms, self._messages)
        return {
            partition: TotalsMark(self._shared, part, self._counted[partition], *common)
            for partition, part in self._parts.items()
        }

    def _forget_old_hours(self, now_us: int) -> None:
        self._close_before(now_us - OPEN_HOURS * HOUR_US)
        if len(self._ledger) > _MOST_LINES:
            self._close_before(now_us - _LEAST_OPEN_HOURS * HOUR_US)
        if len(self._ledger) > _MOST_LINES:
            self._ledger, self._parts = Ledger(self._settings), self._name_parts(_new_name())
            self._ledger.close_before(self._open_from_us)

    def _close_before(self, time_us: int) -> None:
        self._open_from_us = max(self._open_from_us, time_us // HOUR_US * HOUR_US)
        self._ledger.close_before(self._open_from_us)

    def _name_parts(self, series: str | None) -> dict[int, str | None]:
        prefix = f"{series}-" if series else ""
        return {each: f"{prefix}partition-{each}" if self._shared else series for each in self._plan.resume}

    def _carry_on(self, topics: Topics) -> dict[int, str | None]:
        """Load what can be carried on, and name each partition's part. A new part overwrites no total."""
        fresh = self._name_parts(_new_name())
        parts = dict(fresh) if self._plan.recreated else self._name_parts(None)
        by_checkpoint = defaultdict(list)
        for partition, mark in self._marks.items():
            by_checkpoint[mark.checkpoint].append(partition)
        for partitions in by_checkpoint.values():
            mark = self._marks[partitions[0]]
            totals = self._read_back(topics, mark, partitions)
            same_layout = mark.shared == self._shared and (self._shared or len(by_checkpoint) == 1)
            if totals is None or not same_layout:
                named = {partition: fresh[partition] for partition in partitions}
            else:
                named = {partition: self._marks[partition].part for partition in partitions}
                self._ledger.load(totals, set(named.values()))
            parts |= named if self._shared else dict.fromkeys(parts, named[partitions[0]])
        return parts

    def _read_back(self, topics: Topics, mark: TotalsMark, partitions: Collection[int]) -> list[bytes] | None:
        """The totals published since a checkpoint, or None if any are gone. Notes the tail's flags."""
        if not mark.messages:
            return []
        topic = topics.require(self._settings.kafka.output_topic)
        has_tail = any(self._counted[each] < self._plan.resume[each] for each in partitions)
        totals_headers, flag_headers = (output_headers(kind, mark.checkpoint) for kind in ("totals", "flag"))
        with closing(Reader(self._settings.kafka, topic.name, range(topic.partitions))) as reader:
            for skew_ms in _CLOCK_SKEWS_MS:
                totals: list[bytes] = []
                flag_count = 0
                for records in reader.read(
                    topics.first_at(topic, mark.checkpoint_ms - skew_ms), topics.written(topic)
                ):
                    totals += filter(None, records.take(records.has_headers(totals_headers)).values())
                    flags = records.take(records.has_headers(flag_headers))
                    flag_count += len(flags)
                    if has_tail:
                        self._tail_flags.add(flags.values())
                    if len(totals) + flag_count >= mark.messages:
                        return totals
        log.warning(
            "`%s` has lost the latest totals, so those from here on are published as parts of their own",
            topic.name,
        )
        return None


def _new_name() -> str:
    return secrets.token_hex(5)


def _subset(clicks: Counted, rows: NDArray[np.bool_]) -> Counted:
    """A copy, good only for the ledger: its verdicts keep the whole batch's flags."""
    whole = clicks.verdicts
    verdicts = replace(
        whole, verdict=whole.verdict[rows], score=whole.score[rows], unbillable=whole.unbillable[rows]
    )
    arrays = (clicks.partitions[rows], clicks.offsets[rows], clicks.times_ms[rows])
    return Counted(clicks.frame.filter(rows), verdicts, *arrays)
