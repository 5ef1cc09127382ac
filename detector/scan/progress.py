"""A pass over files: reading, judging and recording, each on a thread of its own."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Self

from rich import progress
from rich.console import Console

from detector.engine.backfill import judge_all
from detector.engine.core import Engine
from detector.engine.verdicts import Verdicts
from detector.events.batch import ClickBatch
from detector.files import ClickSource
from detector.report.compiling import compile_notice
from detector.stages import prefetched

if TYPE_CHECKING:
    from detector.review.replay import ReviewedBatch


_BATCHES_AHEAD = 2


class Progress:
    """A bar for each stage of a scan, if `console` is a terminal. Use it in a `with` block."""

    def __init__(self, console: Console) -> None:
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_interactive,
            refresh_per_second=4,
        )
        self._console, self._stack = console, ExitStack()
        self._task = self._bar.add_task("reading", total=1)
        self._records = 0

    def __enter__(self) -> Self:
        self._stack.enter_context(self._bar)
        self._stack.enter_context(compile_notice(partial(self._console.print, soft_wrap=True)))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def judging(
        self, source: ClickSource, engine: Engine, then: str
    ) -> Iterator[tuple[ClickBatch, Verdicts]]:
        """Judge every batch. `then` names the stage that follows, whose length is not known."""
        batches = self._stack.enter_context(prefetched(source, _BATCHES_AHEAD))
        judged = self._stack.enter_context(prefetched(judge_all(engine, batches), _BATCHES_AHEAD))
        flagged = 0
        for batch, verdicts in judged:
            yield batch, verdicts
            self._records += len(batch.frame)
            flagged += len(verdicts.flags.rows)
            description = f"{self._records:,} read, {flagged:,} flagged"
            self._bar.update(self._task, completed=source.progress, description=description)
        self._begin(then, None)

    def reading(
        self, judged: Iterable[tuple[ClickBatch, Verdicts]], then: str
    ) -> Iterator[tuple[ClickBatch, Verdicts]]:
        """Batches that were judged earlier."""
        self._begin("reading", None)
        for batch, verdicts in self._stack.enter_context(prefetched(judged, _BATCHES_AHEAD)):
            yield batch, verdicts
            self._records += len(batch.frame)
            self._bar.update(self._task, description=f"{self._records:,} read")
        self._begin(then, None)

    def replaying(
        self, batches: Iterable["ReviewedBatch"], rows: int | None = None
    ) -> Iterator["ReviewedBatch"]:
        """They have so many `rows`, or as many as were read."""
        self._begin("adding up the reviewed verdicts", rows or self._records)
        for each in batches:
            yield each
            self._bar.advance(self._task, len(each.batch.frame))

    def _begin(self, stage: str, total: int | None) -> None:
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(stage, total=total)
