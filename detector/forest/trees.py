"""A forest's trees as flat arrays, and what each leaf is worth."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel

LEAF = -1
UNIT = 2**26
"""Leaf values are whole multiples of 1 / UNIT, so that their sum is exact in whatever order it is taken."""


class Trees(NamedTuple):
    """All nodes, tree after tree, each tree breadth first.

    The order implies the links: the children of a tree's k-th split are its nodes 2k + 1 and 2k + 2.
    """

    columns: NDArray[np.int32]
    """The column that a node cuts, or LEAF."""
    cuts: NDArray[np.float64]
    """Values below the cut go left, the others right."""
    sizes: NDArray[np.int32]
    """The training rows that reached a node."""
    node_counts: NDArray[np.int64]
    """The nodes in each tree."""


class Links(NamedTuple):
    """What the order of the nodes implies."""

    roots: NDArray[np.int64]
    """Each tree's first node, and then the number of nodes."""
    lefts: NDArray[np.uint32]
    """A split's left child; the right one follows it. A leaf leads to itself."""
    parents: NDArray[np.uint32]
    """A root is its own parent."""
    depths: NDArray[np.int32]


def height_limit(sample_size: int) -> int:
    """⌈log₂ ψ⌉."""
    return (sample_size - 1).bit_length()


@lru_cache(maxsize=4)
def average_path_lengths(largest: int) -> NDArray[np.float64]:
    """c(n) = 2H(n - 1) - 2(n - 1)/n for n from 0 to `largest`: the mean depth that n rows would yet add.

    >>> average_path_lengths(4).round(3).tolist()
    [0.0, 0.0, 1.0, 1.667, 2.167]
    """
    n = np.arange(2, largest + 1)
    return np.concatenate([[0.0, 0.0], 2 * np.cumsum(1 / (n - 1)) - 2 * (n - 1) / n])


def link(trees: Trees) -> Links:
    count = len(trees.columns)
    roots = np.zeros(len(trees.node_counts) + 1, np.int64)
    trees.node_counts.cumsum(out=roots[1:])
    lefts, parents, depths = (
        np.empty(count, np.uint32),
        np.empty(count + 2, np.uint32),
        np.empty(count + 2, np.int32),
    )
    _link(trees.columns, roots, lefts, parents, depths)
    return Links(roots, lefts, parents[:count], depths[:count])


@kernel
def _link(
    columns: NDArray[np.int32],
    roots: NDArray[np.int64],
    lefts: NDArray[np.uint32],
    parents: NDArray[np.uint32],
    depths: NDArray[np.int32],
) -> None:
    for tree in range(len(roots) - 1):
        parents[roots[tree]], depths[roots[tree]] = roots[tree], 0
        child = roots[tree] + 1
        for node in range(roots[tree], roots[tree + 1]):
            # Leaves and splits alternate at random, so this has no branch: a leaf's writes get overwritten.
            splits = columns[node] != LEAF
            lefts[node] = child if splits else node
            parents[child] = parents[child + 1] = node
            depths[child] = depths[child + 1] = depths[node] + 1
            child += 2 * splits


def path_lengths(trees: Trees, links: Links) -> NDArray[np.float64]:
    """For each node, (depth + c(size)) / c(ψ). It is 1 at a root."""
    sample_size = int(trees.sizes[0])
    if sample_size == 1:
        return np.ones(len(trees.sizes))
    remaining = average_path_lengths(sample_size)
    return np.asarray((links.depths + remaining.take(trees.sizes)) / remaining[sample_size])


def relative_masses(trees: Trees, links: Links) -> NDArray[np.float64]:
    """For each node, its parent's rows over its own, over ψ. An empty leaf counts as holding one row."""
    return np.asarray(trees.sizes[links.parents] / np.maximum(trees.sizes, 1) / trees.sizes[0])
