"""Kill workers and restart the broker at random under load, then audit the output.

    python scripts/chaos.py --faults 50

It starts a broker of its own and two workers, one on standby. Exit status 1 means a broken guarantee.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.broker import QUICK_RESTART, new_broker
from tests.pipeline import CRAWLER, Pipeline, traffic, until

FAULTS = {
    "kill": 12,
    "kill and lose the snapshot": 2,
    "freeze": 2,
    "restart the broker": 2,
    "kill the broker": 2,
}
SETTINGS = {
    "state.memory_mb": 32,
    "service.session_seconds": 2,
    "service.snapshot_seconds": 1,
    "service.totals_seconds": 1,
}
BURSTS_PER_FAULT = 10


def schedule(count, chance):
    """Faults in their set proportions, in a random order."""
    kinds = list(Counter(FAULTS).elements())
    faults = chance.sample(kinds, len(kinds)) * (count // len(kinds) + 1)
    return chance.sample(faults[:count], count)


def disturb(run, clicks, faults, chance):
    """Send bursts of clicks and garbage, each fault striking while one is in flight. Gives the garbage."""
    state = run.folder / "state"
    workers = [run.spawn(f"--state-dir={state}") for _ in range(2)]
    bursts, garbage = clicks.iter_slices(-(-len(clicks) // (len(faults) * BURSTS_PER_FAULT))), []
    for number, fault in enumerate(faults, 1):
        # Most faults wait for a worker to be active; the rest strike one that is still recovering.
        phases = ("active",) if chance.random() < 0.8 else ("active", "restoring")
        victim = until(lambda: next((each for each in workers if any(map(each.is_in, phases))), None), 180)  # noqa: B023
        for _, burst in zip(range(BURSTS_PER_FAULT), bursts, strict=False):
            garbage.append(b"garbage %d" % len(garbage))
            run.send_values(garbage[-1:])
            run.send(burst)
        time.sleep(chance.uniform(0, 0.05))
        print(f"  {number}/{len(faults)}: {fault}", file=sys.stderr)
        if fault == "restart the broker":
            run.broker.restart()
        elif fault == "kill the broker":
            run.broker.kill()
            run.broker.start()
        elif fault == "freeze":
            victim.process.send_signal(signal.SIGSTOP)
            time.sleep(chance.uniform(1, 5))
            victim.process.send_signal(signal.SIGCONT)
        else:
            victim.kill()
            for snapshot in state.glob("*.snapshot") if fault != "kill" else ():
                snapshot.unlink()
            workers[workers.index(victim)] = run.spawn(f"--state-dir={state}")
    run.settle(300)
    until(
        lambda: (
            any(each.is_in("active") for each in workers) and any(each.is_in("standby") for each in workers)
        )
    )
    for worker in sorted(workers, key=lambda each: each.is_in("active")):
        worker.stop()
    return garbage


def audit(run, clicks, garbage, partitions):
    """Print the findings, and say whether every guarantee held."""
    output, letters = run.output(), Counter(letter.value() for letter in run.dead_letters())
    expected, found = run.undisturbed(clicks), output.verdicts()
    if partitions > 1:
        # Live clicks of several partitions interleave by chance, which moves scores in their last digits.
        expected, found = (Counter(flag[:2] for flag in flags.elements()) for flags in (expected, found))
    certain = Counter(clicks.filter(user_agent=CRAWLER)["click_id"])
    differing = ((expected - found) + (found - expected)).total()
    totals, due = output.totals(), output.totals_due(clicks)
    faults = {
        "lost flags": (certain - Counter(flag["click_id"] for flag in output.flags)).total(),
        "doubled flags": sum(count - 1 for count in output.places().values()),
        "lost dead letters": (Counter(garbage) - letters).total(),
        "doubled dead letters": (letters - Counter(garbage)).total(),
        "wrong totals": sum(totals[key] != due[key] for key in totals | due),
    }
    print(f"  {len(output.flags):,} flags; " + ", ".join(f"{count} {name}" for name, count in faults.items()))
    share = differing / expected.total()
    print(f"  {differing} flags differ from an undisturbed run's ({share:.2%})")
    return not any(faults.values()) and (share < 0.01 if partitions > 1 else differing == 0)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--faults", type=int, default=50, help="for each number of partitions")
    parser.add_argument("--partitions", type=int, nargs="+", default=[1, 6])
    parser.add_argument("--clicks", type=int, default=300_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the workers' logs")
    options = parser.parse_args()
    chance, held = random.Random(options.seed), True
    clicks = traffic(options.clicks, options.seed, rate=50, attacks="standard", fraud_share=None)
    with tempfile.TemporaryDirectory() as scratch, new_broker(Path(scratch), QUICK_RESTART) as broker:
        for partitions in options.partitions:
            folder = (options.keep or Path(scratch)) / f"{partitions}-partitions"
            folder.mkdir(parents=True)
            faults = schedule(options.faults, chance)
            print(f"{partitions} partitions, {len(clicks):,} clicks: {dict(Counter(faults))}", flush=True)
            with closing(Pipeline(broker, folder, partitions, settings=SETTINGS)) as run:
                held &= audit(run, clicks, disturb(run, clicks, faults, chance), partitions)
    sys.exit(not held)


if __name__ == "__main__":
    main()
