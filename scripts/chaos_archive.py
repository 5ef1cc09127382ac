"""Send a simulated week through a real broker, with kills, and set the archive's review against a scan.

    python scripts/chaos_archive.py

It runs once with one worker and a standby, and once with four that share the partitions. Exit status 1 means
that the archive is not exactly what was sent, or that a figure is out of bounds.
"""

import argparse
import logging
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import polars as pl

sys.path.insert(0, str(Path(__file__).parents[1]))

from detector.kafka.writer import Writer
from detector.simulation import FRAUD, json_values, simulate_market
from tests.broker import new_broker
from tests.pipeline import Pipeline, until

PARTITIONS = 12
SHARING_WORKERS = 4
CLICKS_AT_ONCE = 2000
FREEZE_EVERY, FREEZE_SECONDS = 4, 6
MOST_NET_DIFFERENCE, MOST_RECALL_DIFFERENCE = 0.002, 0.01
SETTINGS = {"service.session_seconds": 4, "service.snapshot_seconds": 10, "archive.write_seconds": 2}
IDENTITY = ["timestamp", "click_id", "ip", "device_id", "publisher_id", "cost"]


def detector(*arguments):
    subprocess.run([sys.executable, "-m", "detector", *arguments], check=True, stdout=subprocess.DEVNULL)


def stream(run, clicks, conversions, count, faults, chance):
    """Send it all to `count` workers, one of which is killed or frozen now and then with clicks in flight."""
    kafka, sales_topic = run.settings().kafka, run.values["kafka.conversions_topic"]
    workers = [run.spawn() for _ in range(count)]
    until(lambda: all(each.is_in("active") or each.is_in("standby") for each in workers), 600)
    times, sold = conversions["timestamp"].cum_max(), 0
    with Writer(kafka, run.input) as writer, Writer(kafka, sales_topic) as sales:
        for number, part in enumerate(clicks.iter_slices(-(-len(clicks) // (faults + 1)))):
            for some in part.iter_slices(CLICKS_AT_ONCE):
                writer.write(json_values(some), some["ip"].cast(pl.Binary).to_list())
                if (due := times.search_sorted(some["timestamp"][-1])) > sold:
                    sales.write(json_values(conversions[sold:due]))
                    sold = due
            writer.flush()
            if number < faults:
                until(lambda: run.lag() < len(part) / 2, 900)  # noqa: B023
                victim = chance.choice(until(lambda: [each for each in workers if each.is_in("active")], 900))
                if number % FREEZE_EVERY == FREEZE_EVERY - 1:
                    victim.process.send_signal(signal.SIGSTOP)
                    time.sleep(FREEZE_SECONDS)
                    victim.process.send_signal(signal.SIGCONT)
                else:
                    victim.kill()
                    workers[workers.index(victim)] = run.spawn()
        if sold < len(conversions):
            sales.write(json_values(conversions[sold:]))
    run.settle(1800)
    for worker in workers:
        worker.kill()
    if run.spawn("--exit-at-end").process.wait():
        sys.exit(run.processes[-1].log)
    tails = re.findall(r"Archiving ([\d,]+) records", "".join(each.log for each in run.processes))
    return sum(int(each.replace(",", "")) for each in tails)


def differing(archive, table, sent):
    """How many rows were lost or doubled, as a reader of the bare folder sees it."""
    held = pl.read_parquet(archive / table / "*/*.parquet", columns=sent.columns)
    held = held.with_columns(pl.col("timestamp").cast(pl.Int64) // 1000, count=1)
    both = pl.concat([held, sent.with_columns(pl.col("timestamp") // 1000, count=-1)])
    return both.group_by(sent.columns).agg(pl.col("count").sum().abs())["count"].sum()


def graded(clicks, scores):
    """Clicks, net cost and mean recall. Ids are replayed, so a click is its id's nth."""
    nth = pl.int_range(pl.len()).over("click_id").alias("nth")
    rows = clicks.with_columns(nth).join(scores.with_columns(nth), on=["click_id", "nth"], nulls_equal=True)
    caught = (pl.col("verdict") != "valid").mean()
    recall = rows.filter(pl.col("label").is_in(FRAUD)).group_by("label").agg(caught)["verdict"].mean()
    return len(rows) if len(rows) == len(scores) else -1, rows.filter(verdict="valid")["cost"].sum(), recall


def read_scores(path):
    return pl.read_csv(path, columns=["click_id", "verdict"], infer_schema=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hours", type=float, default=168)
    parser.add_argument("--rate", type=float, default=8, help="honest clicks a second")
    parser.add_argument("--faults", type=int, default=12, help="in each run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the archives and the workers' logs")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    labelled, conversions = simulate_market(seed=options.seed, hours=options.hours, rate=options.rate)
    clicks, chance = labelled.drop("label", "guilty"), random.Random(options.seed)
    print(f"{len(clicks):,} simulated clicks and {len(conversions):,} conversions", flush=True)
    with tempfile.TemporaryDirectory() as scratch, new_broker(Path(scratch)) as broker:
        folder = options.keep or Path(scratch, "runs")
        folder.mkdir()
        files, scores = (folder / "clicks.parquet", folder / "conversions.parquet"), folder / "scores.csv"
        for frame, file in zip((clicks, conversions), files, strict=True):
            frame.with_columns(pl.col("^(timestamp|impression_time)$") // 1000).write_parquet(file)
        detector("scan", files[0], "--conversions", files[1], "--scores", scores)
        _, scanned_net, recall = graded(labelled, read_scores(scores))
        print(f"scan: net {scanned_net:,.2f}, mean recall {recall:.4f}", flush=True)

        held, recalls = True, []
        for name, count, sharing in (("one-worker", 2, False), ("four-sharing", SHARING_WORKERS, True)):
            (own := folder / name).mkdir()
            settings = SETTINGS | {
                "archive.path": own / "archive",
                "kafka.conversions_topic": broker.topic(2),
                "service.state_dir": own / "state",
                "service.share_partitions": sharing,
            }
            with closing(Pipeline(broker, own, PARTITIONS, settings=settings)) as run:
                inherited = stream(run, clicks, conversions, count, options.faults, chance)
            wrong = differing(own / "archive", "clicks", clicks.select(IDENTITY))
            wrong += differing(own / "archive", "conversions", conversions)
            detector("review", "--archive", own / "archive", "--scores", scores)
            reviewed, net, recall = graded(labelled, read_scores(scores))
            live = pl.scan_parquet(own / "archive/clicks/*/*.parquet").sort("timestamp")
            _, _, live_recall = graded(labelled, live.select("click_id", "verdict").collect())
            print(
                f"{name}: {wrong} rows lost or doubled; {inherited:,} left to a successor to archive; "
                f"{reviewed:,} clicks reviewed; net {net:,.2f} ({net / scanned_net - 1:+.3%} of the scan's); "
                f"mean recall {live_recall:.4f} live and {recall:.4f} reviewed",
                flush=True,
            )
            held &= not wrong and reviewed == len(clicks)
            held &= sharing or abs(net / scanned_net - 1) <= MOST_NET_DIFFERENCE
            recalls.append(recall)
    sys.exit(not (held and abs(recalls[0] - recalls[1]) <= MOST_RECALL_DIFFERENCE))


if __name__ == "__main__":
    main()
