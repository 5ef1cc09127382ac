"""Growing trees."""

import math

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.forest.columns import Subspaces
from detector.forest.rows import Floats, Table, as_rows, is_ready, require_finite
from detector.forest.sampling import uniform
from detector.forest.trees import LEAF, Trees, height_limit
from detector.machine import prefetch_shared

NO_BOX = np.empty((0, 2))
_FLOAT64_EXTRA_BITS = 29
_VALUES_IN_A_CACHE_LINE = 8


def grow(
    table: Table,
    seeds: NDArray[np.uint64],
    samples: NDArray[np.uint64],
    subspaces: Subspaces,
    box: NDArray[np.float64],
    smallest_split: int,
) -> Trees:
    """One tree for each seed, on its sample of the rows and its subspace of the columns.

    `box` holds each column's lowest and highest cut, and then the table must be finite. With NO_BOX, cuts
    fall within each node's own rows.
    """
    count, sample_size = samples.shape
    if is_ready(table) or len(table) <= 2 * samples.size:
        rows = as_rows(table)
    else:  # convert only the rows that were drawn
        rows = as_rows(table[samples.ravel()])
        samples = np.arange(samples.size, dtype=np.uint64).reshape(samples.shape)
    height = height_limit(sample_size)
    most_nodes = 2 << height
    room = count * most_nodes
    trees = Trees(
        np.empty(room, np.int32), np.empty(room), np.empty(room, np.int32), np.empty(count, np.int64)
    )
    scratch = (
        np.empty((2, sample_size), np.uint64),
        np.empty((4, most_nodes), np.int64),
        np.empty((2, sample_size)),
    )
    arguments = seeds, samples, *subspaces, box, height, smallest_split, *trees, *scratch
    used = _grow(rows.ravel(), rows.shape[1], *arguments)
    if used < 0:
        require_finite(table)
    return Trees(trees.columns[:used], trees.cuts[:used], trees.sizes[:used], trees.node_counts)


@inlined
def _cut(low: float, high: float, share: float) -> float:
    """The point at this share of the way from low to high, above low and at most high.

    Unless the range is too narrow for it, the point moves to the nearest place where rounding to float32
    steps up. Rows can then be scored in float32, which is faster, with the very same result.
    """
    cut = low * (1 - share) + high * share  # high - low could overflow
    halfway = np.float64(cut).view(np.int64) >> _FLOAT64_EXTRA_BITS << _FLOAT64_EXTRA_BITS
    halfway |= 1 << (_FLOAT64_EXTRA_BITS - 1)
    step = np.int64(halfway).view(np.float64)
    if np.float32(step) < step:
        step = np.int64(halfway + (1 if cut > 0 else -1)).view(np.float64)
    if high - low > abs(cut) * 2.0**-20 and low < step <= high:
        return float(step)
    return cut if low < cut <= high else high


@inlined
def _range_of_rows(
    table: Floats, offsets: NDArray[np.uint64], start: int, size: int, column: np.uint64
) -> tuple[float, float]:
    """The least and greatest value of two or more rows, both NaN if any is not finite.

    It reads two rows from each end at a time. Where they meet, a row read twice changes nothing.
    """
    low, high, poison = math.inf, -math.inf, 0.0
    front, back = start, start + size - 2
    while front <= back + 1:
        a = float(table[offsets[np.uint64(front)] + column])
        b = float(table[offsets[np.uint64(front + 1)] + column])
        c = float(table[offsets[np.uint64(back)] + column])
        d = float(table[offsets[np.uint64(back + 1)] + column])
        low = _lesser(low, _lesser(_lesser(a, b), _lesser(c, d)))
        high = _greater(high, _greater(_greater(a, b), _greater(c, d)))
        poison += a * 0 * b * c * d
        front, back = front + 2, back - 2
    return low + poison, high + poison


@inlined
def _lesser(a: float, b: float) -> float:
    return a if a < b else b


@inlined
def _greater(a: float, b: float) -> float:
    return a if a > b else b


@inlined
def _range_in_box(
    box: NDArray[np.float64],
    column: np.uint64,
    columns: NDArray[np.int32],
    cuts: NDArray[np.float64],
    parents: NDArray[np.int64],
    root: int,
    node: int,
) -> tuple[float, float]:
    """What the cuts above a node leave of the column's range. Left children have odd numbers."""
    low, high = box[column, 0], box[column, 1]
    while node:
        parent = parents[np.uint64(node)]
        cut, same = cuts[np.uint64(root + parent)], columns[np.uint64(root + parent)] == np.int64(column)
        high = _lesser(high, cut if same & (node & 1 == 1) else high)
        low = _greater(low, cut if same & (node & 1 == 0) else low)
        node = parent
    return low, high


@kernel
def _grow(
    table: Floats,
    width: int,
    seeds: NDArray[np.uint64],
    samples: NDArray[np.uint64],
    subspaces: NDArray[np.uint64],
    subspace_sizes: NDArray[np.int64],
    box: NDArray[np.float64],
    height: int,
    smallest_split: int,
    columns: NDArray[np.int32],
    cuts: NDArray[np.float64],
    sizes: NDArray[np.int32],
    node_counts: NDArray[np.int64],
    offsets: NDArray[np.uint64],
    notes: NDArray[np.int64],
    ranges: NDArray[np.float64],
) -> int:
    """Returns the number of nodes, or -1 on reading NaN or infinity. Reorders the subspaces.

    A node's rows are a run of `offsets` into the flat table. A split copies its run to the other half of
    `offsets`: the left rows from the front, the right rows from the back. A tree grows a level at a time,
    in three loops over the level's nodes, so that the CPU can overlap one node's work with the next's.
    Unsigned indexes spare numba's test for negative ones.
    """
    starts, parents, open_nodes, splits = notes[0], notes[1], notes[2], notes[3]
    current, following, lows, highs = offsets[0], offsets[1], ranges[0], ranges[1]
    sample_size, root = samples.shape[1], 0
    for tree in range(len(seeds)):
        seed, subspace, next_sample = seeds[tree], subspaces[tree], samples[(tree + 1) % len(seeds)]
        for i in range(sample_size):
            current[i] = samples[tree, i] * np.uint64(width)
        starts[0], open_nodes[0] = 0, 0
        columns[root], cuts[root], sizes[root] = LEAF, 0.0, sample_size
        count, open_count, draws = 1, int(sample_size >= smallest_split), 0
        for depth in range(height):
            # Give each open node a column that has room for a cut. With none, it stays a leaf.
            split_count = 0
            for i in range(open_count):
                node = open_nodes[i]
                at = np.uint64(root + node)
                for untried in range(subspace_sizes[tree], 0, -1):
                    pick, last = np.uint64(int(uniform(seed, draws) * untried)), np.uint64(untried - 1)
                    draws += 1
                    column = subspace[pick]
                    subspace[pick], subspace[last] = subspace[last], column
                    if len(box):
                        low, high = _range_in_box(box, column, columns, cuts, parents, root, node)
                    else:
                        low, high = _range_of_rows(table, current, starts[np.uint64(node)], sizes[at], column)
                    if low < high:
                        columns[at] = column
                        splits[split_count], lows[split_count], highs[split_count] = node, low, high
                        split_count += 1
                        break
                    if low != high:
                        return -1

            for i in range(split_count):
                cuts[np.uint64(root + splits[i])] = _cut(lows[i], highs[i], uniform(seed, draws + i))
            draws += split_count

            # Part the rows. Meanwhile the next tree's rows are fetched, a cache line of each on each level.
            ahead = depth * _VALUES_IN_A_CACHE_LINE if depth * _VALUES_IN_A_CACHE_LINE < width else width - 1
            open_count = 0
            for i in range(split_count):
                node = splits[i]
                at, start = np.uint64(root + node), starts[np.uint64(node)]
                end, column, cut = start + sizes[at], np.uint64(columns[at]), cuts[at]
                front, back = np.uint64(start), np.uint64(end - 1)
                for member in range(start, end):
                    prefetch_shared(table, np.int64(next_sample[np.uint64(member)]) * width + ahead)
                    row = following[front] = following[back] = current[np.uint64(member)]
                    goes_left = np.uint64(table[row + column] < cut)
                    front += goes_left
                    back += goes_left - np.uint64(1)
                middle = np.int64(front)
                for side in range(2):
                    first, size = (middle, end - middle) if side else (start, middle - start)
                    at = np.uint64(root + count)
                    columns[at], cuts[at], sizes[at] = LEAF, 0.0, size
                    starts[np.uint64(count)], parents[np.uint64(count)] = first, node
                    open_nodes[np.uint64(open_count)] = count
                    open_count += size >= smallest_split
                    count += 1
            current, following = following, current
        node_counts[tree] = count
        root += count
    return root
