"""A trained model: for each view, a scale for its features, a forest and a threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.engine.verdicts import THRESHOLD
from detector.forest import IsolationForest
from detector.signals.evidence import STRENGTH, Notes
from detector.signals.views import VIEWS

MAX_UNITS = 16.0
"""Cuts fall as far out as this, so that the score keeps rising beyond anything seen in training."""

Floats = NDArray[np.float32]


class Scale(NamedTuple):
    """Per feature: what counts for nothing, what makes one unit, and the window's median."""

    harmless: Floats
    unit: Floats
    typical: Floats

    def units(self, strengths: Floats) -> Floats:
        return np.clip((strengths - self.harmless) / self.unit, 0, MAX_UNITS)


@dataclass(frozen=True, slots=True)
class ViewModel:
    scale: Scale
    forest: IsolationForest
    calm: float
    """The forest's score for a click with nothing against it."""
    threshold: float

    def score(self, units: Floats) -> Floats:
        """The forest's score, stretched so that a calm click gets 0 and the threshold falls at THRESHOLD."""
        raw = self.forest.anomaly_score(units)
        return np.interp(raw, (self.calm, self.threshold, 1), (0, THRESHOLD, 1)).astype(np.float32)

    def score_batch(self, notes: Notes, start: int, stop: int, scores: Floats) -> None:
        # Most clicks are calm in most views, and need no walk through the forest.
        rows = np.empty(stop - start, np.int64)
        units = np.empty((stop - start, notes.shape[1]), np.float32)
        count = _pick_out(notes, self.scale.harmless, self.scale.unit, start, stop, rows, units)
        scores[start:stop] = 0
        if count:
            scores[rows[:count]] = self.score(units[:count])


@dataclass(frozen=True, slots=True)
class Model:
    views: tuple[ViewModel, ...]
    clicks: int
    """How many clicks the stream had held when it was trained."""
    clock: float

    @property
    def name(self) -> str:
        return f"{int(self.clock)}-{self.clicks}"

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"model.trained": np.array([self.clicks, self.clock], np.float64)}
        for number, view in enumerate(self.views):
            arrays[f"model.{number}.scale"] = np.concatenate(view.scale)
            arrays[f"model.{number}.line"] = np.array([view.calm, view.threshold])
            arrays |= {
                f"model.{number}.forest.{name}": array for name, array in view.forest.to_arrays().items()
            }
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self | None:
        if "model.trained" not in arrays:
            return None
        views = []
        for number in range(len(VIEWS)):
            prefix = f"model.{number}.forest."
            forest = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
            scale = Scale(*arrays[f"model.{number}.scale"].reshape(3, -1).copy())
            views.append(
                ViewModel(
                    scale, IsolationForest.from_arrays(forest), *arrays[f"model.{number}.line"].tolist()
                )
            )
        clicks, clock = arrays["model.trained"].tolist()
        return cls(tuple(views), int(clicks), clock)


@kernel
def _pick_out(
    notes: Notes,
    harmless: Floats,
    unit: Floats,
    start: int,
    stop: int,
    rows: NDArray[np.int64],
    units: Floats,
) -> int:
    for at in range(stop - start):
        rows[at] = 0
    for feature in range(len(harmless)):
        strengths, limit = notes[STRENGTH, feature, start:stop], harmless[feature]
        for at in range(stop - start):
            rows[at] |= strengths[at] > limit
    count = 0
    for at in range(stop - start):
        if rows[at]:
            rows[count] = start + at
            for feature in range(len(harmless)):
                excess = (notes[STRENGTH, feature, start + at] - harmless[feature]) / unit[feature]
                units[count, feature] = min(MAX_UNITS, max(0.0, excess))
            count += 1
    return count
