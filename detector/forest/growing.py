"""Growing trees. Each has its own random stream, so a seed gives one forest however the work is shared."""

import math

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.forest.rows import Rows, refuse_non_finite
from detector.forest.trees import LEAF, Trees, height_limit

NO_BOX = np.empty((0, 2))


def draw_samples(streams: NDArray[np.uint64], population: int, size: int) -> NDArray[np.uint64]:
    """For each stream, `size` different numbers below `population`."""
    samples = np.empty((len(streams), size), np.uint64)
    _draw_samples(streams, population, np.zeros(population // 8 + 1, np.uint8), samples)
    return samples


def grow(
    rows: Rows,
    streams: NDArray[np.uint64],
    samples: NDArray[np.uint64],
    subspaces: NDArray[np.uint64],
    box: NDArray[np.float64],
    smallest_split: int,
) -> Trees:
    """One tree for each stream, on its sample of the rows and its subspace of the columns.

    `box` holds each column's lowest and highest cut. With NO_BOX, cuts fall within each node's own rows.
    """
    count, sample_size = samples.shape
    height = height_limit(sample_size)
    most_nodes = 2 << height
    room = count * most_nodes
    trees = Trees(
        np.empty(room, np.int32), np.empty(room), np.empty(room, np.int32), np.empty(count, np.int64)
    )
    scratch = np.empty((3, most_nodes), np.int64), np.empty(sample_size), np.empty(sample_size, np.uint64)
    used = _grow(rows, streams, samples, subspaces, box, height, smallest_split, *trees, *scratch)
    if used < 0:
        refuse_non_finite(rows)
    return Trees(trees.columns[:used], trees.cuts[:used], trees.sizes[:used], trees.node_counts)


@inlined
def _uniform(streams: NDArray[np.uint64], tree: int) -> float:
    """The next number in [0, 1) of a tree's stream, by SplitMix64."""
    bits = streams[tree] = streams[tree] + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@kernel
def _draw_samples(
    streams: NDArray[np.uint64], population: int, taken: NDArray[np.uint8], samples: NDArray[np.uint64]
) -> None:
    """Floyd's algorithm, with a bit in `taken` for each member of the population."""
    size = samples.shape[1]
    for tree in range(len(streams)):
        for i in range(size):
            newest = population - size + i
            drawn = int(_uniform(streams, tree) * (newest + 1))
            drawn = newest if taken[drawn >> 3] >> (drawn & 7) & 1 else drawn
            taken[drawn >> 3] |= 1 << (drawn & 7)
            samples[tree, i] = drawn
        for i in range(size):
            taken[samples[tree, i] >> np.uint64(3)] = 0


@kernel
def _grow(
    rows: Rows,
    streams: NDArray[np.uint64],
    samples: NDArray[np.uint64],
    subspaces: NDArray[np.uint64],
    box: NDArray[np.float64],
    height: int,
    smallest_split: int,
    columns: NDArray[np.int32],
    cuts: NDArray[np.float64],
    sizes: NDArray[np.int32],
    node_counts: NDArray[np.int64],
    notes: NDArray[np.int64],
    values: NDArray[np.float64],
    going_right: NDArray[np.uint64],
) -> int:
    """Returns the number of nodes, or -1 on reading NaN or infinity. Reorders samples and subspaces.

    A node's rows are a run of its tree's sample. Unsigned indexes spare numba's test for negative ones.
    """
    starts, depths, parents = notes[0], notes[1], notes[2]
    root = 0
    for tree in range(len(streams)):
        starts[0] = depths[0] = 0
        sizes[root] = samples.shape[1]
        node, count = 0, 1
        while node < count:
            start, size = np.uint64(starts[node]), np.uint64(sizes[root + node])
            columns[root + node], cuts[root + node] = LEAF, 0.0
            untried = subspaces.shape[1] if depths[node] < height and size >= smallest_split else 0
            column, low, high = np.uint64(0), 0.0, 0.0
            while untried and low >= high:
                pick = int(_uniform(streams, tree) * untried)
                untried -= 1
                column = subspaces[tree, pick]
                subspaces[tree, pick], subspaces[tree, untried] = subspaces[tree, untried], column
                low, high, finite = math.inf, -math.inf, True
                for i in range(size):
                    value = values[i] = rows[samples[tree, start + np.uint64(i)], column]
                    low = value if value < low else low
                    high = value if value > high else high
                    finite &= value - value == 0
                if not finite:
                    return -1
                if len(box):
                    low, high = box[column, 0], box[column, 1]
                    child = node
                    while child:
                        parent = root + parents[child]
                        if columns[parent] == np.int64(column):
                            if child & 1:
                                high = cuts[parent] if cuts[parent] < high else high
                            else:
                                low = cuts[parent] if cuts[parent] > low else low
                        child = parents[child]
            if low < high:
                share = _uniform(streams, tree)
                cut = low * (1 - share) + high * share  # high - low could overflow
                cut = cut if low < cut <= high else high
                lefts = rights = np.uint64(0)
                for i in range(size):
                    row = samples[tree, start + np.uint64(i)]
                    samples[tree, start + lefts] = going_right[rights] = row
                    goes_left = np.uint64(values[i] < cut)
                    lefts += goes_left
                    rights += np.uint64(1) - goes_left
                for i in range(rights):
                    samples[tree, start + lefts + np.uint64(i)] = going_right[i]
                columns[root + node], cuts[root + node] = column, cut
                starts[count], starts[count + 1] = start, start + lefts
                sizes[root + count], sizes[root + count + 1] = lefts, rights
                depths[count] = depths[count + 1] = depths[node] + 1
                parents[count] = parents[count + 1] = node
                count += 2
            node += 1
        node_counts[tree] = count
        root += count
    return root
