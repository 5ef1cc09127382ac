"""One pass over files: reading, judging and recording, each on a thread of its own."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from rich import progress
from rich.console import Console

from detector.clicks.batch import FIELDS
from detector.engine.backfill import judge_all
from detector.engine.core import Engine
from detector.files import ClickSource
from detector.messages.privacy import Privacy
from detector.report.compiling import compile_notice
from detector.report.recorder import Recorder
from detector.report.wording import counted
from detector.rules.repeats import short_horizon_notice

Item = TypeVar("Item")

_BATCHES_AHEAD = 2


def scan_source(source: ClickSource, engine: Engine, recorder: Recorder, console: Console) -> None:
    """Judge and record every batch, with a progress bar if `console` is a terminal."""
    bar = progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}"),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_interactive,
        refresh_per_second=4,
    )
    task, records, flagged = bar.add_task("reading", total=1), 0, 0
    with (
        bar,
        compile_notice(lambda notice: console.print(notice, soft_wrap=True)),
        _ahead(source) as batches,
        _ahead(judge_all(engine, batches)) as judged,
    ):
        for batch, verdicts in judged:
            recorder.add(batch, verdicts)
            records += len(batch.frame)
            flagged += len(verdicts.flags.rows)
            bar.update(task, completed=source.progress, description=f"{records:,} read, {flagged:,} flagged")
    recorder.add_incidents(engine.close_incidents())


def notes_on(source: ClickSource, engine: Engine) -> list[str]:
    """What a reader should know about how the input was read and judged."""
    settings, status = engine.settings, engine.status()
    notes = list(map(Privacy(settings).sentence, source.notes))
    missing = [field for field in FIELDS if field not in source.mapping]
    if missing and status.clicks:
        notes.append(f"Not found, so checks that need them are off: {', '.join(missing)}.")
    warm_up = counted(settings.training.warm_up_clicks, "click")
    if not settings.forest.enabled:
        notes.append("The forest is switched off: only rules were applied.")
    elif status.warm_up_left and status.clicks:
        notes.append(
            f"The input is shorter than the warm-up of {warm_up}, so the model was trained on its "
            f"{counted(status.clicks, 'click')}. With so few, it finds only blatant fraud."
        )
    elif status.clicks and not settings.training.known_good:
        notes.append(f"The warm-up's {warm_up} were scored by the first model.")
    if status.forgotten_ids:
        notes.append(short_horizon_notice(status.repeat_horizon_seconds or 0))
    if not settings.rules.enabled:
        notes.append("The rules are switched off.")
    return notes


@contextmanager
def _ahead(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """The same items and errors, made a little ahead on another thread."""
    iterator, thread = iter(items), ThreadPoolExecutor(1)

    def fetch() -> Item | None:
        return next(iterator, None)

    def fetched() -> Iterator[Item]:
        coming = deque(thread.submit(fetch) for _ in range(_BATCHES_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(fetch))
            yield item

    try:
        yield fetched()
    finally:
        thread.shutdown(cancel_futures=True)
