"""Scores and explanations from grown trees."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.forest import walk
from detector.forest.blocks import BlockTables, suit_blocks
from detector.forest.rows import Table, as_rows, is_ready, require_finite
from detector.forest.threads import in_shares
from detector.forest.trees import LEAF, UNIT, Trees, height_limit, link, path_lengths, relative_masses

_ROWS_WORTH_A_THREAD = 4096
_READY_ROWS_AT_ONCE = 1 << 18
_CONVERTED_ROWS_AT_ONCE = 2048
_TREES_ABREAST = 25


class Scorer:
    """Trees, with the tables that score rows on them. Any number of threads may use one at once."""

    def __init__(self, trees: Trees, width: int, by_relative_mass: bool) -> None:
        self.trees, self.width, self.by_relative_mass = trees, width, by_relative_mass
        self._links = links = link(trees)
        self._walked = trees.columns, trees.cuts, links.roots, links.lefts
        self._height = height_limit(int(trees.sizes[0]))
        worth = (relative_masses if by_relative_mass else path_lengths)(trees, links)
        self._values = (worth * UNIT + 0.5).astype(np.uint32)
        self._whole = float(UNIT * len(trees.node_counts))
        # A block visits every node, however few rows it holds, and a walk takes a step for each level.
        steps = len(trees.node_counts) * max(self._height, 1)
        suited = suit_blocks(len(trees.node_counts), self._height, width)
        self._most_rows_walked = 2 + len(trees.columns) // steps if suited else math.inf

    @cached_property
    def _blocks(self) -> BlockTables:
        return BlockTables(self.trees, self._links, self._values, self.width)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies make their own tables, which must start on cache lines."""
        return Scorer, (self.trees, self.width, self.by_relative_mass)

    def score(self, table: Table, n_jobs: int | None) -> NDArray[np.float64]:
        """From 0 to 1, higher being stranger. A row's score does not depend on the other rows."""
        scores = np.zeros(len(table))
        if len(table) <= _ROWS_WORTH_A_THREAD:
            finite = self._score_into(table, scores)
        else:
            score_share = partial(self._score_share, table, scores)
            finite = all(in_shares(score_share, len(table), n_jobs, _ROWS_WORTH_A_THREAD))
        # Blocks also report a finite value beyond float32. They score it correctly, and it passes here.
        if not finite:
            require_finite(table)
        return scores

    def _score_share(self, table: Table, scores: NDArray[np.float64], share: slice) -> bool:
        """In pieces, so that a converted copy stays in the cache and Ctrl-C is soon heard."""
        table, scores, finite = table[share], scores[share], True
        step = _READY_ROWS_AT_ONCE if is_ready(table) else _CONVERTED_ROWS_AT_ONCE
        for start in range(0, len(table), step):
            finite &= self._score_into(table[start : start + step], scores[start : start + step])
        return finite

    def _score_into(self, table: Table, scores: NDArray[np.float64]) -> bool:
        rows = as_rows(table)
        if len(rows) > self._most_rows_walked:
            finite = self._blocks.sum_leaves(rows, scores)
        else:
            nodes = np.empty(_TREES_ABREAST, np.uint32)
            finite = walk.sum_leaves(rows, *self._walked, self._values, self._height, nodes, scores)
        _totals_to_scores(scores, self._whole, self.by_relative_mass)
        return finite

    def explain(self, table: Table, n_jobs: int | None) -> NDArray[np.float64]:
        """Each column's share in each row's score."""
        require_finite(table)
        rows = as_rows(table)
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
