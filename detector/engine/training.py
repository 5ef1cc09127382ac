"""From the window to a model, in a way that an attack in the window cannot steer."""

import numpy as np
from numpy.typing import NDArray

from detector.engine.model import MARGIN_UNITS, MAX_UNITS, Model, Scaling
from detector.engine.verdicts import THRESHOLD
from detector.engine.window import Sample
from detector.forest import IsolationForest, two_means
from detector.settings.detection import ForestSettings
from detector.signals.catalogue import SIGNALS
from detector.state.arrays import Floats

_DRAWN_ROWS = 2048
_QUANTILES = (0.5, 0.9, 0.99)
_FLAGGED_WEIGHT = (1 - _QUANTILES[-1]) / 2  # flagged rows nudge the top quantile, but can never be it
_STRANGEST = 0.02
"""The share of the window that the threshold is set from, and that a new model may newly flag."""
_LEAST_MARGIN = 1e-3  # of the threshold over a calm click's score

_LIMITS = np.array([signal.limit for signal in SIGNALS], np.float32)
_FLOOR = Scaling(_LIMITS / 2, _LIMITS / 2 / MARGIN_UNITS, np.zeros_like(_LIMITS))
"""A strength counts from half of its signal's limit, and reaches the margin at the limit."""


class Trainer:
    def __init__(self, settings: ForestSettings) -> None:
        self._settings = settings
        self._floor = self._tuned(_FLOOR)

    def train(
        self, sample: Sample, clicks: int, clock: float, ruling: Model | None, refusals: int
    ) -> Model | None:
        """A new model, or None if it fails the check against the ruling one."""
        random = np.random.default_rng([self._settings.seed, clicks])
        strengths = self._draw(sample, ruling.scaling if ruling else self._floor, random)
        scaling = self._tuned(_scaling(strengths))
        model = Model(scaling, *self._fit(scaling.units(strengths), random), clicks, clock)
        return model if not ruling or self._may_replace(model, ruling, strengths, refusals) else None

    def _tuned(self, scaling: Scaling) -> Scaling:
        return scaling._replace(scale=scaling.scale / self._settings.sensitivity)

    def _draw(self, sample: Sample, scaling: Scaling, random: np.random.Generator) -> Floats:
        """Rows in proportion to their weights, with a small weight for all that are past the margin."""
        rows = _evenly(sample.weights, 2 * _DRAWN_ROWS, random)
        if not len(rows):
            return np.zeros((_DRAWN_ROWS, len(SIGNALS)), np.float32)
        strengths = np.array([column[rows] for column in sample.strengths]).T
        flagged = scaling.units(strengths).sum(axis=1) >= MARGIN_UNITS
        share = np.count_nonzero(flagged) / len(flagged)
        # Half of all devices cannot be an attack: then it is the scaling that is out of date.
        weight = min(1.0, _FLAGGED_WEIGHT / share) if 0 < share < 1 / 2 else 1.0
        drawn: Floats = strengths[_evenly(np.where(flagged, weight, 1.0), _DRAWN_ROWS, random)]
        return drawn

    def _fit(self, units: Floats, random: np.random.Generator) -> tuple[IsolationForest, float, float]:
        """A forest, its score for a calm click, and its threshold."""
        settings = self._settings
        forest = IsolationForest(
            n_estimators=settings.trees,
            max_samples=settings.subsample_size,
            random_state=int(random.integers(np.iinfo(np.int32).max)),
            cut_range=(0.0, MAX_UNITS),
        ).fit(units)
        calm = float(forest.anomaly_score(np.zeros_like(units[:1]))[0])
        if settings.threshold == "fixed":
            threshold = settings.fixed_score
        elif settings.threshold == "two-means" and units.any():
            threshold = sum(two_means(forest.anomaly_score(units))) / 2
        else:
            threshold = float(np.median(forest.anomaly_score(self._at_margin(units))))
        return forest, calm, max(threshold, calm + _LEAST_MARGIN)

    def _at_margin(self, units: Floats) -> Floats:
        """The window's strangest rows, and each feature alone, pushed out to the margin.

        A threshold set from these does not depend on how many rows are strange, so it flags no quota.
        """
        sums = units @ np.ones(len(SIGNALS), np.float32)
        strangest = np.argsort(-sums, kind="stable")[: int(_STRANGEST * len(units))]
        strangest = strangest[sums[strangest] > 0]
        directions = np.vstack(
            [units[strangest] / sums[strangest, None], np.eye(len(SIGNALS), dtype=np.float32)]
        )
        return np.asarray(directions * MARGIN_UNITS, np.float32)

    def _may_replace(self, model: Model, ruling: Model, strengths: Floats, refusals: int) -> bool:
        """Refuse a model that is suddenly much blinder, or much harsher, than the ruling one.

        Each refusal in a row widens what is allowed, so that a lasting change is followed in the end.
        """
        patience, new, old = 2 + refusals, model.scaling, ruling.scaling
        if (
            (new.scale > patience * old.scale)
            | (new.offset > old.offset + patience * MARGIN_UNITS * old.scale)
        ).any():
            return False
        now, before = (np.mean(each.score(strengths) >= THRESHOLD) for each in (model, ruling))
        return bool(now <= before + _STRANGEST * (1 + refusals))


def _evenly(weights: Floats, count: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Systematic resampling: each row is drawn in proportion to its weight, with the least noise."""
    running = np.cumsum(weights, dtype=np.float64)
    if not weights.any():
        return np.zeros(0, np.int64)
    steps: NDArray[np.float64] = (np.arange(count) + random.random()) * (running[-1] / count)
    return np.searchsorted(running, steps)


def _scaling(strengths: Floats) -> Scaling:
    """Units of excess over the window's 90th percentile, each as wide as the gap from there to its 99th."""
    ordered = np.sort(np.ascontiguousarray(strengths.T))
    median, high, highest = (ordered[:, int(share * len(strengths))] for share in _QUANTILES)
    offset = np.maximum(_FLOOR.offset, high)
    # A tail is easily faked, so it may widen the unit only as far as the bulk makes plausible.
    scale = np.maximum(_FLOOR.scale, np.minimum(highest - offset, _FLOOR.scale + 2 * (high - median)))
    return Scaling(offset, scale, median.copy())
