"""How a worker that is given partitions gets its state: one path for a start, a takeover and an error.

log start      replay_from              resume            end
    |--------------|---------------------|-----------------|
                   snapshot or horizon   committed offset
                    replayed in silence   judged and published
"""

import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from detector.archive.cut import Source
from detector.engine.core import Engine
from detector.kafka.topics import Commit, Offsets, Topic, Topics
from detector.service.commit_metadata import CommitMetadata, read_metadata
from detector.service.seeking import Seeker
from detector.service.snapshot_file import Snapshot, Unusable
from detector.service.snapshots import Snapshots
from detector.settings.service import ServiceSettings
from detector.units import HOUR_US

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Plan:
    resume: Offsets = field(default_factory=dict)
    replay_from: Offsets = field(default_factory=dict)
    ends: Offsets = field(default_factory=dict)
    metadata: dict[int, CommitMetadata] = field(default_factory=dict)
    """Only those that still describe their partition."""
    moved: set[int] = field(default_factory=set)
    """Partitions whose offsets something else has set."""
    recreated: bool = False
    chosen: bool = False
    """Whether `resume` differs from what the next start would find, until it is committed."""
    first_partitions: int = 0
    proven: bool = False
    clock_us: int | None = None
    """The event time at `resume`, where there is anything before it."""
    archived: Offsets = field(default_factory=dict)
    """The archive lacks the clicks from here on."""


class Recovery:
    """`report_gap` is told whenever the stream does not simply go on from where the group left it."""

    def __init__(
        self,
        settings: ServiceSettings,
        topics: Topics,
        topic: Topic,
        seeker: Seeker,
        report_gap: Callable[[str], None],
    ) -> None:
        self._settings, self._topic, self._seeker, self._report_gap = settings, topic, seeker, report_gap
        self._starts, self._written = topics.starts(topic), topics.written(topic)
        self._others = [mark for mark in map(read_metadata, topics.committed(topic).values()) if mark]
        self.plan = Plan(ends=topics.ends(topic))

    def run(
        self,
        partitions: Collection[int],
        committed: Mapping[int, Commit],
        snapshots: Snapshots,
        blank_engine: Callable[[], Engine],
        recreated: bool,
        archived: Mapping[int, Source],
    ) -> tuple[Plan, Engine]:
        """Decide where to resume, and give the engine as it stands at `replay_from`."""
        engine = blank_engine()
        try:
            snapshot: Snapshot | Unusable = snapshots.load()
        except Unusable as why:
            snapshot = why
        self.plan.recreated = recreated
        if isinstance(snapshot, Snapshot) and not committed and not self._others and not recreated:
            self._notice_forgotten_group(snapshot)
        self._find_resume(partitions, committed)
        self.plan.archived = {each: self._archived_to(each, archived.get(each)) for each in partitions}
        try:
            if isinstance(snapshot, Unusable):
                raise snapshot
            self._restore(snapshot, snapshots, engine)
        except Unusable as why:
            engine = blank_engine() if why.__cause__ else engine
            self._rebuild(why, first_start=not committed and not isinstance(snapshot, Snapshot))
        for partition, metadata in self.plan.metadata.items():
            # Clicks that no published total includes yet must be seen again, whatever the horizon.
            earliest = min(
                self.plan.replay_from[partition], metadata.totals.counted, self.plan.archived[partition]
            )
            self.plan.replay_from[partition] = max(earliest, self._starts[partition])
        return self.plan, engine

    def _notice_forgotten_group(self, snapshot: Snapshot) -> None:
        if snapshot.origin.topic_id != self._topic.id:
            self.plan.recreated = True
            self._report_gap(f"The topic `{self._topic.name}` was recreated. Reading it from its start")
        else:
            self._report_gap(
                "The group has no offsets, though a snapshot shows that it had: they were reset, deleted or "
                f"have expired. Starting as a new group, from {self._settings.start}"
            )

    def _find_resume(self, partitions: Collection[int], committed: Mapping[int, Commit]) -> None:
        plan = self.plan
        plan.first_partitions = min(
            [self._topic.partitions, *(mark.first_partitions for mark in self._others)]
        )
        plan.proven = any(mark.proven for mark in self._others)
        for partition in sorted(partitions):
            commit = committed.get(partition)
            plan.resume[partition] = self._checked(partition, commit) if commit else self._starts[partition]
        plan.proven |= bool(plan.moved)
        plan.chosen = (
            plan.recreated
            or bool(plan.moved)
            or any(commit.offset != plan.resume[partition] for partition, commit in committed.items())
        )
        new = [each for each in partitions if each not in committed and each < plan.first_partitions]
        if new and not plan.recreated and (start := self._settings.start) != "earliest":
            ends = _only(plan.ends, new)
            if isinstance(start, datetime):
                ends = self._seeker.first_at(round(start.timestamp() * 1e6), _only(self._starts, new), ends)
            plan.resume |= ends
            plan.chosen = True
        clocks = [mark.clock_us for mark in plan.metadata.values() if mark.clock_us is not None]
        if clocks:
            plan.clock_us = min(clocks)
        elif self._has_past():
            plan.clock_us = self._seeker.time_before(self._starts, plan.resume)

    def _checked(self, partition: int, commit: Commit) -> int:
        """The offset to resume at, given the committed one."""
        place = f"`{self._topic.name}` partition {partition}"
        metadata, start = read_metadata(commit), self._starts[partition]
        end, same_topic = self._written[partition], metadata and metadata.topic_id == self._topic.id
        # Old brokers give topics no id, which leaves only the offsets to go by.
        if (metadata and not same_topic) or (commit.offset > end and not self._topic.id):
            self.plan.recreated = True
            self._report_gap(f"{place}: the topic was recreated. Reading it from its start")
            return start
        if metadata and metadata.offset == commit.offset:
            self.plan.metadata[partition] = metadata
        else:
            self.plan.moved.add(partition)
            self._report_gap(
                f"{place}: the group's offset was reset to {commit.offset}. Clicks that it skips are never "
                "flagged, and those it goes back over are flagged again"
            )
        if commit.offset < start:
            self._report_gap(
                f"{place}: offsets {commit.offset} to {start - 1} ({start - commit.offset} records) were "
                "lost to retention or deleted before they were judged. Going on from the first that is left"
            )
        if commit.offset > end:
            self._report_gap(
                f"{place}: the committed offset {commit.offset} lies past the end, {end}. If the broker "
                "has lost records, those written since are not judged. Going on from the end"
            )
        return min(max(commit.offset, start), end)

    def _archived_to(self, partition: int, source: Source | None) -> int:
        """An archive that is new to a partition begins where the group stands, as after a reset."""
        resume = self.plan.resume[partition]
        ends = [span.end for span in source.spans if span.start <= resume] if source else []
        if not ends or partition not in self.plan.metadata:
            return resume
        if ends[-1] < self._starts[partition] <= self.plan.metadata[partition].offset:
            self._report_gap(
                f"`{self._topic.name}` partition {partition}: offsets {ends[-1]} to "
                f"{self._starts[partition] - 1} were lost to retention or deleted before they were archived"
            )
        return min(max(ends[-1], self._starts[partition]), resume)

    def _restore(self, snapshot: Snapshot, snapshots: Snapshots, engine: Engine) -> None:
        plan, origin = self.plan, snapshot.origin
        if not snapshots.fits(engine, origin.fingerprint):
            raise Unusable("was made with other settings or by another release")
        if origin.topic_id != self._topic.id or plan.recreated:
            raise Unusable("is of an earlier topic of the same name")
        if plan.moved or any(
            offset > plan.resume.get(partition, -1) or partition not in plan.metadata
            for partition, offset in origin.offsets.items()
        ):
            raise Unusable("does not match the group's offsets")
        if any(offset > plan.archived[partition] for partition, offset in origin.offsets.items()):
            raise Unusable("is ahead of the archive")
        if (horizon := self._horizon_us()) and origin.clock_us and origin.clock_us < horizon - HOUR_US:
            raise Unusable("is older than a rebuild reaches")
        try:
            engine.restore_state(snapshot.arrays)
        except (KeyError, ValueError) as error:
            raise Unusable("does not fit this release's tables") from error
        for partition in plan.resume:
            plan.replay_from[partition] = max(origin.offsets.get(partition, 0), self._starts[partition])
        log.info("Restored the snapshot; replaying %s records since", f"{self._replay_length():,}")

    def _rebuild(self, why: Unusable, first_start: bool) -> None:
        plan, starts = self.plan, _only(self._starts, self.plan.resume)
        horizon = self._horizon_us()
        plan.replay_from = self._seeker.first_at(horizon, starts, plan.resume) if horizon else starts
        length = f"{self._replay_length():,}"
        if not first_start:
            log.warning("The snapshot %s. Rebuilding state from the topic: replaying %s records", why, length)
        elif self._has_past():
            log.info("Warming up on %s earlier records, which are not flagged", length)

    def _horizon_us(self) -> int | None:
        return self.plan.clock_us and self.plan.clock_us - round(self._settings.rebuild_hours * HOUR_US)

    def _has_past(self) -> bool:
        return any(offset > self._starts[partition] for partition, offset in self.plan.resume.items())

    def _replay_length(self) -> int:
        return sum(self.plan.resume.values()) - sum(self.plan.replay_from.values())


def _only(offsets: Offsets, partitions: Collection[int]) -> Offsets:
    return {partition: offsets[partition] for partition in partitions}
