"""Each option, where it is known to help."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from detector.errors import UsageError
from detector.forest import IsolationForest, two_means
from detector.forest.columns import by_kurtosis
from tests.forest import plain


@pytest.fixture
def random():
    return np.random.default_rng(0)


def auc(normal, anomalies, **options):
    X, y = np.vstack([normal, anomalies]), np.repeat([0, 1], [len(normal), len(anomalies)])
    forests = (IsolationForest(random_state=seed, **options).fit(X, y) for seed in range(5))
    return np.mean([roc_auc_score(y, forest.anomaly_score(X)) for forest in forests])


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=60))
def test_two_means_equals_lloyds_algorithm(scores):
    scores = np.array(scores)
    centres, previous = (scores.min(), scores.max()), None
    while centres != previous and centres[0] < centres[1]:
        high = scores > sum(centres) / 2
        centres, previous = (scores[~high].mean(), scores[high].mean()), centres
    assert two_means(scores) == pytest.approx(centres)


@pytest.mark.parametrize("scores", [[], [1, np.nan], [-np.inf, 1]])
def test_two_means_refuses_what_has_no_mean(scores):
    with pytest.raises(UsageError, match="at least one score"):
        two_means(scores)


def test_two_means_finds_a_share_of_anomalies_that_nobody_gave_it(random):
    X = np.vstack(
        [random.normal(size=(1900, 6)), random.choice([-1, 1], (100, 6)) * random.uniform(5, 15, (100, 6))]
    )
    forest = IsolationForest(contamination="two_means", random_state=0).fit(X)
    assert forest.centres_ == two_means(forest.anomaly_score(X))
    assert (forest.predict(X) == np.repeat([1, -1], [1900, 100])).mean() > 0.995

    new = random.normal(0, 4, (500, 6))
    to_low, to_high = (abs(forest.anomaly_score(new) - centre) for centre in forest.centres_)
    assert np.array_equal(forest.predict(new), np.where(to_high < to_low, -1, 1))
    assert set(forest.predict(new)) == {-1, 1}
    assert forest.set_params(contamination="auto").fit(X).centres_ is None


def test_columns_are_ordered_by_their_kurtosis_in_each_sample(random):
    X = np.column_stack([random.standard_t(4, (500, 9)), np.ones(500)])
    samples = random.integers(0, 500, (5, 100)).astype(np.uint64)
    for sample, order in zip(samples, by_kurtosis(X, samples, 3).columns, strict=True):
        assert order.tolist() == [*np.argsort(-stats.kurtosis(X[sample, :9])), 9]


@pytest.mark.parametrize("noise", ["random", "standard_normal"])
@pytest.mark.parametrize("max_features", [1.0, 2])
def test_kurtosis_sees_through_noise_columns(random, noise, max_features):
    X = getattr(random, noise)((1000, 200))
    X[:, :2] = random.normal(size=(1000, 2))
    X[:20, :2] += 7
    assert auc(X[20:], X[:20]) < 0.8
    assert auc(X[20:], X[:20], feature_choice="kurtosis", max_features=max_features) > 0.99


def columns_by_tree(forest, X):
    return [
        {node.column for node, *_ in plain.descend(root, X) if node.left} for root in plain.trees_of(forest)
    ]


def test_kurtosis_keeps_every_column_when_none_has_heavy_tails(random):
    X = random.random((256, 3))
    forest = IsolationForest(n_estimators=5, feature_choice="kurtosis", random_state=0).fit(X)
    assert columns_by_tree(forest, X) == [{0, 1, 2}] * 5


@pytest.mark.parametrize("max_features", [2, 0.4])
def test_each_tree_keeps_to_its_own_subspace(random, max_features):
    X = random.random((64, 5))
    subspaces = columns_by_tree(IsolationForest(max_features=max_features, random_state=0).fit(X), X)
    assert {len(subspace) for subspace in subspaces} == {2}
    assert len(set(map(frozenset, subspaces))) == 10


def test_subspaces_find_gaps_that_take_several_cuts_of_one_column(random):
    X = random.choice([-1.0, 1.0], (2000, 8)) + random.normal(0, 0.05, (2000, 8))
    X[np.arange(48), np.arange(48) % 8] = 0
    assert auc(X[48:], X[:48], max_features=2) > auc(X[48:], X[:48]) + 0.05


def test_training_on_normal_rows_unmasks_a_dense_cluster_of_anomalies(random):
    normal, anomalies = random.normal(size=(700, 3)), random.normal(3, 0.1, (300, 3))
    assert auc(normal, anomalies) < 0.7
    assert auc(normal, anomalies, normal_label=0) > 0.99


def test_only_normal_rows_shape_the_trees_and_the_threshold(random):
    X, y = random.normal(size=(600, 2)), random.choice(["good", "bad"], 600)
    chosen = IsolationForest(normal_label="good", contamination=0.1, random_state=0).fit(X, y)
    by_hand = IsolationForest(contamination=0.1, random_state=0).fit(X[y == "good"])
    assert np.array_equal(chosen.decision_function(X), by_hand.decision_function(X))


@pytest.mark.parametrize(("y", "message"), [(None, "needs y"), ([0], "needs y"), ([1, 1], "no label in y")])
def test_normal_label_needs_labels_that_hold_it(y, message):
    with pytest.raises(UsageError, match=message):
        IsolationForest(normal_label=0).fit([[1], [2]], y)


def test_relative_mass_finds_anomalies_beside_a_dense_cluster(random):
    normal = np.vstack([random.normal(0, 0.1, (1000, 2)), random.uniform(5, 25, (1000, 2))])
    angles = random.uniform(0, 2 * np.pi, 20)
    ring = 0.5 * np.column_stack([np.cos(angles), np.sin(angles)])
    assert auc(normal, ring) < 0.95
    assert auc(normal, ring, scoring="relative_mass") > 0.99
    forest = IsolationForest(scoring="relative_mass", random_state=0).fit(np.vstack([normal, ring]))
    assert (forest.predict(ring) == -1).mean() > 0.9
    assert (forest.predict(normal) == -1).mean() < 0.1


@pytest.mark.parametrize(
    "options", [{"cut_range": (0, 16)}, {"cut_range": ([0, 0], [16, 20])}, {"cut_margin": 15}], ids=str
)
@pytest.mark.parametrize("column", [0, 1], ids=["a column that varied", "a constant column"])
def test_with_wider_cuts_scores_keep_rising_beyond_the_training_data(random, options, column):
    X = np.column_stack([random.random(1000), np.zeros(1000)])
    far = np.tile([0.5, 0], (4, 1))
    far[:, column] = 1.5, 3, 7, 15
    assert len(set(IsolationForest(random_state=0).fit(X).anomaly_score(far))) == 1
    assert (np.diff(IsolationForest(random_state=0, **options).fit(X).anomaly_score(far)) > 0.005).all()


def test_the_box_holds_both_the_range_and_all_of_the_data():
    X = np.zeros((1009, 1))
    X[-1] = -16
    cuts = IsolationForest(cut_range=(0, 16), random_state=0).fit(X).to_arrays()["cuts"]
    assert -16 < cuts.min() < -15
    assert 15 < cuts.max() <= 16


def test_a_margin_cannot_overflow():
    X = np.array([[-1e308], [0], [1e308]])
    for margin in 0, 5:
        assert np.isfinite(IsolationForest(cut_margin=margin).fit(X).to_arrays()["cuts"]).all()


@pytest.mark.parametrize("zero", [0, 0.0])
@pytest.mark.parametrize("scoring", ["path_length", "relative_mass"])
def test_no_contamination_puts_the_line_at_the_strangest_training_row(zero, scoring):
    rows = np.random.default_rng(0).normal(size=(1000, 4))
    forest = IsolationForest(contamination=zero, scoring=scoring, random_state=0).fit(rows)
    for each in (forest, IsolationForest.from_arrays(forest.to_arrays())):
        assert each.decision_function(rows).min() == 0
        assert (each.predict(rows) == 1).all()
        assert each.predict([[9, 9, 9, 9], [0, 0, 0, 0]]).tolist() == [-1, 1]
