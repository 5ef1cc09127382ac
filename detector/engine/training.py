"""From the window to a model, in a way that an attack in the window cannot steer."""

import numpy as np
from numpy.typing import NDArray

from detector.engine.model import MAX_UNITS, Floats, Model, Scale, ViewModel
from detector.engine.verdicts import THRESHOLD
from detector.engine.window import Sample
from detector.forest import IsolationForest, two_means
from detector.settings.detection import ForestSettings
from detector.signals.evidence import Feature
from detector.signals.views import VIEWS

MARGIN_UNITS = 5.0
"""How much evidence makes a flag, at a sensitivity of 1."""

_DRAWN_ROWS = 2048
_FLAGGED_SAY = 0.005  # under 1%: flagged rows nudge the 99th percentile, but can never be it
_STRANGEST_ROWS = _DRAWN_ROWS // 50
_MOST_NEWLY_FLAGGED = 0.02


class Trainer:
    def __init__(self, settings: ForestSettings) -> None:
        self._settings = settings
        self._margin = MARGIN_UNITS / settings.sensitivity

    def train(
        self, samples: list[Sample], clicks: int, clock: float, ruling: Model | None, refusals: int
    ) -> Model | None:
        """A new model, or None if it fails the check against the ruling one."""
        random = np.random.default_rng([self._settings.seed, clicks])
        views = []
        for number, (features, sample) in enumerate(zip(VIEWS, samples, strict=True)):
            before = ruling.views[number] if ruling else None
            strengths = self._draw(sample, before.scale if before else _least_scale(features), random)
            view = self._fit(features, strengths, random)
            if before and not self._may_replace(view, before, strengths, refusals):
                return None
            views.append(view)
        return Model(tuple(views), clicks, clock)

    def _draw(self, sample: Sample, scale: Scale, random: np.random.Generator) -> Floats:
        """Rows in proportion to their weights, with a small say for all that are past the margin."""
        rows = _evenly(sample.weights, 2 * _DRAWN_ROWS, random)
        if not len(rows):
            return np.zeros((_DRAWN_ROWS, sample.strengths.shape[1]), np.float32)
        strengths = sample.strengths.take(rows, axis=0)
        flagged = scale.units(strengths) @ np.ones(strengths.shape[1], np.float32) >= self._margin
        share = np.count_nonzero(flagged) / len(flagged)
        # Half of all entities cannot be an attack: then it is the scale that is out of date.
        say = min(1.0, _FLAGGED_SAY / share) if 0 < share < 0.5 else 1.0
        return strengths.take(_evenly(np.where(flagged, say, 1.0), _DRAWN_ROWS, random), axis=0)

    def _fit(
        self, features: tuple[Feature, ...], strengths: Floats, random: np.random.Generator
    ) -> ViewModel:
        settings = self._settings
        scale = _scale(features, strengths)
        units = scale.units(strengths)
        forest = IsolationForest(
            n_estimators=settings.trees,
            max_samples=settings.subsample_size,
            random_state=int(random.integers(2**31)),
            cut_range=(0.0, MAX_UNITS),
        ).fit(units)
        calm = float(forest.anomaly_score(np.zeros_like(units[:1]))[0])
        if settings.threshold == "fixed":
            threshold = settings.fixed_score
        elif settings.threshold == "two-means" and units.any():
            threshold = sum(two_means(forest.anomaly_score(units))) / 2
        else:
            threshold = float(np.median(forest.anomaly_score(self._at_margin(units))))
        return ViewModel(scale, forest, calm, max(threshold, calm + 1e-3))

    def _at_margin(self, units: Floats) -> Floats:
        """The window's strangest rows, and each feature alone, pushed out to the margin.

        A threshold set from these does not depend on how many rows are strange, so it flags no quota.
        """
        sums = units @ np.ones(units.shape[1], np.float32)
        strangest = np.argsort(-sums, kind="stable")[:_STRANGEST_ROWS]
        strangest = strangest[sums[strangest] > 0]
        directions = np.vstack(
            [units[strangest] / sums[strangest, None], np.eye(units.shape[1], dtype=np.float32)]
        )
        return directions * np.float32(self._margin)

    def _may_replace(self, view: ViewModel, before: ViewModel, strengths: Floats, refusals: int) -> bool:
        """Refuse a model that is suddenly much blinder, or much harsher, than the ruling one.

        Each refusal in a row widens what is allowed, so that a lasting change is followed in the end.
        """
        patience = 2 + refusals
        if (view.scale.unit > patience * before.scale.unit).any():
            return False
        if (view.scale.harmless > before.scale.harmless + patience * self._margin * before.scale.unit).any():
            return False
        return _flagged_share(view, strengths) <= _flagged_share(before, strengths) + _MOST_NEWLY_FLAGGED * (
            1 + refusals
        )


def _flagged_share(view: ViewModel, strengths: Floats) -> float:
    strange = strengths[(strengths > view.scale.harmless).any(axis=1)]
    return (
        np.count_nonzero(view.score(view.scale.units(strange)) >= THRESHOLD) / len(strengths)
        if len(strange)
        else 0.0
    )


def _evenly(weights: Floats, count: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Systematic resampling: each row is drawn in proportion to its weight, with the least noise."""
    running = np.cumsum(weights, dtype=np.float64)
    if running[-1] == 0:
        return np.zeros(0, np.int64)
    steps: NDArray[np.float64] = (np.arange(count) + random.random()) * (running[-1] / count)
    return np.searchsorted(running, steps)


def _least_scale(features: tuple[Feature, ...]) -> Scale:
    harmless = np.array([feature.harmless for feature in features], np.float32)
    unit = np.array([feature.unit for feature in features], np.float32)
    return Scale(harmless, unit, np.zeros_like(unit))


def _scale(features: tuple[Feature, ...], strengths: Floats) -> Scale:
    """Units of excess over the window's 90th percentile, each as wide as the gap from there to its 99th."""
    least = _least_scale(features)
    ordered = np.sort(np.ascontiguousarray(strengths.T))
    median, high, highest = (ordered[:, int(share * len(strengths))] for share in (0.5, 0.9, 0.99))
    harmless = np.maximum(least.harmless, high)
    # A tail is easily faked, so it may widen the unit only as far as the bulk makes plausible.
    unit = np.maximum(least.unit, np.minimum(highest - harmless, least.unit + 2 * (high - median)))
    return Scale(harmless, unit, median.copy())
