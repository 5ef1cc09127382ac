"""A trained model: a scale for the features, a forest and a threshold."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from detector.engine.verdicts import THRESHOLD
from detector.forest import IsolationForest
from detector.state.arrays import Arrays, Floats

MARGIN_UNITS = 5.0
"""How much evidence makes a flag."""
MAX_UNITS = 2 * MARGIN_UNITS
"""Cuts fall as far out as this, so that the score keeps rising beyond anything seen in training."""

_FOREST = "model.forest."


class Scaling(NamedTuple):
    """Per feature: what counts for nothing, what makes one unit beyond that, and the window's median."""

    offset: Floats
    scale: Floats
    median: Floats

    def units(self, strengths: Floats) -> Floats:
        """For a row per click."""
        return np.clip((strengths - self.offset) / self.scale, 0, MAX_UNITS)

    def unusual(self, strengths: Floats) -> NDArray[np.int64]:
        """The rows with any units at all."""
        return np.flatnonzero((strengths > self.offset).any(axis=1))


@dataclass(frozen=True, slots=True)
class Model:
    scaling: Scaling
    forest: IsolationForest
    calm: float
    """The forest's score for a click with nothing against it."""
    threshold: float
    clicks: int
    """How many clicks the stream had held when it was trained."""
    clock: float

    @property
    def name(self) -> str:
        return f"{int(self.clock)}-{self.clicks}"

    def score(self, strengths: Floats) -> Floats:
        """The forest's score, stretched so that a calm click gets 0 and the threshold falls at THRESHOLD."""
        scores = np.zeros(len(strengths), np.float32)
        # Most clicks are calm, and need no walk through the forest.
        if len(rows := self.scaling.unusual(strengths)):
            raw = self.forest.anomaly_score(np.ascontiguousarray(self.scaling.units(strengths[rows])))
            scores[rows] = np.interp(raw, (self.calm, self.threshold, 1), (0, THRESHOLD, 1))
        return scores

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "model.scaling": np.array(self.scaling),
            "model.facts": np.array([self.calm, self.threshold, self.clicks, self.clock]),
            **{_FOREST + name: array for name, array in self.forest.to_arrays().items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        forest = {name.removeprefix(_FOREST): arrays[name] for name in arrays if name.startswith(_FOREST)}
        calm, threshold, clicks, clock = arrays["model.facts"].tolist()
        scaling = Scaling(*arrays["model.scaling"].copy())
        return cls(scaling, IsolationForest.from_arrays(forest), calm, threshold, int(clicks), clock)
