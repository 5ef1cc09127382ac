"""When to retrain, and which model judges which click."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.engine.model import Floats, Model
from detector.engine.training import Trainer
from detector.engine.window import Window
from detector.settings import Settings
from detector.signals.evidence import Evidence
from detector.state.arrays import Rows, State, record
from detector.state.counters import DAY

_COLD_GROWTH = 1.1

_PROGRESS = record(
    clicks="i8",  # at the last attempt to train
    clock="f8",
    first_clock="f8",
    retrains="i8",
    refused="i8",
    refusals_in_a_row="i8",
    adopted="?",
)


class Stretch(NamedTuple):
    """Rows of a batch that one model judged."""

    start: int
    stop: int
    model: Model


class Learner:
    def __init__(self, state: State, settings: Settings) -> None:
        self._settings = training = settings.training
        self._trainer = Trainer(settings.forest)
        self.window = Window(state, training.window_rows, training.window_seconds)
        self._progress = state.zeros("learner", 1, _PROGRESS)[0]
        self.model: Model | None = None
        self.stand_in: Model | None = None
        """Judges the warm-up, and has no bearing on anything after it."""

    @property
    def retrains(self) -> int:
        return int(self._progress["retrains"])

    @property
    def refused(self) -> int:
        return int(self._progress["refused"])

    def adopt(self, model: Model) -> None:
        """Start with a model trained elsewhere. It rules until the stream has filled a window of its own."""
        self.model = model
        self._progress["adopted"] = True

    def judge(self, clicks: Rows, evidence: tuple[Evidence, ...], scores: Floats) -> list[Stretch]:
        """Score each view into its row of `scores`, stopping to retrain wherever the stream says so."""
        stretches, start = [], 0
        while start < len(clicks):
            due = self._next_training(clicks, start)
            stop = len(clicks) if due is None else due + 1
            if model := self.model or self.stand_in:
                for view, (notes, _), view_scores in zip(model.views, evidence, scores, strict=True):
                    view.score_batch(notes, start, stop, view_scores)
                stretches.append(Stretch(start, stop, model))
            self.window.admit(clicks, evidence, start, stop)
            if due is not None:
                self.train(int(clicks["number"][due]) + 1, float(clicks["clock"][due]))
            start = stop
        return stretches

    def _next_training(self, clicks: Rows, start: int) -> int | None:
        """The row after which to train."""
        settings, progress = self._settings, self._progress
        if self.model and settings.frozen:
            return None
        last, first_number = int(progress["clicks"]), int(clicks["number"][0])
        row_of_enough = max(start, last + settings.warm_up_clicks - 1 - first_number)
        if last == 0:
            return row_of_enough if row_of_enough < len(clicks) else None
        row = len(clicks)
        if not progress["adopted"] and abs(progress["clock"] - progress["first_clock"]) < DAY:
            row = min(row, max(start, int(last * _COLD_GROWTH) - first_number))
        if row_of_enough < row:
            wait = settings.window_seconds if progress["adopted"] else settings.retrain_seconds
            waited = np.abs(clicks["clock"][row_of_enough:row] - progress["clock"]) >= wait
            if waited.any():
                return row_of_enough + int(waited.argmax())
        return row if row < len(clicks) else None

    def train(self, clicks_seen: int, clock: float) -> None:
        progress = self._progress
        samples = self.window.samples(clicks_seen, clock)
        first = progress["clicks"] == 0
        progress["clicks"], progress["clock"] = clicks_seen, clock
        if first:
            progress["first_clock"] = clock
            if progress["adopted"]:
                return
        progress["adopted"] = False
        model = self._trainer.train(
            samples, clicks_seen, clock, self.model, int(progress["refusals_in_a_row"])
        )
        progress["retrains" if model else "refused"] += 1
        progress["refusals_in_a_row"] = 0 if model else progress["refusals_in_a_row"] + 1
        self.model = model or self.model

    def export(self) -> dict[str, NDArray[Any]]:
        return self.model.to_arrays() if self.model else {}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.model = Model.from_arrays(arrays)
