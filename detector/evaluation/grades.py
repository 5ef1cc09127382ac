"""Precision, recall, time to detect and cost caught, for any method's flags."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from detector.errors import UsageError
from detector.evaluation.sides import Named, Side, canonical, passing_labels, refuse_too_many, sides_of
from detector.units import MICROS, MINUTE_US

# After this long without a click, a label's next click starts a new attack.
_GAP_BETWEEN_ATTACKS_US = 30 * MINUTE_US

Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class LabelGrade:
    """How the clicks of one label fared."""

    label: str
    side: Side
    clicks: int
    flagged: int
    share_flagged: float | None
    """The recall, for fraud."""
    precision: float | None
    """For fraud: its flags, over those and the honest clicks flagged while it ran."""
    seconds_to_detect: float | None
    """For fraud: from an attack's first click to its first flag; the median of the attacks found."""
    cost: float | None
    cost_flagged: float | None


@dataclass(frozen=True, slots=True)
class Grade:
    """One method's flags against the labels. A figure is None where nothing defines it."""

    precision: float | None
    recall: float | None
    mean_recall: float | None
    """Over the fraud labels, each counting once."""
    lowest_recall: float | None
    honest_share_flagged: float | None
    honest_clicks: int
    honest_flagged: int
    fraud_clicks: int
    fraud_flagged: int
    set_aside: int
    """Clicks with an honest label that were unbillable, and so count on neither side."""
    fraud_cost: float | None
    fraud_cost_flagged: float | None
    honest_cost: float | None
    honest_cost_flagged: float | None
    set_aside_cost: float | None
    fraud_money_caught: float | None
    """The share of `fraud_cost` that was flagged."""
    honest_money_taken: float | None
    """The share of `honest_cost` that was flagged."""
    labels: dict[str, LabelGrade]


def grade(
    labels: Any,
    flagged: ArrayLike,
    *,
    unbillable: ArrayLike | None = None,
    times_us: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    honest: Collection[str] = (),
    fraud: Collection[str] = (),
    neutral: Collection[str] = (),
) -> Grade:
    """Grade flags, given one item per click in each array. Usual labels need no `honest` or `fraud`.

    >>> result = grade(["honest", "honest", "bot", "bot"], [False, False, True, False])
    >>> result.precision, result.recall, result.honest_share_flagged
    (1.0, 0.5, 0.0)
    """
    return Truth(labels, Named(honest, fraud, neutral), "label", unbillable, times_us, cost).grade(flagged)


class Truth:
    """Labelled clicks, ready to grade any number of methods on the same terms."""

    def __init__(
        self,
        labels: Any,
        named: Named,
        column: str,
        unbillable: ArrayLike | None = None,
        times_us: ArrayLike | None = None,
        cost: ArrayLike | None = None,
    ) -> None:
        written = (
            pl.Series(labels).fill_nan(None) if pl.Series(labels).dtype.is_float() else pl.Series(labels)
        )
        written = written.cast(pl.String).fill_null("")
        self._clicks = len(written)
        spellings = {text: canonical(text) for text in written.unique()}
        names = sorted(set(spellings.values()))
        refuse_too_many(names, column)
        numbers = {text: names.index(name) for text, name in spellings.items()}
        code = (
            written.replace_strict(numbers, return_dtype=pl.UInt8).to_numpy()
            if names
            else np.empty(0, np.uint8)
        )
        counts = dict(zip(names, np.bincount(code).tolist(), strict=True))
        self.sides = sides_of(counts, named, column)
        self.passing = passing_labels(counts, named, column)

        def bearing(wanted: Collection[str]) -> Mask:
            return np.array([name in wanted for name in names], np.bool_).take(code)

        self._times = None if times_us is None else self._checked(times_us, "times_us").astype(np.int64)
        costs = None if cost is None else self._checked(cost, "cost").astype(np.float64)
        self._cost = None if costs is None or np.isnan(costs).all() else np.nan_to_num(costs)
        honest, fraud = (
            bearing([name for name in names if self.sides[name] == side]) for side in ("honest", "fraud")
        )
        self.labelled: Mask = honest | fraud
        self.blameable: Mask = fraud & ~bearing(self.passing)
        self._aside = honest & (False if unbillable is None else self._mask(unbillable, "unbillable"))
        self.honest: Mask = honest & ~self._aside
        order = np.arange(self._clicks) if self._times is None else np.argsort(self._times, kind="stable")
        order = order[~self._aside[order]]
        code = code[order]
        self._rows = {name: order[code == number] for number, name in enumerate(names)}

    def _checked(self, values: ArrayLike, name: str) -> NDArray[Any]:
        array = np.asarray(values)
        if array.shape != (self._clicks,):
            raise UsageError(f"`{name}` has shape {array.shape}, but there are {self._clicks:,} labels")
        return array

    def _mask(self, values: ArrayLike, name: str) -> Mask:
        array = self._checked(values, name)
        if array.dtype != np.bool_ and not np.isin(array, (0, 1)).all():
            raise UsageError(f"`{name}` must be true or false for each click")
        return array.astype(np.bool_)

    def cost_of(self, clicks: Mask | NDArray[np.intp]) -> float | None:
        return None if self._cost is None else round(float(self._cost[clicks].sum()), 6)

    def grade(self, flagged: ArrayLike) -> Grade:
        flags = self._mask(flagged, "flagged")
        wronged = np.flatnonzero(flags & self.honest)
        wronged_times = None if self._times is None else np.sort(self._times[wronged])
        grades = [self._label(name, flags, len(wronged), wronged_times) for name in self._rows]
        grades.sort(key=lambda g: (("fraud", "honest", "neutral").index(g.side), g.label))
        fraud, honest = ([g for g in grades if g.side == side] for side in ("fraud", "honest"))
        caught, fraud_clicks = sum(g.flagged for g in fraud), sum(g.clicks for g in fraud)
        recalls = [g.flagged / g.clicks for g in fraud]

        def total(amounts: list[float | None]) -> float | None:
            return None if self._cost is None else round(sum(filter(None, amounts)), 6)

        fraud_cost, honest_cost = (total([g.cost for g in side]) for side in (fraud, honest))
        cost_caught, cost_taken = (total([g.cost_flagged for g in side]) for side in (fraud, honest))
        return Grade(
            precision=ratio(caught, caught + len(wronged)),
            recall=ratio(caught, fraud_clicks),
            mean_recall=fmean(recalls) if recalls else None,
            lowest_recall=min(recalls, default=None),
            honest_share_flagged=ratio(len(wronged), int(self.honest.sum())),
            honest_clicks=int(self.honest.sum()),
            honest_flagged=len(wronged),
            fraud_clicks=fraud_clicks,
            fraud_flagged=caught,
            set_aside=int(self._aside.sum()),
            fraud_cost=fraud_cost,
            fraud_cost_flagged=cost_caught,
            honest_cost=honest_cost,
            honest_cost_flagged=cost_taken,
            set_aside_cost=self.cost_of(self._aside),
            fraud_money_caught=ratio(cost_caught, fraud_cost),
            honest_money_taken=ratio(cost_taken, honest_cost),
            labels={g.label: g for g in grades},
        )

    def _label(
        self, name: str, flags: Mask, wronged: int, wronged_times: NDArray[np.int64] | None
    ) -> LabelGrade:
        rows, is_fraud = self._rows[name], self.sides[name] == "fraud"
        hits, seconds = flags[rows], None
        if is_fraud and self._times is not None and wronged_times is not None:
            times = self._times[rows]
            starts = np.flatnonzero(np.diff(times) > _GAP_BETWEEN_ATTACKS_US) + 1
            attacks = list(zip(np.split(times, starts), np.split(hits, starts), strict=True))
            waits = [float(t[hit.argmax()] - t[0]) / MICROS for t, hit in attacks if hit.any()]
            seconds = median(waits) if waits else None
            wronged = sum(int(np.ptp(np.searchsorted(wronged_times, (t[0], t[-1] + 1)))) for t, _ in attacks)
        flagged = int(hits.sum())
        return LabelGrade(
            label=name,
            side=self.sides[name],
            clicks=len(rows),
            flagged=flagged,
            share_flagged=ratio(flagged, len(rows)),
            precision=ratio(flagged, flagged + wronged) if is_fraud else None,
            seconds_to_detect=seconds,
            cost=self.cost_of(rows),
            cost_flagged=self.cost_of(rows[hits]),
        )


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if whole and part is not None else None
