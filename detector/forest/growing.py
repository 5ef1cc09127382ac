"""Growing trees. Each has seeds of its own, so the forest is the same however the work is shared."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.forest.columns import Subspaces
from detector.forest.rows import Table, as_rows, is_ready, require_finite
from detector.forest.trees import LEAF, Trees, height_limit

NO_BOX = np.empty((0, 2))
_FLOAT64_EXTRA_BITS = 29


def draw_samples(seeds: NDArray[np.uint64], population: int, size: int) -> NDArray[np.uint64]:
    """For each seed, `size` different numbers below `population`."""
    samples = np.empty((len(seeds), size), np.uint64)
    _draw_samples(seeds, population, np.zeros(population // 8 + 1, np.uint8), samples)
    return samples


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
    notes, members = np.empty((3, most_nodes), np.int64), np.empty(2 * sample_size, np.uint64)
    flat, width = rows.ravel(), np.uint64(rows.shape[1])
    used = _grow(flat, width, seeds, samples, *subspaces, box, height, smallest_split, *trees, notes, members)
    if used < 0:
        require_finite(table)
    return Trees(trees.columns[:used], trees.cuts[:used], trees.sizes[:used], trees.node_counts)


@inlined
def _uniform(seed: np.uint64, position: int) -> float:
    """The number in [0, 1) at this position of a random stream, by SplitMix64."""
    bits = seed + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@kernel
def _draw_samples(
    seeds: NDArray[np.uint64], population: int, taken: NDArray[np.uint8], samples: NDArray[np.uint64]
) -> None:
    """Floyd's algorithm, with a bit in `taken` for each member of the population."""
    size = samples.shape[1]
    for tree in range(len(seeds)):
        seed, sample = seeds[tree], samples[tree]
        for i in range(size):
            sample[i] = int(_uniform(seed, i) * (population - size + i + 1))
        for i in range(size):
            drawn = sample[i]
            if taken[drawn >> np.uint64(3)] >> (drawn & np.uint64(7)) & 1:
                drawn = sample[i] = np.uint64(population - size + i)
            taken[drawn >> np.uint64(3)] |= 1 << (drawn & np.uint64(7))
        for i in range(size):
            taken[sample[i] >> np.uint64(3)] = 0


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


@kernel
def _grow(
    table: NDArray[np.floating[Any]],
    width: np.uint64,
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
    notes: NDArray[np.int64],
    members: NDArray[np.uint64],
) -> int:
    """Returns the number of nodes, or -1 on reading NaN or infinity. Reorders the subspaces.

    A node's rows are a run of `members`, as offsets into the flat table. A split copies that run to the other
    half of `members`, the left rows from its front and the right rows from its back, without a branch.
    Unsigned indexes spare numba's test for negative ones.
    """
    starts, depths, parents = notes[0], notes[1], notes[2]
    sample_size, one = samples.shape[1], np.uint64(1)
    root = 0
    for tree in range(len(seeds)):
        for i in range(sample_size):
            members[i] = samples[tree, i] * width
        starts[0], depths[0], sizes[root] = 0, 0, sample_size
        node, count, draws = 0, 1, 0
        while node < count:
            start, size = starts[node], sizes[root + node]
            first, last = np.uint64(start), np.uint64(start + size)
            columns[root + node], cuts[root + node] = LEAF, 0.0
            untried = subspace_sizes[tree] if (depths[node] < height) & (size >= smallest_split) else 0
            column, low, high = np.uint64(0), 0.0, 0.0
            while untried and low >= high:
                draws += 2
                pick = np.uint64(int(_uniform(seeds[tree], draws) * untried))
                untried -= 1
                column = subspaces[tree, pick]
                subspaces[tree, pick], subspaces[tree, untried] = subspaces[tree, untried], column
                if len(box):
                    low, high, child = box[column, 0], box[column, 1], node
                    while child:
                        bound = cuts[root + parents[child]]
                        same = columns[root + parents[child]] == np.int64(column)
                        high = bound if same & (child & 1 == 1) & (bound < high) else high
                        low = bound if same & (child & 1 == 0) & (bound > low) else low
                        child = parents[child]
                else:
                    low, high, poison = math.inf, -math.inf, 0.0
                    for member in range(first, last):
                        value = float(table[members[np.uint64(member)] + column])
                        low = low if low < value else value
                        high = high if high > value else value
                        poison += value * 0
                    if poison != 0:
                        return -1
            if low < high:
                cut = _cut(low, high, _uniform(seeds[tree], draws + 1))
                target = start + sample_size if start < sample_size else start - sample_size
                front, back = np.uint64(target), np.uint64(target + size - 1)
                for member in range(first, last):
                    row = members[front] = members[back] = members[np.uint64(member)]
                    goes_left = np.uint64(table[row + column] < cut)
                    front += goes_left
                    back += goes_left - one
                lefts = np.int64(front) - target
                columns[root + node], cuts[root + node] = column, cut
                starts[count], starts[count + 1] = target, target + lefts
                sizes[root + count], sizes[root + count + 1] = lefts, size - lefts
                depths[count] = depths[count + 1] = depths[node] + 1
                parents[count] = parents[count + 1] = node
                count += 2
            node += 1
        node_counts[tree] = count
        root += count
    return root
