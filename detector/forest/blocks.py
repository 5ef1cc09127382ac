"""The fast way to score: 512 rows go down a tree together, as one bit each.

`ranking` gives, for each cut, the lane of rows that would go left there. A split is then an AND and an XOR.
The rows that turned left at each depth make one lane per depth, and transposing those gives each row its
*path*: a number with bit k set for a left turn at depth k. A table for each tree maps paths to leaf values.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.forest.lanes import LANE_BYTES, TILE, aligned_empty, load, repeat, store, transpose_bits
from detector.forest.ranking import BLOCK, STAGE_STEP, decide_cuts, float32_keys, sort_cuts
from detector.forest.rows import Floats, Rows
from detector.forest.trees import LEAF, Links, Trees

_TALLEST = 16  # a path has 16 bits
_MOST_PATHS = 1 << 23  # beyond this, tables and scratch lie so far outside the caches that a walk is as fast
_WIDEST = 1024  # a block ranks every value of a row, and a walk reads only those on its paths
_GROUP = 10
"""Trees whose tables stay in the first-level cache together. Their leaf values add up within 32 bits."""


class _Routes(NamedTuple):
    """All splits in node order, and what their paths lead to."""

    slots: NDArray[np.uint32]
    """The byte offset of the lane of rows that a split would send left."""
    places: NDArray[np.uint32]
    """The byte offset, among its tree's nodes, of the lane of rows that reach a split."""
    level_starts: NDArray[np.uint32]
    """The first split of each level of each tree, and then the total."""
    leaf_values: NDArray[np.uint32]
    """By tree and path. Trees of one leaf worth nothing fill the last group."""


class _Scratch(NamedTuple):
    """One thread's working memory, beside the staged values."""

    ranks: NDArray[np.uint32]
    going_left: NDArray[np.uint8]
    """A lane for each slot."""
    reaching: NDArray[np.uint8]
    """A lane for each node of one tree."""
    paths: NDArray[np.uint8]
    """A block of low bytes for each tree of a group, and then a block of high bytes for each."""
    path_pairs: NDArray[np.uint16]
    """The same memory as `paths`."""


def suit_blocks(tree_count: int, height: int, width: int) -> bool:
    return height <= _TALLEST and tree_count << max(height, 8) <= _MOST_PATHS and width <= _WIDEST


class BlockTables:
    """A forest laid out for scoring by blocks."""

    def __init__(self, trees: Trees, links: Links, values: NDArray[np.uint32], width: int) -> None:
        splits = np.flatnonzero(trees.columns != LEAF)
        self._search, self._keys, slots = sort_cuts(trees.columns[splits], trees.cuts[splits], width)
        self._narrow_keys, self._may_narrow = float32_keys(self._keys)
        self._levels = levels = max(8, int(links.depths.max()))
        tree_count = -(-len(trees.node_counts) // _GROUP) * _GROUP
        places, level_starts = np.empty_like(slots), np.zeros(tree_count * levels + 1, np.uint32)
        leaf_values, paths = np.zeros(tree_count << levels, np.uint32), np.empty_like(values)
        roots, _, parents, depths = links
        _lay_out(roots, parents, depths, values, levels, paths, places, level_starts, leaf_values)
        self._routes = _Routes(slots, places, level_starts, leaf_values)
        self._most_nodes = int(trees.node_counts.max())
        self._idle: list[tuple[NDArray[np.float64], _Scratch]] = []

    def sum_leaves(self, rows: Rows, totals: NDArray[np.float64]) -> bool:
        """Add to each row's total the values of its leaves. False if some value may not be finite."""
        keys = self._narrow_keys if self._may_narrow or rows.itemsize == 4 else self._keys
        try:
            stage, scratch = self._idle.pop()
        except IndexError:
            stage, scratch = aligned_empty(TILE * STAGE_STEP, np.float64), self._new_scratch()
        tables = *self._search, keys, *self._routes, self._levels, stage.view(keys.dtype), *scratch
        finite = _sum_leaves(rows.ravel(), totals, *tables)
        self._idle.append((stage, scratch))
        return finite

    def _new_scratch(self) -> _Scratch:
        paths = aligned_empty(2 * _GROUP * BLOCK, np.uint8)
        return _Scratch(
            ranks=aligned_empty(BLOCK, np.uint32),
            going_left=aligned_empty(int(self._search.first_slots[-1]) * LANE_BYTES, np.uint8),
            reaching=aligned_empty(self._most_nodes * LANE_BYTES, np.uint8),
            paths=paths,
            path_pairs=paths.view(np.uint16),
        )


@kernel
def _lay_out(
    roots: NDArray[np.int64],
    parents: NDArray[np.uint32],
    depths: NDArray[np.int32],
    values: NDArray[np.uint32],
    levels: int,
    paths: NDArray[np.uint32],
    places: NDArray[np.uint32],
    level_starts: NDArray[np.uint32],
    leaf_values: NDArray[np.uint32],
) -> None:
    """Fill in the routes. `paths` is scratch."""
    splits = 0
    for tree in range(len(roots) - 1):
        root = roots[tree]
        paths[root] = 0
        for node in range(root + 1, roots[tree + 1], 2):
            paths[node + 1] = paths[parents[node]]
            paths[node] = paths[node + 1] | 1 << (depths[node] - 1)
            places[splits] = (parents[node] - root) * LANE_BYTES
            splits += 1
            level_starts[tree * levels + depths[node]] = splits
        # A split shares its path with its right child, which comes later and overwrites it.
        for node in range(root, roots[tree + 1]):
            leaf_values[(tree << levels) + paths[node]] = values[node]
    for level in range(1, len(level_starts)):
        if not level_starts[level]:
            level_starts[level] = level_starts[level - 1]


@inlined
def _find_paths(
    tree: int,
    levels: int,
    slots: NDArray[np.uint32],
    places: NDArray[np.uint32],
    level_starts: NDArray[np.uint32],
    going_left: NDArray[np.uint8],
    reaching: NDArray[np.uint8],
    paths: NDArray[np.uint8],
) -> None:
    """Leave each row's path in the tree's part of `paths`."""
    store(reaching, 0, repeat(0xFF))
    child, low_bytes = LANE_BYTES, tree % _GROUP * BLOCK
    high_bytes = low_bytes + _GROUP * BLOCK
    for level in range(levels):
        first, last = level_starts[tree * levels + level], level_starts[tree * levels + level + 1]
        turned_left = repeat(0)
        if level < levels - 1:
            for split in range(first, last):
                here = load(reaching, places[split])
                left = here & load(going_left, slots[split])
                turned_left = turned_left | left
                store(reaching, child, left)
                store(reaching, child + LANE_BYTES, here ^ left)
                child += 2 * LANE_BYTES
        else:
            for split in range(first, last):
                turned_left = turned_left | load(reaching, places[split]) & load(going_left, slots[split])
        store(paths, (low_bytes if level < 8 else high_bytes) + level % 8 * LANE_BYTES, turned_left)
    transpose_bits(paths, low_bytes)
    if levels > 8:
        for level in range(levels, 16):
            store(paths, high_bytes + (level - 8) * LANE_BYTES, repeat(0))
        transpose_bits(paths, high_bytes)


@kernel
def _sum_leaves(
    table: Floats,
    totals: NDArray[np.float64],
    first_slots: NDArray[np.int64],
    level_counts: NDArray[np.int64],
    key_starts: NDArray[np.int64],
    keys: Floats,
    slots: NDArray[np.uint32],
    places: NDArray[np.uint32],
    level_starts: NDArray[np.uint32],
    leaf_values: NDArray[np.uint32],
    levels: int,
    staged: Floats,
    ranks: NDArray[np.uint32],
    going_left: NDArray[np.uint8],
    reaching: NDArray[np.uint8],
    paths: NDArray[np.uint8],
    path_pairs: NDArray[np.uint16],
) -> bool:
    finite = True
    for start in range(0, len(totals), BLOCK):
        count = BLOCK if start + BLOCK < len(totals) else len(totals) - start
        finite &= decide_cuts(
            table, start, count, first_slots, level_counts, key_starts, keys, staged, ranks, going_left
        )
        for first in range(0, len(leaf_values) >> levels, _GROUP):
            for tree in range(first, first + _GROUP):
                _find_paths(tree, levels, slots, places, level_starts, going_left, reaching, paths)
            values = leaf_values[first << levels :]
            # Loads are what limits this loop, so the paths of two rows are read as one.
            pairs = count // 2 if levels == 8 else 0
            for pair in range(pairs):
                even = odd = np.uint32(0)
                for tree in range(_GROUP):
                    both = np.int64(path_pairs[tree * BLOCK // 2 + pair])
                    even = np.uint32(even + values[tree * 256 + (both & 0xFF)])
                    odd = np.uint32(odd + values[tree * 256 + (both >> 8)])
                totals[np.uint64(start + 2 * pair)] += even
                totals[np.uint64(start + 2 * pair + 1)] += odd
            for row in range(2 * pairs, count):
                total = 0
                for tree in range(_GROUP):
                    high = paths[np.uint64((_GROUP + tree) * BLOCK + row)] if levels > 8 else np.uint8(0)
                    path = np.int64(paths[np.uint64(tree * BLOCK + row)]) + np.int64(high) * 256
                    total += values[np.uint64((tree << levels) + path)]
                totals[np.uint64(start + row)] += total
    return finite
