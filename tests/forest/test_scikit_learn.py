"""scikit-learn's conventions, with it and without it."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.base import clone, is_outlier_detector
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from detector import IsolationForest

X = np.random.default_rng(0).normal(size=(1000, 3))
X[:10] += 6
Y = np.where(np.arange(1000) < 10, -1, 1)


@pytest.mark.filterwarnings("ignore:Estimator IsolationForest does not inherit")
def test_passes_scikit_learns_own_checks():
    results = check_estimator(IsolationForest(n_estimators=20), on_skip=None)
    assert "check_outliers_train" in {result["check_name"] for result in results}


def test_scores_agree_with_scikit_learns():
    ours = IsolationForest(n_estimators=2000, random_state=0).fit(X).score_samples(X)
    theirs = ensemble.IsolationForest(n_estimators=300, random_state=0).fit(X).score_samples(X)
    assert np.abs(ours - theirs).mean() < 0.01
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99


def test_the_methods_agree_with_each_other():
    forest = IsolationForest(random_state=0)
    labels = forest.fit_predict(X)
    scores = forest.anomaly_score(X)
    assert np.array_equal(forest.score_samples(X), -scores)
    assert np.array_equal(forest.decision_function(X), 0.5 - scores)
    assert np.array_equal(labels, np.where(scores > 0.5, -1, 1))


@pytest.mark.parametrize("contamination", [0.01, 0.25, 0.5])
def test_contamination_is_the_share_of_training_rows_flagged(contamination):
    assert (
        IsolationForest(contamination=contamination, random_state=0).fit_predict(X) == -1
    ).mean() == contamination


def test_works_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), IsolationForest(random_state=0))
    folds = [(np.arange(1000), np.arange(1000))]
    grid = {"isolationforest__contamination": [0.2, 0.01]}
    search = GridSearchCV(pipeline, grid, scoring="accuracy", cv=folds).fit(X, Y)
    assert np.array_equal(search.predict(X), Y)
    assert np.array_equal(search.best_estimator_.fit_predict(X), Y)
    assert is_outlier_detector(pipeline)


def test_a_clone_has_the_options_and_no_trees():
    copy = clone(IsolationForest(n_estimators=7, cut_range=(0, 1)).fit(X))
    assert repr(copy) == "IsolationForest(n_estimators=7, cut_range=(0, 1))"
    with pytest.raises(ValueError, match="not fitted"):
        copy.predict(X)
    with pytest.raises(ValueError, match="Invalid parameter 'trees'"):
        copy.set_params(trees=3)


def test_needs_no_scikit_learn():
    program = """
import sys
sys.modules["sklearn"] = None
from detector import IsolationForest
try:
    IsolationForest().predict([[0.0]])
except ValueError as error:
    print(error)
print(IsolationForest().fit_predict([[0.0]] * 9 + [[1.0]])[-2:].tolist())
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert run.stdout == "This IsolationForest is not fitted yet. Call fit first\n[1, -1]\n", run.stderr
