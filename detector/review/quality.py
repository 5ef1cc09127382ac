"""How strongly a cohort's conversions say that it is not made of people."""

from typing import Any

import numpy as np
from scipy.special import xlogy

from detector.review.statistics import TINY, Floats

LEAST_CONVERSIONS, LEAST_RATE = 2, 0.15
_LOG_QUALITY = np.linspace(-7, 4, 56)
_LOG_EFFECT = np.linspace(-4, 2.4, 33)
_COHORT_SPREAD = 0.4
"""Honest parts of one publisher's audience convert this differently, as a standard deviation of the log."""
_OUTLIERS, _OUTLIER_SPREAD = 0.03, 2
"""So many honest publishers and cohorts come from a distribution so many times as wide."""
_HONEST_SHARES = np.array([0.0, 0.03, 0.1, 0.25])
"""The share of a fraudulent cohort that may be people, each as likely."""
_MOST_CONVERSIONS = 25
_BEST_REST = 4
"""Other clicks that convert better than this may be faking it, so no more is expected of a cohort."""
_ALL_FRAUD = 0.3
"""The chance that the rest of a fraudulent cohort's publisher is fraud as well."""
_BROKEN_TRACKING = 0.002
"""The chance that an honest publisher loses its click ids, and so all its conversions."""


def converts(won: Any, due: Any) -> Any:
    """Whether there are people among some clicks. It takes numbers or expressions."""
    return (won >= LEAST_CONVERSIONS) & (won >= LEAST_RATE * due)


def _prior(grid: Floats, spread: float) -> Floats:
    def bell(width: float) -> Floats:
        heights = np.exp(-0.5 * (grid / width) ** 2)
        return heights / heights.sum()  # type: ignore[no-any-return]

    return np.log((1 - _OUTLIERS) * bell(spread) + _OUTLIERS * bell(_OUTLIER_SPREAD * spread) + 1e-300)


def _likelihood(won: float, due: Floats) -> Floats:
    return xlogy(won, due + TINY) - due  # type: ignore[no-any-return]


def _tempered(won: float, due: float) -> tuple[float, float]:
    """A rate is known no more finely than the grids can tell."""
    scale = min(1.0, _MOST_CONVERSIONS / max(won, 1))
    return won * scale, due * scale


class Quality:
    """Honest publishers' conversion rates are log-normal about their campaigns', with heavier tails."""

    def __init__(self, spread: float) -> None:
        self._publishers, self._cohorts = _prior(_LOG_QUALITY, spread), _prior(_LOG_EFFECT, _COHORT_SPREAD)

    def shortfall(self, won: float, due: float, rest_won: float = 0, rest_due: float = 0) -> float:
        """The log of how much better fraud explains a cohort's conversions than people do; below 0 if worse.

        `rest` is the other traffic of its publisher, which shows how well that publisher's people convert.

        >>> quality = Quality(0.65)
        >>> quality.shortfall(1, 52, 40, 45) > 5, quality.shortfall(18, 17) < -1
        (True, True)
        """
        quality = np.exp(_LOG_QUALITY)[:, None]
        (won, due), (rest_won, rest_due) = (
            _tempered(won, due),
            _tempered(min(rest_won, _BEST_REST * rest_due), rest_due),
        )

        def explained(clicks_won: float, clicks_due: float, by_people: bool) -> Floats:
            if by_people:
                odds = _likelihood(clicks_won, clicks_due * quality * np.exp(_LOG_EFFECT)) + self._cohorts
            else:
                odds = _likelihood(clicks_won, clicks_due * quality * _HONEST_SHARES) - np.log(
                    len(_HONEST_SHARES)
                )
            return np.logaddexp.reduce(odds, axis=1)  # type: ignore[no-any-return]

        people_rest = _likelihood(rest_won, rest_due * quality[:, 0])
        any_rest = np.logaddexp(
            np.log(1 - _ALL_FRAUD) + people_rest, np.log(_ALL_FRAUD) + explained(rest_won, rest_due, False)
        )
        honest = np.logaddexp.reduce(self._publishers + people_rest + explained(won, due, True))
        fraud = np.logaddexp.reduce(self._publishers + any_rest + explained(won, due, False))
        untracked = np.log(_BROKEN_TRACKING) + xlogy(won + rest_won, TINY)
        return float(fraud - np.logaddexp(np.log(1 - _BROKEN_TRACKING) + honest, untracked))

    def surplus(self, won: float, due: float) -> float:
        """Minus the log of the share of honest publishers that convert at least this well."""
        won, due = _tempered(won, due)
        posterior = self._publishers + _likelihood(won, due * np.exp(_LOG_QUALITY))
        above = np.logaddexp.accumulate(self._publishers[::-1])[::-1]
        return float(np.logaddexp.reduce(posterior) - np.logaddexp.reduce(posterior + above))
