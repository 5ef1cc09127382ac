"""Which publishers the labels make guilty or innocent, and how the advice and the ranking treated them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from detector.evaluation.grades import Mask, Truth, ratio

# Between the two shares, a hold is neither right nor wrong.
GUILTY_PERCENT, GUILTY_CLICKS, INNOCENT_PERCENT = 15, 50, 3


@dataclass(frozen=True, slots=True)
class HoldGrade:
    """One pass's advice against the labels."""

    guilty_held: int
    innocent_held: int
    borderline_held: int
    innocent_cost_flagged: float | None
    innocent_money_taken: float | None
    """The share of `innocent_cost` that was flagged."""
    guilty_missed: list[str]
    wrongly_held: list[str]


@dataclass(frozen=True, slots=True)
class Ranking:
    """Average precision, with the guilty to be ranked above the innocent."""

    forest: float
    plain_sum: float
    chance: float
    """That of a ranking in which all tie."""


class Guilt:
    """Takes one item per click. `behind` says which clicks their publisher is behind, if they are fraud."""

    def __init__(self, truth: Truth, publishers: pl.Series, behind: ArrayLike = True) -> None:
        self._truth = truth
        clicks = pl.DataFrame({"publisher_id": publishers, "own": truth.blameable & np.asarray(behind)})
        own, labelled = pl.col("own").sum().cast(pl.Int64), pl.len().cast(pl.Int64)
        table = (
            clicks.filter(truth.labelled)
            .drop_nulls("publisher_id")
            .group_by(pl.col("publisher_id").cast(pl.String))
            .agg(
                guilty=(100 * own >= GUILTY_PERCENT * labelled) & (own >= GUILTY_CLICKS),
                innocent=100 * own < INNOCENT_PERCENT * labelled,
            )
        )
        self.guilty = set(table.filter("guilty")["publisher_id"])
        self.innocent = set(table.filter("innocent")["publisher_id"])
        self.borderline = set(table["publisher_id"]) - self.guilty - self.innocent
        on_innocent = publishers.cast(pl.String).is_in(self.innocent).fill_null(False).to_numpy()
        self._earned = truth.honest & on_innocent
        self.innocent_cost = truth.cost_of(self._earned)
        """Of the honest clicks on innocent publishers."""

    def grade(self, flagged: Mask, held: Collection[str]) -> HoldGrade:
        taken = self._truth.cost_of(self._earned & flagged)
        return HoldGrade(
            guilty_held=len(self.guilty.intersection(held)),
            innocent_held=len(self.innocent.intersection(held)),
            borderline_held=len(self.borderline.intersection(held)),
            innocent_cost_flagged=taken,
            innocent_money_taken=ratio(taken, self.innocent_cost),
            guilty_missed=sorted(self.guilty.difference(held)),
            wrongly_held=sorted(self.innocent.intersection(held)),
        )

    def ranking(self, ranked: pl.DataFrame) -> Ranking | None:
        """`ranked` has `publisher_id`, `score` and `plain_sum`. Those it lacks come last."""
        if not (self.guilty and self.innocent and len(ranked)):
            return None
        table = pl.DataFrame({"publisher_id": [*self.guilty, *self.innocent]})
        table = table.with_columns(guilty=pl.col("publisher_id").is_in(self.guilty))
        table = table.join(ranked, on="publisher_id", how="left")
        forest, plain_sum = (
            average_precision(table["guilty"], table[name].fill_null(-np.inf))
            for name in ("score", "plain_sum")
        )
        return Ranking(forest, plain_sum, len(self.guilty) / len(table))


def average_precision(wanted: pl.Series, scores: pl.Series) -> float:
    """The mean, over the wanted, of their share among all that score at least as high.

    >>> average_precision(pl.Series([True, False, False, True]), pl.Series([4, 3, 2, 1]))
    0.75
    """
    as_high = scores.rank("max", descending=True).filter(wanted)
    wanted_as_high = scores.filter(wanted).rank("max", descending=True)
    return float((wanted_as_high / as_high).to_numpy().mean())
