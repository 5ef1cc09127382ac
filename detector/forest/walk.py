"""Following one row at a time down the trees."""

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.forest.rows import Rows
from detector.forest.trees import LEAF


@kernel
def sum_leaves(
    rows: Rows,
    columns: NDArray[np.int32],
    cuts: NDArray[np.float64],
    roots: NDArray[np.int64],
    lefts: NDArray[np.uint32],
    values: NDArray[np.uint32],
    totals: NDArray[np.float64],
) -> None:
    """Add to each row's total the values of the leaves that it reaches."""
    for tree in range(len(roots) - 1):
        for row in range(len(rows)):
            node = np.uint64(roots[tree])
            while columns[node] != LEAF:
                node = np.uint64(lefts[node] + (rows[row, np.uint32(columns[node])] >= cuts[node]))
            totals[row] += values[node]


@kernel
def sum_credits(
    rows: Rows,
    columns: NDArray[np.int32],
    cuts: NDArray[np.float64],
    roots: NDArray[np.int64],
    lefts: NDArray[np.uint32],
    credits: NDArray[np.float64],
    totals: NDArray[np.float64],
) -> None:
    """For each cut on a row's paths, add the credit of the node it leads to to `totals[row, its column]`."""
    for row in range(len(rows)):
        for tree in range(len(roots) - 1):
            node = np.uint64(roots[tree])
            while columns[node] != LEAF:
                column = np.uint32(columns[node])
                node = np.uint64(lefts[node] + (rows[row, column] >= cuts[node]))
                totals[row, column] += credits[node]
