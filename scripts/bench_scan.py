#!/usr/bin/env python3
"""Time `detector scan` beside a Polars rolling-count script with scikit-learn's forest, and time start-up.

    python scripts/bench_scan.py [--clicks 10000000] [--repeats 3]

Every figure but the last is the wall time of a whole process, start-up included. Needs the `bench` extra.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DETECTOR = [sys.executable, "-m", "detector"]
FORMATS = ("csv", "parquet")


def usual_script(source, flags):
    """What an analyst would write: counts over time windows, a forest on them, and the top 3% written out."""
    import numpy as np
    import polars as pl
    from sklearn.ensemble import IsolationForest

    clicks = (
        pl.read_parquet(source) if source.suffix == ".parquet" else pl.read_csv(source, try_parse_dates=True)
    )
    clicks = clicks.sort("timestamp").with_columns(one=1)
    windows = [("device_id", "1m"), ("device_id", "1h"), ("ip", "1m"), ("ip", "1h"), ("publisher_id", "1h")]
    counts = clicks.select(
        pl.col("one").rolling_sum_by("timestamp", window).over(key).alias(f"{key}_{window}")
        for key, window in windows
    ).to_numpy()
    scores = (
        IsolationForest(n_estimators=100, max_samples=256, random_state=0, n_jobs=-1)
        .fit(counts)
        .score_samples(counts)
    )
    clicks.with_columns(score=-scores).filter(scores < np.quantile(scores, 0.03)).write_ndjson(flags)


def one_click_at_a_time(source):
    """Print the median and 99th percentile of `Detector.process`, in ms, once a model exists."""
    import polars as pl

    from detector import Detector

    clicks = pl.read_parquet(source, n_rows=25_000).drop("label")
    clicks = clicks.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")).to_dicts()
    detector, times = Detector(), []
    detector.process(clicks[:-5000])
    for click in clicks[-5000:]:
        began = time.perf_counter()
        detector.process([click])
        times.append(1000 * (time.perf_counter() - began))
    print(json.dumps([statistics.median(times), statistics.quantiles(times, n=100)[-1]]))


def measure(command, repeats, **environment):
    """Median wall seconds, with that run's CPU seconds and peak resident megabytes."""
    runs = []
    for _ in range(repeats):
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {' '.join(map(str, command))}")
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        runs.append((time.perf_counter() - began, usage.ru_utime + usage.ru_stime, megabytes))
    return sorted(runs)[len(runs) // 2]


def report(what, run, remark=""):
    print("| {} | {:.2f} | {:.2f} | {:.0f} | {} |".format(what, *run, remark), flush=True)


def benchmark(options, folder):
    def simulated(clicks, suffix):
        path = folder / f"{clicks}.{suffix}"
        traffic = ["--seed", str(options.seed), "--rate", "200", "--fraud-share", "0.02"]
        subprocess.run([*DETECTOR, "simulate", *traffic, "--clicks", str(clicks), "--out", path], check=True)
        return path

    def scan(path, *more):
        return [*DETECTOR, "scan", path, "--out", folder / "flags.jsonl", *more]

    print("| what | wall s | CPU s | peak MB | |\n| --- | --- | --- | --- | --- |")
    tiny = simulated(1000, "csv")
    report("`--help`", measure([*DETECTOR, "--help"], 5))
    if not options.skip_first_run:
        empty_cache = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        report("first ever run, 1,000 rows", measure(scan(tiny), 1, **empty_cache))
    measure(scan(tiny), 1)
    report("`scan`, 1,000 rows", measure(scan(tiny), 5))

    for suffix in options.formats:
        tenth, whole = simulated(options.clicks // 10, suffix), simulated(options.clicks, suffix)
        size = f"{options.clicks:,} clicks of {suffix}"
        usual = measure([sys.executable, __file__, "--usual", whole, folder / "usual.jsonl"], options.repeats)
        report(f"Polars and scikit-learn, {size}", usual)
        for name, more in (("live pass only", ["--set", "review.enabled=false"]), ("reviewed", [])):
            small, large = (measure(scan(path, *more), options.repeats) for path in (tenth, whole))
            with (folder / "flags.jsonl").open("rb") as flags:
                flagged = sum(1 for _ in flags) / options.clicks
            remark = f"{usual[0] / large[0]:.1f} times as fast; {flagged:.1%} flagged"
            report(f"`scan --out`, {name}, {size}", large, remark)
            remark = f"ten times the clicks: {large[0] / small[0]:.1f} times as long"
            report("the same, a tenth of the clicks", small, remark)

    median, p99 = json.loads(subprocess.check_output([sys.executable, __file__, "--one-click", whole]))
    print(f"\n`Detector.process` with one click: median {median:.2f} ms, 99th percentile {p99:.2f} ms")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--clicks", type=int, default=10_000_000)
    parser.add_argument(
        "--repeats", type=int, default=3, help="runs of each long measurement; the median counts"
    )
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--seed", type=int, default=90)
    parser.add_argument(
        "--skip-first-run", action="store_true", help="do not time compiling from an empty cache"
    )
    parser.add_argument("--usual", nargs=2, type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--one-click", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.usual:
        usual_script(*options.usual)
    elif options.one_click:
        one_click_at_a_time(options.one_click)
    else:
        with tempfile.TemporaryDirectory() as folder:
            benchmark(options, Path(folder))


if __name__ == "__main__":
    main()
