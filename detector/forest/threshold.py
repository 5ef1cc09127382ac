"""Splitting scores into a normal and an anomalous group."""

import numpy as np
from numpy.typing import ArrayLike

from detector.errors import UsageError


def two_means(scores: ArrayLike) -> tuple[float, float]:
    """The low and the high centre of one-dimensional 2-means, started from the minimum and the maximum.

    A score midway between the centres joins the low one. Equal scores give equal centres.

    >>> two_means([1, 2, 3, 10, 12])
    (2.0, 11.0)
    """
    ordered = np.sort(np.asarray(scores, dtype=np.float64), axis=None)
    if not ordered.size or not np.isfinite(ordered[[0, -1]]).all():
        raise UsageError("two_means needs at least one score, and no NaN or infinity")
    low, high = float(ordered[0]), float(ordered[-1])
    sums = np.cumsum(ordered - low)
    # Convergence is a grouping that repeats, which needs no tolerance. One group alone has no second centre.
    seen = {0, ordered.size}
    while (split := int(ordered.searchsorted(low / 2 + high / 2, side="right"))) not in seen:
        seen.add(split)
        low = float(ordered[0] + sums[split - 1] / split)
        high = float(ordered[0] + (sums[-1] - sums[split - 1]) / (ordered.size - split))
    return low, high
