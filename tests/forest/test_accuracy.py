"""Accuracy on the paper's labelled sets."""

import numpy as np
import pytest

from scripts import bench_forest_accuracy as bench


def test_matches_the_paper(real_data):
    shortfalls = {
        name: auc - bench.mean_auc(*bench.load(real_data, name)) for name, auc in bench.PAPER.items()
    }
    assert max(shortfalls.values()) <= bench.WORST_SHORTFALL, shortfalls
    assert np.mean(list(shortfalls.values())) <= bench.MEAN_SHORTFALL, shortfalls


@pytest.mark.parametrize("name", ["mammography", "annthyroid"])
def test_kurtosis_undoes_the_harm_of_noise_columns(real_data, name):
    X, y = bench.load(real_data, name)
    X = bench.with_noise(X)
    assert bench.mean_auc(X, y) < 0.65
    assert bench.mean_auc(X, y, feature_choice="kurtosis") > 0.8


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("satellite", {"normal_label": 0}),
        ("annthyroid", {"max_features": 1}),
        ("ionosphere", {"scoring": "relative_mass"}),
    ],
)
def test_an_option_helps_on_real_data(real_data, name, options):
    X, y = bench.load(real_data, name)
    assert bench.mean_auc(X, y, **options) > bench.mean_auc(X, y) + 0.02
