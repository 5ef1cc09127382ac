"""Scores and explanations from grown trees."""

import math

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.forest import walk
from detector.forest.rows import Rows, refuse_non_finite
from detector.forest.threads import in_shares
from detector.forest.trees import LEAF, UNIT, Trees, link, path_lengths, relative_masses

_ROWS_WORTH_A_THREAD = 4096


class Scorer:
    """Trees, with the tables that score rows on them. Any number of threads may use one at once."""

    def __init__(self, trees: Trees, width: int, by_relative_mass: bool) -> None:
        self.trees = trees
        self.by_relative_mass = by_relative_mass
        self._links = links = link(trees)
        self._walked = trees.columns, trees.cuts, links.roots, links.lefts
        worth = (relative_masses if by_relative_mass else path_lengths)(trees, links)
        self._values = (worth * UNIT + 0.5).astype(np.uint32)

    def score(self, rows: Rows, n_jobs: int | None) -> NDArray[np.float64]:
        """From 0 to 1, higher being stranger. A row's score does not depend on the other rows."""
        scores = np.zeros(len(rows))
        whole = float(UNIT * len(self.trees.node_counts))

        def score_share(share: slice) -> bool:
            finite = self._sum_leaves(rows[share], scores[share])
            _totals_to_scores(scores[share], whole, self.by_relative_mass)
            return finite

        if not all(in_shares(score_share, len(rows), n_jobs, _ROWS_WORTH_A_THREAD)):
            refuse_non_finite(rows)
        return scores

    def _sum_leaves(self, rows: Rows, totals: NDArray[np.float64]) -> bool:
        walk.sum_leaves(rows, *self._walked, self._values, totals)
        return bool(np.isfinite(rows).all())

    def explain(self, rows: Rows, n_jobs: int | None) -> NDArray[np.float64]:
        """Each column's share in each row's score."""
        if not np.isfinite(rows).all():
            refuse_non_finite(rows)
        columns, values = self.trees.columns, self._values.astype(np.float64)
        if self.by_relative_mass:
            credits = np.where(columns == LEAF, values, 0.0)
        else:
            credits = values[self._links.parents] - values
        shares = np.zeros(rows.shape)

        def explain_share(share: slice) -> None:
            walk.sum_credits(rows[share], *self._walked, credits, shares[share])

        in_shares(explain_share, len(rows), n_jobs, _ROWS_WORTH_A_THREAD // 16)
        np.maximum(shares, 0, out=shares)
        ever_cut = np.bincount(columns[columns != LEAF], minlength=rows.shape[1]) > 0
        shares[~shares.any(axis=1)] = ever_cut if ever_cut.any() else 1
        shares /= shares.sum(axis=1, keepdims=True)
        return shares


@kernel
def _totals_to_scores(totals: NDArray[np.float64], whole: float, by_relative_mass: bool) -> None:
    # Not numpy's exp2, which has a vector and a scalar routine that may round differently.
    for row in range(len(totals)):
        mean = totals[row] / whole
        totals[row] = mean if by_relative_mass else math.exp2(-mean)
