"""How long the loss of one of three brokers stalls a worker, and a librdkafka producer beside it.

Fails if the worker's stall is ever more than twice the producer's. Brokers and clients have default timeouts.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.cluster import FAULTS, ROLES, three_brokers, trial
from tests.pipeline import traffic

ALLOWED_RATIO = 2
PEER_SECONDS = 75  # past librdkafka's socket timeout of 60 s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--roles", nargs="+", choices=ROLES, default=ROLES)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    options, clicks, worst = parser.parse_args(), traffic(20_000), 0.0
    print("| broker | fault | worker | librdkafka | recoveries |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, three_brokers(Path(folder)) as cluster:
        for fault in options.faults:
            for role in options.roles:
                cost = trial(cluster, Path(folder), clicks, role, fault, PEER_SECONDS)
                worst = max(worst, cost.worker_stall / cost.peer_stall)
                over = "" if cost.peer_recovered else "over "
                stalls = f"{cost.worker_stall:.1f} s | {over}{cost.peer_stall:.1f} s"
                print(f"| {role} | {fault} | {stalls} | {cost.recoveries} |", flush=True)
                if cost.recoveries:
                    print(cost.log, file=sys.stderr)
    if worst > ALLOWED_RATIO:
        sys.exit(f"The worker stalled {worst:.1f} times as long as librdkafka")


if __name__ == "__main__":
    main()
