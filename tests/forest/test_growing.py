"""Trees follow the paper, and a seed fixes them."""

import threading

import numpy as np
import pytest
from scipy import stats

from detector.forest import IsolationForest, growing
from detector.forest.sampling import draw_samples
from tests.forest import plain


@pytest.fixture(scope="module")
def table():
    """Continuous, coarse and constant columns, and a block of identical rows."""
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=200), random.integers(0, 3, 200), np.ones(200)])
    X[:40] = X[0]
    return X


def same_trees(one, other):
    one, other = one.to_arrays(), other.to_arrays()
    return all(np.array_equal(one[name], other[name]) for name in ("columns", "cuts", "sizes"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nodes_split_their_rows_until_one_or_identical_rows_or_the_height_limit(table, dtype):
    X = table.astype(dtype)
    for root in plain.trees_of(IsolationForest(n_estimators=20, random_state=0).fit(X)):
        for node, rows, above in plain.descend(root, X):
            assert node.size == len(rows) > 0
            assert bool(node.left) == (len(above) < 8 and len(np.unique(X[rows], axis=0)) > 1)


def test_columns_and_cuts_are_drawn_uniformly(table):
    roots = plain.trees_of(IsolationForest(n_estimators=1000, random_state=0).fit(table[40:56]))
    low, high = table[40:56].min(axis=0), table[40:56].max(axis=0)
    shares = [(root.cut - low[root.column]) / (high - low)[root.column] for root in roots]
    assert stats.kstest(shares, "uniform").pvalue > 0.01
    assert np.bincount([root.column for root in roots]) == pytest.approx([500, 500], abs=50)


def test_samples_hold_no_row_twice_and_favour_none():
    samples = draw_samples(np.random.default_rng(0).integers(2**64, size=2000, dtype=np.uint64), 30, 20)
    assert all(len(set(sample)) == 20 for sample in samples.tolist())
    assert np.bincount(samples.ravel().astype(int)) == pytest.approx(np.full(30, 2000 * 20 / 30), rel=0.06)


def test_with_a_range_cuts_are_uniform_in_each_box_and_identical_rows_keep_splitting(table):
    forest = IsolationForest(n_estimators=30, cut_range=(0, 16), random_state=0).fit(table)
    shares, empty_leaves = [], 0
    for root in plain.trees_of(forest):
        for node, rows, above in plain.descend(root, table):
            assert node.size == len(rows)
            assert bool(node.left) == (len(above) < 8 and len(rows) > 1)
            empty_leaves += not node.size
            if node.left:
                low, high = min(table[:, node.column].min(), 0), 16
                for parent, child in zip(above, (*above, node)[1:], strict=True):
                    if parent.column == node.column:
                        low, high = (low, parent.cut) if child is parent.left else (parent.cut, high)
                assert low < node.cut <= high
                shares.append((node.cut - low) / (high - low))
    assert empty_leaves
    assert stats.kstest(shares, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    "options", [{}, {"max_features": 2}, {"feature_choice": "kurtosis"}, {"cut_margin": 1}], ids=str
)
def test_a_seed_gives_the_same_forest_whatever_n_jobs_is(options):
    X = np.random.default_rng(0).exponential(size=(1000, 5))

    def fit(**more):
        return IsolationForest(n_estimators=203, **options, **more).fit(X)

    alone = fit(random_state=1)
    assert all(same_trees(alone, fit(random_state=1, n_jobs=n_jobs)) for n_jobs in (1, 2, 3, -1, -99))
    assert not same_trees(alone, fit(random_state=2))
    assert not same_trees(fit(), fit())


def test_n_jobs_grows_trees_on_several_threads_at_once(monkeypatch):
    grow, meeting, threads = growing.grow, threading.Barrier(2, timeout=30), set()

    def grow_on_meeting(*arguments):
        threads.add(threading.get_ident())
        meeting.wait()
        return grow(*arguments)

    monkeypatch.setattr(growing, "grow", grow_on_meeting)
    IsolationForest(n_jobs=2).fit(np.arange(300.0).reshape(-1, 1))
    assert len(threads) == 2


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState])
def test_a_generator_can_seed_the_forest(table, generator):
    assert same_trees(*(IsolationForest(random_state=generator(3)).fit(table) for _ in range(2)))


@pytest.mark.parametrize(
    ("max_samples", "size"), [("auto", 256), (10, 10), (5000, 1000), (0.5, 500), (1e-9, 1)]
)
def test_sample_size(max_samples, size):
    forest = IsolationForest(n_estimators=3, max_samples=max_samples).fit(np.arange(1000.0).reshape(-1, 1))
    assert forest.max_samples_ == size
    assert [root.size for root in plain.trees_of(forest)] == [size] * 3
