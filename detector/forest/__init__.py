"""The isolation forest. It knows nothing of clicks."""

from detector.forest.estimator import IsolationForest
from detector.forest.threshold import two_means

__all__ = ["IsolationForest", "two_means"]
