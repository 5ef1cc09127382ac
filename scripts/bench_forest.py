"""Time the forest beside scikit-learn, isotree and coniferest: one thread each, 100 trees, 256 rows a tree.

    python scripts/bench_forest.py [--data FOLDER]

Each library gets the same row-major float64 array, so its conversions count. A fit includes making the
estimator. Ours lays out its scoring tables when it first meets a batch, and "fit and 500 rows" shows that
cost. Each figure is a median. Libraries take turns, each fit has a new seed and each small batch new rows.
The peers come with the `bench` extra.
"""

import argparse
import os
import platform
import statistics
import time
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import isotree
import numpy as np
from coniferest.isoforest import IsolationForest as Coniferest
from sklearn.ensemble import IsolationForest as ScikitForest

from detector import IsolationForest

OURS = "detector"
LIBRARIES = {
    OURS: lambda X, seed: IsolationForest(random_state=seed, n_jobs=1).fit(X).score_samples,
    "scikit-learn": lambda X, seed: ScikitForest(random_state=seed, n_jobs=1).fit(X).score_samples,
    "isotree": lambda X, seed: (
        isotree.IsolationForest(
            ntrees=100, sample_size=256, ndim=1, missing_action="fail", nthreads=1, random_seed=seed
        )
        .fit(X)
        .predict
    ),
    "coniferest": lambda X, seed: (
        Coniferest(n_trees=100, n_subsamples=256, n_jobs=1, random_seed=seed).fit(X).score_samples
    ),
}
"""Each fits a forest and returns its scoring function."""

REAL_SETS = "http", "forestcover", "shuttle", "satellite"
TARGETS = {"fit": 2, "all rows": 8, "500 rows": 4, "1 row": 1}
MANY_ROWS = 100_000
FITS_PER_ROUND = 5
CALLS_PER_ROUND = 20


def tables(folder):
    """Random tables, and then real ones, drawn with replacement where they have too few rows."""
    generator = np.random.default_rng(0)
    for width in 3, 10, 25, 50:
        yield "normal", generator.normal(size=(MANY_ROWS, width))
    yield "normal", generator.normal(size=(1000, 8))
    yield "uniform", generator.random((MANY_ROWS, 50))
    for name in REAL_SETS if folder else ():
        X = np.load(Path(folder, "outliers", f"{name}.npz"))["X"]
        if len(X) < MANY_ROWS:
            X = generator.choice(X, MANY_ROWS)
        yield name, np.ascontiguousarray(X, np.float64)


def measure(X, rounds, clock):
    """The median seconds of each job, by library."""
    seconds = defaultdict(lambda: defaultdict(list))

    def timed(job, library, function, *arguments):
        started = clock()
        result = function(*arguments)
        seconds[job][library].append(clock() - started)
        return result

    for fit in LIBRARIES.values():  # compiling and importing are not timed
        score = fit(X, 0)
        score(X[:500]), score(X[:1])
    for turn in range(rounds):
        starts = np.random.default_rng(turn).integers(len(X) - 500, size=CALLS_PER_ROUND)
        for library, fit in LIBRARIES.items():
            for i in range(FITS_PER_ROUND):
                score = timed("fit", library, fit, X, 1 + turn * FITS_PER_ROUND + i)
                started = clock() - seconds["fit"][library][-1]
                score(X[:500])
                seconds["fit and 500 rows"][library].append(clock() - started)
            if len(X) >= MANY_ROWS:
                timed("all rows", library, score, X)
            for job, count in ("500 rows", 500), ("1 row", 1):
                for start in starts:
                    timed(job, library, score, X[start : start + count])
    return {
        job: {name: statistics.median(times) for name, times in by.items()} for job, by in seconds.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", default=os.environ.get("DETECTOR_TEST_DATA"), help="holds outliers/*.npz")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="time the CPU, for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter

    releases = ", ".join(f"{name} {version(name)}" for name in LIBRARIES if name != OURS)
    print(f"{platform.machine()}, Python {platform.python_version()}, {releases}. Times in µs.\n")
    print(f"| table | job | {' | '.join(LIBRARIES)} | times the fastest peer |")
    print("| --- " * (len(LIBRARIES) + 3) + "|")
    ratios = defaultdict(list)
    for name, X in tables(options.data):
        for job, seconds in measure(X, options.rounds, clock).items():
            ratio = min(taken for library, taken in seconds.items() if library != OURS) / seconds[OURS]
            ratios[job].append(ratio)
            cells = " | ".join(f"{taken * 1e6:,.1f}" for taken in seconds.values())
            print(f"| {name}, {len(X):,} by {X.shape[1]} | {job} | {cells} | {ratio:.1f} |", flush=True)
    print()
    missed = [job for job, target in TARGETS.items() if min(ratios[job]) < target]
    for job, target in TARGETS.items():
        outcome = "MISSED" if job in missed else "met"
        print(f"{job}: {min(ratios[job]):.1f} to {max(ratios[job]):.1f} times; target of {target} {outcome}")
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())
