"""The live pass and the review over one stream, each with the verdicts and the advice that `scan` gives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.core import Engine
from detector.engine.verdicts import Verdicts
from detector.events.batch import ClickBatch
from detector.messages.incidents import IncidentMessage
from detector.messages.privacy import Privacy
from detector.results.data import ReportData
from detector.scan.recorder import Recorder

Judged = Iterable[tuple[ClickBatch, Verdicts]]
Watcher = Callable[[pl.DataFrame, Verdicts, list[IncidentMessage]], object]


@dataclass(frozen=True, slots=True)
class Pass:
    data: ReportData
    batches: list[NDArray[np.uint8]] = field(default_factory=list)
    """The categories of each batch's records."""

    @property
    def category(self) -> NDArray[np.uint8]:
        return np.concatenate([np.zeros(0, np.uint8), *self.batches])

    @property
    def held(self) -> set[str]:
        """Named as the statement names them."""
        return set(self.data.statement().filter(advice="hold")["publisher_id"])


def run_passes(
    engine: Engine, judged: Judged, conversions: Iterable[pl.DataFrame] = (), watch: Watcher | None = None
) -> tuple[Pass, Pass]:
    """The live pass and the final one, which are the same with the review off. `engine` makes `judged`."""
    settings = engine.settings
    live = Pass(ReportData(settings))

    def recorded() -> Iterator[tuple[ClickBatch, Verdicts]]:
        recorder = Recorder(settings, [live.data])
        for batch, verdicts in judged:
            cases = recorder.add(batch, verdicts)
            live.batches.append(verdicts.category)
            if watch:
                watch(batch.frame, verdicts, cases)
            yield batch, verdicts
        recorder.add_incidents(engine.close_incidents())

    if not settings.reviews:
        for _ in recorded():
            pass
        return live, live

    from detector.review.replay import reviewed

    events = Privacy(settings).hides_anything
    with reviewed(settings, recorded(), conversions, events=events) as (outcome, batches):
        final = Pass(ReportData(settings, outcome=outcome))
        recorder = Recorder(settings, [final.data])
        for each in batches:
            recorder.add_reviewed(each.batch, each.verdicts, each.findings, each.overturns)
            final.batches.append(each.verdicts.category)
        recorder.add_findings()
    return live, final
