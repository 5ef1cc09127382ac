"""The slow, obvious twin of the forest's kernels: linked nodes, read from `to_arrays`, and recursion."""

from collections import deque
from dataclasses import dataclass
from functools import cache

import numpy as np


@dataclass
class Node:
    column: int
    cut: float
    size: int
    left: "Node | None" = None
    right: "Node | None" = None


def trees_of(forest):
    arrays = forest.to_arrays()
    nodes = deque(map(Node, *(arrays[name].tolist() for name in ("columns", "cuts", "sizes"))))
    roots = []
    while nodes:
        roots.append(nodes.popleft())
        waiting = deque(roots[-1:])
        while waiting:
            node = waiting.popleft()
            if node.column >= 0:
                node.left, node.right = nodes.popleft(), nodes.popleft()
                waiting += node.left, node.right
    return roots


@cache
def c(n):
    return 2 * sum(1 / i for i in range(1, n)) - 2 * (n - 1) / n if n > 1 else 0.0


def descend(node, X, rows=None, above=()):
    """Each node, with the numbers of the rows that reach it and the nodes above it."""
    rows = np.arange(len(X)) if rows is None else rows
    yield node, rows, above
    if node.left:
        left = X[rows, node.column].astype(np.float64) < node.cut
        yield from descend(node.left, X, rows[left], (*above, node))
        yield from descend(node.right, X, rows[~left], (*above, node))


def scores(forest, X):
    trees, totals = trees_of(forest), np.zeros(len(X))
    by_mass, sample_size = forest.scoring == "relative_mass", trees[0].size
    for root in trees:
        for node, rows, above in descend(root, X):
            if not node.left:
                parent = above[-1] if above else node
                totals[rows] += parent.size / max(node.size, 1) if by_mass else len(above) + c(node.size)
    means = totals / len(trees)
    if by_mass:
        return means / sample_size
    return 2 ** (-means / c(sample_size)) if sample_size > 1 else np.full(len(X), 0.5)


def path_savings(forest, X):
    """By how much each column's cuts shortened each row's expected path, summed over the trees."""
    savings = np.zeros(X.shape)
    for root in trees_of(forest):
        for node, rows, above in descend(root, X):
            if above:
                savings[rows, above[-1].column] += c(above[-1].size) - 1 - c(node.size)
    return savings
