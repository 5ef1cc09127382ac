"""The few statistics that every test in the review is made of."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, rel_entr

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

TINY = 1e-9


def count_surprise(observed: Any, expected: Any) -> Floats:
    """Minus the log of the chance of so high a Poisson count, by Chernoff's bound; 0 below the expectation.

    >>> count_surprise(np.array([10, 1]), 2).round(2).tolist()
    [8.09, 0.0]
    """
    expected = np.maximum(expected, TINY)
    return np.where(observed > expected, rel_entr(observed, expected) - observed + expected, 0.0)


def share_surprise(share: Any, usual: Any, trials: Any) -> Floats:
    """The same for a share of independent trials."""
    share, usual = np.clip(share, 0, 1), np.clip(usual, TINY, 1 - TINY)
    return np.where(share > usual, trials * (rel_entr(share, usual) + rel_entr(1 - share, 1 - usual)), 0.0)


def excess_share(share: Any, usual: Any) -> Floats:
    """Of the clicks that would not usually have a trait, the share that do.

    >>> float(excess_share(0.75, 0.5))
    0.5
    """
    return np.maximum(0.0, (share - usual) / np.maximum(1 - usual, TINY))  # type: ignore[no-any-return]


def robust_spread(values: Floats, noise_variance: Floats, between: tuple[float, float]) -> float:
    """The standard deviation of what the values measure, less their own noise.

    It is read `between` two quantiles, which leave out the tail that fraud crowds.
    """
    deviation = np.ptp(np.quantile(values, between)) / np.ptp(ndtri(between))
    return float(np.sqrt(max(0.0, deviation**2 - np.median(noise_variance))))


def discovery_threshold(evidence: Floats, tested: int, false_share: float) -> float:
    """The least evidence, in nats, that convicts: the e-BH procedure of Wang and Ramdas (2022).

    The k strongest are convicted, for the largest k at which each has odds of tested / (false_share * k).

    >>> round(discovery_threshold(np.log([500.0, 300.0, 20.0]), tested=5, false_share=0.01), 2)
    5.52
    """
    needed = np.log(max(tested, 1) / false_share / np.arange(1, len(evidence) + 2))
    passing = np.flatnonzero(np.sort(evidence)[::-1] >= needed[:-1])
    return float(needed[passing[-1] if len(passing) else 0])


def best_range(observed: Floats, usual_shares: Floats, trials: float, widest: float) -> tuple[int, int]:
    """The run of neighbouring bins with the most surprising share, among those that usually hold little."""
    first, stop = np.triu_indices(len(observed) + 1, 1)
    seen, usual = (np.concatenate([[0], np.cumsum(each)]) for each in (observed, usual_shares))
    share, expected = (seen[stop] - seen[first]) / max(seen[-1], TINY), usual[stop] - usual[first]
    best = np.argmax(share_surprise(share, expected, trials) * (expected <= widest))
    return int(first[best]), int(stop[best])
