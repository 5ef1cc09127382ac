"""Peak memory of `detector run` while every click has a new device and address, with one bot amid them.

    python scripts/chaos_memory.py

Settings are the defaults, with a state folder and a snapshot every 30 s. It needs Linux.
"""

import argparse
import re
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl

sys.path.insert(0, str(Path(__file__).parents[1]))

from detector.kafka.writer import Writer
from tests.broker import new_broker
from tests.pipeline import Pipeline

START_MS = 1_772_000_000_000
CLICKS_PER_MS = 5
BOT_EVERY = 20_000
STEP = 200_000


def clicks(first, total):
    """The bot clicks every four seconds, in the second half of the stream."""
    row = pl.int_range(first, min(first + STEP, total), dtype=pl.Int64)
    bot = (row % BOT_EVERY == 0) & (row >= total // 2)
    scrambled = row * 2_654_435_761 % 2**31 + 2**24
    address = pl.concat_str([scrambled // 256**place % 256 for place in (3, 2, 1, 0)], separator=".")
    return pl.select(
        timestamp=START_MS + row // CLICKS_PER_MS,
        click_id=row,
        ip=pl.when(bot).then(pl.lit("203.0.113.7")).otherwise(address),
        device_id=pl.when(bot).then(pl.lit("bot")).otherwise(pl.format("d{}", row)),
        publisher_id=row.hash(1) % 500,
        campaign_id=row.hash(2) % 100,
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--clicks", type=int, default=50_000_000)
    total = parser.parse_args().clicks
    with (
        tempfile.TemporaryDirectory() as scratch,
        new_broker(Path(scratch)) as broker,
        closing(Pipeline(broker, Path(scratch), partitions=6, settings={})) as run,
    ):
        with Writer(run.settings({"kafka.options.compression_type": "lz4"}).kafka, run.input) as writer:
            for first in range(0, total, STEP):
                writer.write(clicks(first, total).write_ndjson().encode().splitlines())
        worker = run.spawn(f"--state-dir={scratch}/state", "--set=service.snapshot_seconds=30")
        run.settle(3600)
        peak_kb = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker.process.pid}/status").read_text())[1]
        counters = re.findall(
            r"^detector_\w*(evictions|snapshots)_total\S* (\S+)", worker.get("/metrics")[1], re.M
        )
        worker.stop()
        flagged = [flag["device_id"] for flag in run.output().flags]
    print(f"{total:,} clicks: peak resident memory {int(peak_kb) * 1024 / 1e6:.0f} MB")
    print(", ".join(f"{float(count):,.0f} {name}" for name, count in counters))
    bots = flagged.count("bot")
    print(f"Flagged: {bots:,} of {total // 2 // BOT_EVERY:,} bot clicks, and {len(flagged) - bots:,} others")


if __name__ == "__main__":
    main()
