"""Writing committed clicks to the archive, some seconds' worth at a time, beside the stream."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from msgspec.structs import replace

from detector.archive.cut import Source, Span
from detector.archive.rows import click_rows
from detector.archive.store import Store
from detector.archive.writing import append
from detector.engine.verdicts import Verdict, gathered
from detector.kafka.topics import Offsets
from detector.monitoring import catalogue
from detector.monitoring.metrics import Metrics
from detector.service.archive_tail import ArchiveTail
from detector.service.judging import Counted

log = logging.getLogger(__name__)

MOST_ROWS = 250_000
"""So many are written at once, without waiting for `archive.write_seconds`."""
RETRY_SECONDS = 2

_REMINDER_SECONDS = 60
_LAST_WRITE_SECONDS = 10
_HUNG_SECONDS = 60


@dataclass(slots=True)
class _Stretch:
    """What goes into one write."""

    starts: Offsets
    ends: Offsets
    clicks: list[Counted] = field(default_factory=list)
    rows: int = 0
    committed_us: int = 0
    """When `ends` were; 0 for a replay."""
    then: list[Callable[[], None]] = field(default_factory=list)


class Archiver:
    """Only what is committed comes here, so even a worker that was replaced writes nothing but the truth.

    One thread calls it, and calls `attend` on every turn. Nothing more may be committed while it is `full`.
    """

    def __init__(
        self,
        store: Store,
        sources: dict[int, Source],
        tail: ArchiveTail,
        write_seconds: float,
        metrics: Metrics,
    ) -> None:
        self._store, self._sources, self._seconds, self._metrics = store, sources, write_seconds, metrics
        self._tail, starts = tail, tail.starts
        self._thread = ThreadPoolExecutor(1, "archive")
        self.failing = False
        self._next_reminder = self._due = self._began = 0.0
        self._open = _Stretch(starts, starts)
        # A successor can tell what the archive lacks only once it says where this worker began.
        fresh = {each: start for each, start in starts.items() if not sources[each].reaches(start)}
        self._beginning = _Stretch(fresh, fresh, committed_us=tail.written_us)
        self._unwritten: _Stretch | None = self._beginning if fresh else None
        self._write: Future[None] | None = None

    @property
    def full(self) -> bool:
        waits = self._unwritten is not None and self._open.rows >= MOST_ROWS
        return waits or self.failing or self._unwritten is self._beginning

    def add(self, clicks: list[Counted], positions: Offsets, committed_us: int) -> None:
        stretch = self._open
        stretch.clicks += clicks
        stretch.rows += sum(len(each.frame) for each in clicks)
        stretch.ends = {each: max(start, positions[each]) for each, start in stretch.starts.items()}
        stretch.committed_us = committed_us

    def add_replayed(self, clicks: Counted | None, positions: Offsets) -> None:
        self.add([self._tail.as_published(clicks)] if clicks else [], positions, 0)

    def when_written(self, action: Callable[[], None]) -> None:
        """Call it, from `attend` or `close`, once all that was added so far is in the archive."""
        self._open.then.append(action)

    def attend(self, patience_seconds: float = 0, everything: bool = False) -> None:
        """Wait that long at most for the write that is under way, and begin the next if it is due."""
        if self._write and wait([self._write], patience_seconds).done:
            self._finish(self._write)
        elif self._write and time.monotonic() > self._began + _HUNG_SECONDS:
            self._fail(f"no answer for {_HUNG_SECONDS} s")
        elif self.failing and not self._write:
            time.sleep(patience_seconds)
        if self._write:
            return
        stretch, is_due = self._open, everything or time.monotonic() >= self._due
        has_news = stretch.ends != stretch.starts
        if not self._unwritten and (stretch.then or stretch.rows >= MOST_ROWS or (is_due and has_news)):
            self._unwritten, self._open = stretch, _Stretch(stretch.ends, stretch.ends)
            self._due = time.monotonic() + self._seconds
        if self._unwritten and (is_due or not self.failing):
            self._write, self._began = self._thread.submit(self._append, self._unwritten), time.monotonic()

    def close(self) -> None:
        """Write what is left. If that fails, the next worker to hold the partitions does it."""
        deadline = time.monotonic() + _LAST_WRITE_SECONDS
        self.attend(everything=True)
        while self._write and (left := deadline - time.monotonic()) > 0:
            self.attend(left)
            if not self.failing:
                self.attend(everything=True)
        if self._unwritten:
            log.warning("%s: the latest clicks are left for the next worker to archive", self._store.root)
        self._metrics.set(catalogue.ARCHIVE_FAILING, "clicks", False)
        self._thread.shutdown(wait=False)

    def _finish(self, write: Future[None]) -> None:
        self._write = None
        try:
            write.result()
        except OSError as error:
            self._fail(error.strerror or str(error))
            return
        if self.failing:
            log.info("The archive can be written to again")
        written, self._unwritten, self.failing, self._next_reminder = self._unwritten, None, False, 0.0
        self._metrics.set(catalogue.ARCHIVE_FAILING, "clicks", False)
        for action in written.then if written else ():
            action()

    def _fail(self, cause: str) -> None:
        now = time.monotonic()
        self.failing, self._due = True, now + RETRY_SECONDS
        self._metrics.set(catalogue.ARCHIVE_FAILING, "clicks", True)
        if now >= self._next_reminder:
            self._next_reminder = now + _REMINDER_SECONDS
            log.error(
                "%s: cannot write to the archive (%s). Pausing until that is mended. Nothing is lost",
                *(self._store.root, cause),
            )

    def _append(self, stretch: _Stretch) -> None:
        spans = {
            each: Span(start, stretch.ends[each], written_us=stretch.committed_us)
            for each, start in stretch.starts.items()
        }
        with self._metrics.timing("archive"):
            sources = [replace(self._sources[each], spans=(span,)) for each, span in spans.items()]
            added = append(self._store, self._records(stretch.clicks) if stretch.clicks else None, sources)
        self._metrics.count(catalogue.ARCHIVED, added, "clicks")

    def _records(self, batches: list[Counted]) -> pl.DataFrame:
        """Live batches are small, so they are joined before any work is done on them."""
        ends = np.cumsum([len(each.frame) for each in batches])
        parts = [
            (np.arange(end - len(each.frame), end), each.verdicts)
            for each, end in zip(batches, ends, strict=True)
        ]
        verdicts = gathered(np.zeros(ends[-1], np.uint8), parts)
        frame = pl.concat([each.frame for each in batches], how="diagonal_relaxed")
        ids = [
            self._sources[each].id if each in self._sources else None
            for each in range(max(self._sources) + 1)
        ]
        records = click_rows(frame, verdicts).with_columns(
            source=pl.Series(ids).gather(np.concatenate([each.partitions for each in batches])),
            position=np.concatenate([each.offsets for each in batches]),
            rejected=verdicts.verdict == Verdict.REJECTED,
        )
        return records.filter(kept) if not (kept := verdicts.verdict != Verdict.SKIPPED).all() else records
