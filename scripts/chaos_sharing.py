"""What sharing partitions costs in detection: 1, 2 and 4 workers on the same simulated clicks.

    python scripts/chaos_sharing.py

Under load, the last worker joins late, and is later killed and replaced. Every run's output is audited.
"""

import argparse
import logging
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl

sys.path.insert(0, str(Path(__file__).parents[1]))

from detector.simulation import ATTACKS, HONEST, simulate
from tests.broker import new_broker
from tests.pipeline import Pipeline, until

PARTITIONS = 12
BURSTS = 10
SETTINGS = {"state.memory_mb": 64, "service.session_seconds": 4, "service.share_partitions": True}


def flagged(run, clicks, key, count):
    """The flags that `count` workers publish."""

    def join():
        workers.append(run.spawn())
        until(lambda: all(worker.is_in("active") for worker in workers), 180)

    workers = []
    for _ in range(max(1, count - 1)):
        join()
    for number, burst in enumerate(clicks.iter_slices(-(-len(clicks) // BURSTS))):
        run.send(burst, key)
        if count > 1 and number == BURSTS // 2:
            workers.pop().kill()
        if count > 1 and number in (0, BURSTS // 2):
            join()
        run.settle(300)
    for worker in workers:
        until(lambda: worker.is_in("active") and run.lag() == 0)  # noqa: B023
        worker.stop()
    # A worker that stops during a rebalance leaves its last totals to its successor.
    run.run()
    output = run.output()
    output.audit(clicks)
    return output.flags


def is_caught(flags):
    """An attack is caught by any flag, but a repeat or a double click is no charge of fraud."""
    # Ids are replayed, so a click is known by its id and its time.
    known = {f"{flag['click_id']} {flag['click']['timestamp']}": flag["unbillable"] for flag in flags}
    click = pl.format("{} {}", "click_id", pl.col("timestamp") // 1000)
    as_fraud = click.is_in([name for name, unbillable in known.items() if not unbillable])
    return as_fraud | (pl.col("label").is_in(ATTACKS) & click.is_in(list(known)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keys", nargs="+", default=["ip", "device_id"], help="or subnet")
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--seed", type=int, default=7)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    clicks = pl.concat(simulate(seed=options.seed)).with_columns(
        subnet=pl.col("ip").str.replace(r"\.\d+$", "")
    )
    cases = [(options.keys[0], 1), *((key, count) for key in options.keys for count in options.workers)]
    columns = {}
    with tempfile.TemporaryDirectory() as scratch, new_broker(Path(scratch)) as broker:
        for key, count in cases:
            with closing(Pipeline(broker, Path(scratch), PARTITIONS, settings=SETTINGS)) as run:
                flags = flagged(run, clicks, key, count)
            columns[f"{count} by {key}" if count > 1 else "1 worker"] = is_caught(flags)
    graded = clicks.select("label", **columns)
    recalls = graded.filter(pl.col("label").is_in(ATTACKS)).group_by("label").mean().sort("label")
    honest = graded.filter(pl.col("label").is_in(HONEST)).drop("label")
    print(f"| | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for name, *values in (*recalls.rows(), ("mean recall", *recalls.drop("label").mean().row(0))):
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in values)} |")
    print(f"| honest clicks flagged, of {len(honest):,} | {' | '.join(map(str, honest.sum().row(0)))} |")


if __name__ == "__main__":
    main()
