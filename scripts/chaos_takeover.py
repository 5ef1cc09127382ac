"""Time a standby's takeover, from `kill -9` of the active worker to the first new flag being committed.

    python scripts/chaos_takeover.py

Settings and broker timeouts are the defaults. There is no snapshot, so the standby replays every click.
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.broker import new_broker
from tests.pipeline import CRAWLER, Pipeline, traffic, until

BROKER_DEFAULTS = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 10_000}


def takeover(run, clicks):
    """Seconds until the standby is given the partitions, and until it has committed a flag."""
    last = clicks.filter(user_agent=CRAWLER)[-1:]
    for part in clicks.iter_slices(200_000):
        run.send(part)
    active = run.spawn()
    run.settle(600)
    standby = run.spawn()
    until(lambda: standby.is_in("standby"))
    active.kill()
    killed = time.monotonic()
    run.send(last)
    until(lambda: not standby.is_in("standby"))
    noticed = time.monotonic()
    run.settle(600)
    return noticed - killed, time.monotonic() - killed


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--clicks", type=int, nargs="+", default=[100_000, 500_000, 2_000_000])
    sizes = parser.parse_args().clicks
    clicks = traffic(max(sizes), rate=500, fraud_share=0.01)
    print("| clicks replayed | until the standby is told | until its first flag |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch, new_broker(Path(scratch), BROKER_DEFAULTS) as broker:
        for size in sizes:
            with closing(Pipeline(broker, Path(scratch), partitions=6, settings={})) as run:
                noticed, flagged = takeover(run, clicks[:size])
            print(f"| {size:,} | {noticed:.1f} s | {flagged:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
