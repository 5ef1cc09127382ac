"""Measure the forest's ROC AUC on the sets of Liu, Ting and Zhou (2008), and what each option does to it.

    python scripts/bench_forest_accuracy.py --data FOLDER

FOLDER/outliers/NAME.npz holds a set's arrays `X` and `y` (1 for an anomaly). Each figure is the mean over
seeds 0 to 9 of fitting and scoring the whole set. The exit status is 1 if the defaults miss the paper.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from detector import IsolationForest

PAPER = {
    "http": 1.00,
    "forestcover": 0.88,
    "smtp": 0.88,
    "shuttle": 1.00,
    "mammography": 0.86,
    "annthyroid": 0.82,
    "satellite": 0.71,
    "pima": 0.67,
    "breastw": 0.99,
    "arrhythmia": 0.80,
    "ionosphere": 0.85,
}
OPTIONS = {
    "defaults": {},
    "normal rows only": {"normal_label": 0},
    "one column a tree": {"max_features": 1},
    "kurtosis": {"feature_choice": "kurtosis"},
    "relative mass": {"scoring": "relative_mass"},
    "margin of 1": {"cut_margin": 1},
}
WORST_SHORTFALL, MEAN_SHORTFALL = 0.03, 0.005
NOISE_COLUMNS = 506


def load(folder, name):
    with np.load(Path(folder, "outliers", f"{name}.npz")) as arrays:
        return arrays["X"], arrays["y"]


def mean_auc(X, y, **options):
    forests = (IsolationForest(random_state=seed, **options).fit(X, y) for seed in range(10))
    return float(np.mean([roc_auc_score(y, forest.anomaly_score(X)) for forest in forests]))


def with_noise(X):
    return np.hstack([X, np.random.default_rng(0).random((len(X), NOISE_COLUMNS))])


def print_row(*cells):
    print(
        "|", " | ".join(cell if isinstance(cell, str) else f"{cell:.3f}" for cell in cells), "|", flush=True
    )


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    folder = os.environ.get("DETECTOR_TEST_DATA")
    parser.add_argument("--data", default=folder, required=not folder, help="holds outliers/*.npz")
    folder = parser.parse_args().data

    print_header("set", "paper", *OPTIONS)
    figures = []
    for name, published in PAPER.items():
        X, y = load(folder, name)
        figures.append([published, *(mean_auc(X, y, **options) for options in OPTIONS.values())])
        print_row(name, f"{published:.2f}", *figures[-1][1:])
    print_row("mean", *np.mean(figures, axis=0))

    print()
    print_header(f"with {NOISE_COLUMNS} uniform columns added", "defaults", "kurtosis", "kurtosis, 6 columns")
    for name in "mammography", "annthyroid":
        X, y = load(folder, name)
        X = with_noise(X)
        by_kurtosis = (mean_auc(X, y, feature_choice="kurtosis", max_features=most) for most in (1.0, 6))
        print_row(name, mean_auc(X, y), *by_kurtosis)

    shortfalls = np.array([published - ours for published, ours, *_ in figures])
    print(f"\nBelow the paper: {shortfalls.max():.4f} at worst and {shortfalls.mean():.4f} on average.")
    return bool(shortfalls.max() > WORST_SHORTFALL or shortfalls.mean() > MEAN_SHORTFALL)


if __name__ == "__main__":
    raise SystemExit(main())
