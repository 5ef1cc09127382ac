import numpy as np
import pytest

from detector.forest import IsolationForest
from tests.forest import plain

X = np.random.default_rng(0).normal(size=(1000, 8))
X[:, 7] = 0


def test_shares_are_the_path_length_that_each_column_saved():
    forest = IsolationForest(n_estimators=30, random_state=0).fit(X)
    savings = plain.path_savings(forest, X)
    # The savings account for the whole score.
    assert forest.anomaly_score(X) == pytest.approx(2 ** (savings.sum(axis=1) / 30 / plain.c(256) - 1))
    gains = savings.clip(0)
    strange = gains.sum(axis=1) > 0.1
    expected = gains[strange] / gains[strange].sum(axis=1, keepdims=True)
    np.testing.assert_allclose(forest.explain(X)[strange], expected, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"scoring": "relative_mass"}, {"cut_margin": 1}], ids=str)
def test_the_odd_columns_get_the_largest_shares(options):
    forest = IsolationForest(n_estimators=300, random_state=0, **options).fit(X)
    alone = forest.explain(np.eye(7, 8) * 9)
    assert alone.argmax(axis=1).tolist() == list(range(7))
    assert alone.max(axis=1).min() > 0.5
    pair = forest.explain([[0, 9, 0, 0, -9, 0, 0, 0]])[0]
    assert min(pair[1], pair[4]) > 0.3


def test_shares_add_up_to_one_even_for_ordinary_rows():
    shares = IsolationForest(random_state=0).fit(X).explain(np.vstack([X, np.zeros(8)]))
    assert shares.min() >= 0
    assert shares.sum(axis=1) == pytest.approx(1)
    assert shares[-1] == pytest.approx([1 / 7] * 7 + [0])
    assert not shares[:, 7].any()


def test_a_forest_with_no_cuts_blames_no_column_more_than_another():
    assert IsolationForest().fit([[1, 2]]).explain([[5, 5]]).tolist() == [[0.5, 0.5]]
