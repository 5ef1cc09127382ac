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
    height: int,
    nodes: NDArray[np.uint32],
    totals: NDArray[np.float64],
) -> bool:
    """Add to each row's total the values of the leaves that it reaches. False if a value is not finite.

    A row steps down as many trees abreast as `nodes` has room for, so that no step waits for the one before.
    """
    finite = True
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            finite &= rows[row, column] * 0 == 0
    for first in range(0, len(roots) - 1, len(nodes)):
        abreast = len(nodes) if first + len(nodes) < len(roots) else len(roots) - 1 - first
        for row in range(len(rows)):
            for tree in range(abreast):
                nodes[tree] = roots[first + tree]
            for _ in range(height):
                for tree in range(abreast):
                    node = nodes[tree]
                    splits = columns[node] != LEAF
                    value = rows[row, np.uint32(columns[node] * splits)]
                    nodes[tree] = lefts[node] + (splits & (value >= cuts[node]))
            total = 0
            for tree in range(abreast):
                total += values[nodes[tree]]
            totals[row] += total
    return finite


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
