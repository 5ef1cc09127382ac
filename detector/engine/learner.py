"""When to retrain, and which model judges which click."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.engine.features import Features
from detector.engine.model import Model
from detector.engine.saved_state import model_fingerprint
from detector.engine.training import Trainer
from detector.engine.window import Window
from detector.settings import Settings
from detector.state.arrays import Arrays, Floats, Rows, State, record
from detector.units import DAY

_COLD_GROWTH = 1.1  # on the first day, a model is trained whenever the stream has grown by this factor

_PROGRESS = record(
    clicks="i8",  # at the last attempt to train
    clock="f8",
    first_clock="f8",
    retrains="i8",
    refused="i8",
    refusals_in_a_row="i8",
    adopted="?",
)


class ModelSegment(NamedTuple):
    """Rows of a batch that one model judged."""

    start: int
    stop: int
    model: Model


class Learner:
    def __init__(self, state: State, settings: Settings) -> None:
        self._settings = training = settings.training
        self._enabled = settings.forest.enabled
        self._fingerprint = model_fingerprint(settings)
        self._trainer = Trainer(settings.forest)
        self.window = Window(state, training.window_rows, training.window_seconds)
        self._progress = state.zeros("learner", 1, _PROGRESS)[0]
        self.model: Model | None = None
        self.warm_up_model: Model | None = None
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

    def judge(self, features: Features) -> tuple[Floats, list[ModelSegment]]:
        """Score each click, stopping to retrain wherever the stream says so. NaN is for no model."""
        times, segments, start = features.times, [], 0
        scores = np.full(len(times), np.nan, np.float32)
        while start < len(times):
            due = self._next_training(times, start)
            stop = len(times) if due is None else due + 1
            if model := self.model or self.warm_up_model:
                scores[start:stop] = model.score(features.matrix[:, start:stop].T)
                segments.append(ModelSegment(start, stop, model))
            self.window.admit(features, start, stop)
            if due is not None:
                self.train(int(times["number"][due]) + 1, float(times["clock"][due]))
            start = stop
        return scores, segments

    def _next_training(self, times: Rows, start: int) -> int | None:
        """The row after which to train."""
        settings, progress = self._settings, self._progress
        if not self._enabled or (self.model and settings.frozen):
            return None
        last, first_number = int(progress["clicks"]), int(times["number"][0])
        row_of_enough = max(start, last + settings.warm_up_clicks - 1 - first_number)
        if last == 0:
            return row_of_enough if row_of_enough < len(times) else None
        row = len(times)
        if not progress["adopted"] and abs(progress["clock"] - progress["first_clock"]) < DAY:
            row = min(row, max(start, int(last * _COLD_GROWTH) - first_number))
        if row_of_enough < row:
            wait = settings.window_seconds if progress["adopted"] else settings.retrain_seconds
            waited = np.abs(times["clock"][row_of_enough:row] - progress["clock"]) >= wait
            if waited.any():
                return row_of_enough + int(waited.argmax())
        return row if row < len(times) else None

    def train(self, clicks_seen: int, clock: float) -> None:
        progress = self._progress
        sample = self.window.sample(clicks_seen, clock)
        first = progress["clicks"] == 0
        progress["clicks"], progress["clock"] = clicks_seen, clock
        if first:
            progress["first_clock"] = clock
            if progress["adopted"]:
                return
        progress["adopted"] = False
        model = self._trainer.train(
            sample, clicks_seen, clock, self.model, int(progress["refusals_in_a_row"])
        )
        progress["retrains" if model else "refused"] += 1
        progress["refusals_in_a_row"] = 0 if model else progress["refusals_in_a_row"] + 1
        self.model = model or self.model

    def export(self) -> dict[str, NDArray[Any]]:
        return self.model.to_arrays() | {"model.fingerprint": self._fingerprint} if self.model else {}

    def restore(self, arrays: Arrays, clicks_seen: int, clock: float) -> None:
        """A model of other settings or other signals gives way to one trained on the saved window."""
        if np.array_equal(arrays.get("model.fingerprint", ()), self._fingerprint):
            self.model = Model.from_arrays(arrays)
        elif self.model and (self._settings.frozen or self._progress["adopted"]):
            self._progress["adopted"] = True  # this engine has trained its own on the known-good clicks
        else:
            self.model, self._progress["adopted"] = None, False
            if self._enabled and self._progress["clicks"]:
                self.train(clicks_seen, clock)
