"""How strongly a cohort's conversions say that it is not made of people."""

from typing import Any

import numpy as np
from scipy.special import xlogy

from detector.review.statistics import TINY, Floats

LEAST_CONVERSIONS, LEAST_RATE = 2, 0.15
_STEP = 0.15
_MOST_CONVERSIONS = 1 / _STEP**2
"""A rate is known no more finely than the grids can tell."""
_LOG_QUALITY = np.arange(-7, 4, _STEP)
_LOG_EFFECT = np.r_[np.log(TINY), np.arange(-5, 3, _STEP)]
_COHORT_SPREAD = 0.4
"""Honest parts of one publisher's audience convert this differently, as a standard deviation of the log."""
_OUTLIERS, _OUTLIER_SPREAD = 0.03, 2
"""So many honest publishers and cohorts come from a distribution so many times as wide."""
_IDLE, _IDLE_RATE = 0.01, 0.25
"""So many honest cohorts tap idly or by accident, and convert about so well."""
_HONEST_SHARES = (TINY, 0.03, 0.1, 0.25)
"""The share of a fraudulent cohort that may be people, each as likely."""
_FAKING, _FAKING_SPREAD = 0.15, 1.1
"""So much fraud fakes or steals conversions, at any rate. It bounds how far conversions clear a cohort."""
_BEST_REST = 3
"""Other clicks that convert better than this may be faking it, so no more is expected of a cohort."""
_ALL_FRAUD = 0.3
"""The chance that the rest of a fraudulent cohort's publisher is fraud as well."""
_BROKEN_TRACKING = 0.002
"""The chance that an honest publisher loses its click ids, and so all its conversions."""

Bands = Floats
"""A publisher's clicks, grouped by their chance of being in a cohort.

The rows are each group's conversions, those that were due, and those that were due of the cohort's part.
"""


def apart(won: float, due: float, rest_won: float = 0, rest_due: float = 0) -> Bands:
    """The bands of a cohort whose clicks are known for certain, and of the rest of its publisher's."""
    return np.array([[rest_won, won], [rest_due, due], [0, due]], np.float64)


def converts(won: Any, due: Any) -> Any:
    """Whether there are people among some clicks. It takes numbers or expressions."""
    return (won >= LEAST_CONVERSIONS) & (won >= LEAST_RATE * due)


def _bell(grid: Floats, width: float) -> Floats:
    heights = np.exp(-0.5 * (grid / width) ** 2)
    return heights / heights.sum()  # type: ignore[no-any-return]


def _heavy_tailed(grid: Floats, spread: float) -> Floats:
    return (1 - _OUTLIERS) * _bell(grid, spread) + _OUTLIERS * _bell(grid, _OUTLIER_SPREAD * spread) + 1e-300


def _likelihood(won: Any, due: Floats) -> Floats:
    return xlogy(won, due + TINY) - due  # type: ignore[no-any-return]


def _tempering(won: Any) -> Any:
    return np.minimum(1.0, _MOST_CONVERSIONS / np.maximum(won, 1))


# How well a cohort converts beside its publisher's people, if it is people too and if it is fraud.
_IDLERS = _bell(_LOG_EFFECT - np.log(_IDLE_RATE), _OUTLIER_SPREAD * _COHORT_SPREAD)
_PEOPLE = (1 - _IDLE) * _heavy_tailed(_LOG_EFFECT, _COHORT_SPREAD) + _IDLE * _IDLERS
_BARREN = np.mean([_bell(_LOG_EFFECT - np.log(share), _STEP) for share in _HONEST_SHARES], axis=0)
_FAKED = _bell(_LOG_EFFECT, _FAKING_SPREAD)


class Quality:
    """Honest publishers' conversion rates are log-normal about their campaigns', with heavier tails."""

    def __init__(self, spread: float) -> None:
        self._publishers = _heavy_tailed(_LOG_QUALITY, spread)

    def shortfall(self, bands: Bands) -> float:
        """The log of how much better fraud explains the conversions than people do; below 0 if worse.

        Clicks that are unlikely to be in the cohort show how well the publisher's people convert.

        >>> quality = Quality(0.65)
        >>> quality.shortfall(apart(1, 52, 40, 45)) > 5, quality.shortfall(apart(18, 17)) < -1
        (True, True)
        """
        won, due, inside = bands
        likely = 2 * inside > due
        cohort, rest = (apart(won @ part, due @ part) for part in (likely, ~likely))
        if not rest.any():
            return self._odds(cohort)
        # The other clicks are no standard if they are fraud as well.
        tainted = self._odds(rest) + np.log(_ALL_FRAUD / (1 - _ALL_FRAUD))
        won = np.where(likely, won, np.minimum(won, _BEST_REST * due))
        either = np.logaddexp(self._odds(np.array([won, due, inside])), tainted + self._odds(cohort))
        return float(either - np.logaddexp(0, tainted))

    def _odds(self, bands: Bands) -> float:
        bands = bands[:, bands[1] > 0]
        won, due, inside = bands * _tempering(bands[0])
        quality, effect = np.exp(_LOG_QUALITY)[:, None, None], np.exp(_LOG_EFFECT)[:, None]
        fits = _likelihood(won, quality * (due - inside + inside * effect)).sum(axis=2)
        by_effect = self._publishers @ np.exp(fits - fits.max())
        untracked = _BROKEN_TRACKING * (won.sum() < 1)
        barren, faking, people = (by_effect @ each for each in (_BARREN, _FAKED, _PEOPLE))
        people = (1 - _BROKEN_TRACKING) * people + untracked
        # Too many conversions are a fact of their own.
        return float(np.log((1 - _FAKING) * barren / people + _FAKING * min(1, faking / people)))

    def surplus(self, won: float, due: float) -> float:
        """Minus the log of the share of honest publishers that convert at least this well."""
        won, due = np.array([won, due]) * _tempering(won)
        prior = np.log(self._publishers)
        posterior = prior + _likelihood(won, due * np.exp(_LOG_QUALITY))
        above = np.logaddexp.accumulate(prior[::-1])[::-1]
        return float(np.logaddexp.reduce(posterior) - np.logaddexp.reduce(posterior + above))
