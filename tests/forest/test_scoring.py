"""Scores equal a plain walk's, and a row's score depends on nothing but the row."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.forest import IsolationForest
from tests.forest import plain

TOLERANCE = 1e-7

COLUMNS = {
    "normal": lambda random, n: random.normal(size=n),
    "heavy tails": lambda random, n: random.standard_cauchy(n) ** 3,
    "few values": lambda random, n: random.integers(-2, 3, n).astype(float),
    "mostly zero": lambda random, n: random.exponential(size=n) * (random.random(n) < 0.1),
    "constant": lambda random, n: np.full(n, 7.0),
    "finer than float32": lambda random, n: 1.7e9 + random.random(n),
    "neighbouring doubles": lambda random, n: 1 + random.integers(0, 3, n) * np.finfo(float).eps,
    "beyond float32": lambda random, n: random.uniform(-1, 1, n) * np.finfo(float).max,
    "below float32": lambda random, n: random.integers(-9, 9, n) * 5e-324,
}
ORDINARY = list(COLUMNS)[:5]


def as_float32(X):
    largest = np.finfo(np.float32).max
    return X.clip(-largest, largest).astype(np.float32)


def on_and_beside_cuts(forest, X, random):
    """The rows, each with one value moved onto a cut or next to it."""
    arrays, X = forest.to_arrays(), X.copy()
    splits = np.flatnonzero(arrays["columns"] >= 0)
    if len(splits):
        chosen = random.choice(splits, len(X))
        cuts = arrays["cuts"][chosen]
        cuts = as_float32(cuts) if X.dtype == np.float32 else cuts
        towards = random.choice([-1, 0, 1], len(X)) * np.finfo(X.dtype).max
        X[np.arange(len(X)), arrays["columns"][chosen]] = np.nextafter(
            cuts, np.where(towards, towards, cuts), dtype=X.dtype, casting="same_kind"
        )
    return X


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    kinds=st.sampled_from([ORDINARY, list(COLUMNS)]),
    width=st.sampled_from([1, 2, 3, 7, 8, 9, 17, 50]),
    row_count=st.sampled_from([1, 2, 5, 63, 65, 511, 512, 513, 1100]),
    n_estimators=st.sampled_from([1, 9, 11, 26]),
    max_samples=st.sampled_from([1, 2, 16, 256, 257, 1100]),
    options=st.sampled_from(
        [{}, {"max_features": 0.5}, {"cut_range": (0, 16)}, {"cut_margin": 2}, {"scoring": "relative_mass"}]
    ),
)
def test_scores_equal_a_plain_walk(seed, kinds, width, row_count, n_estimators, max_samples, options):
    random = np.random.default_rng(seed)
    table = np.column_stack([COLUMNS[kind](random, 1100) for kind in random.choice(kinds, width)])
    forest = IsolationForest(n_estimators=n_estimators, max_samples=max_samples, random_state=seed, **options)
    forest.fit(table)
    for X in table[:row_count], as_float32(table[:row_count]):
        X = on_and_beside_cuts(forest, X, random)
        np.testing.assert_allclose(forest.anomaly_score(X), plain.scores(forest, X), rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        pytest.param((3000, 1), {"n_estimators": 120}, id="thousands of cuts in a column"),
        pytest.param((40_000, 2), {"n_estimators": 2, "max_samples": 1.0}, id="the tallest trees in blocks"),
        pytest.param((70_000, 2), {"n_estimators": 2, "max_samples": 1.0}, id="too tall for blocks"),
        pytest.param((100, 1500), {"n_estimators": 30}, id="too wide for blocks"),
    ],
)
def test_large_forests_equal_a_plain_walk(shape, options):
    X = np.random.default_rng(0).normal(size=shape)
    forest = IsolationForest(random_state=0, **options).fit(X)
    np.testing.assert_allclose(forest.anomaly_score(X), plain.scores(forest, X), rtol=0, atol=TOLERANCE)


def test_score_worked_out_on_paper():
    # Every tree cuts once, leaving the three zeros at depth 1 and the one alone. c(3) = 5/3 and c(4) = 13/6.
    forest = IsolationForest().fit([[0], [0], [0], [1]])
    assert forest.anomaly_score([[0], [1]]) == pytest.approx([2 ** (-16 / 13), 2 ** (-6 / 13)], abs=TOLERANCE)


def test_relative_mass_worked_out_on_paper():
    forest = IsolationForest(scoring="relative_mass").fit([[0], [0], [0], [0], [1]])
    assert forest.anomaly_score([[0], [1]]) == pytest.approx([5 / 4 / 5, 5 / 1 / 5], abs=TOLERANCE)


@given(seed=st.integers(0, 99), ends=st.lists(st.integers(0, 1500), max_size=8), dtype=st.sampled_from("fd"))
def test_a_score_is_the_same_to_the_bit_in_any_batch(seed, ends, dtype):
    random = np.random.default_rng(seed)
    X = COLUMNS["mostly zero"](random, 1500 * 5).reshape(-1, 5).astype(dtype)
    forest = IsolationForest(random_state=seed, cut_range=(0, 16)).fit(X)
    order = random.permutation(len(X))
    batches = np.split(X[order], sorted([1, 3, *ends]))
    scores = np.concatenate([forest.anomaly_score(batch) for batch in batches])
    assert scores.tolist() == forest.anomaly_score(X)[order].tolist()


def test_threads_change_no_score():
    X = np.random.default_rng(0).normal(size=(20_001, 4))
    forest = IsolationForest(random_state=0).fit(X)
    with ThreadPoolExecutor(4) as callers:
        at_once = np.concatenate(list(callers.map(forest.anomaly_score, np.array_split(X, 16))))
    scores, shares = forest.anomaly_score(X), forest.explain(X[:600])
    forest.set_params(n_jobs=3)
    assert np.array_equal(at_once, scores)
    assert np.array_equal(forest.anomaly_score(X), scores)
    assert np.array_equal(forest.explain(X[:600]), shares)
