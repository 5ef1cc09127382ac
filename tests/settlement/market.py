"""Two days of a plain market as files, and the commands as a user gives them."""

import json
from pathlib import Path

import polars as pl
from typer.testing import CliRunner

from detector.cli.main import app
from detector.messages.wire import iso_time
from detector.units import DAY_US
from tests.review.market import START_US, small_day

SHARED = "198.51.100.7"
"""The roaming bot sometimes has this address, and so has one person."""
DAY_2 = iso_time(START_US + DAY_US)
SIGNED = ("--by", "Ann", "--reason", "<b>A TV spot</b>")


def two_days():
    """On both, a data centre on the publisher "news" and a bot that roams. People are new each day."""
    clicks, conversions = small_day()
    honest = pl.col("label") == "honest"
    nth = pl.int_range(pl.len()).over("label")
    shared = (pl.col("label") == "roaming bot") & (nth % 10 == 5) | honest & (nth == 1000)
    clicks = clicks.with_columns(ip=pl.when(shared).then(pl.lit(SHARED)).otherwise("ip"))
    later = pl.col("^(timestamp|impression_time)$") + DAY_US, pl.col("click_id") + "-b"
    renamed = pl.when(honest).then(pl.col("device_id") + "-b").otherwise("device_id").alias("device_id")
    return (
        pl.concat([clicks, clicks.with_columns(*later, renamed)]),
        pl.concat([conversions, conversions.with_columns(*later)]),
    )


def detector(*arguments):
    small = ["--set", "state.memory_mb=8"]
    result = CliRunner().invoke(app, [*map(str, arguments), *small], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def review(*arguments):
    """Gives what it printed, its publishers by their ids, and its findings by their subjects."""
    output = detector(
        "review", "--archive", "archive", "--report", "r.html", "--findings", "f.jsonl", *arguments
    )
    return output, publishers("r-publishers.csv"), {each["subject"]: each for each in lines("f.jsonl")}


def explain(*arguments):
    return json.loads(detector("explain", "--archive", "archive", "--json", *arguments))


def overturn(*arguments):
    return detector("overturn", "--archive", "archive", *arguments)


def publishers(path):
    return {row["publisher_id"]: row for row in pl.read_csv(path).to_dicts()}


def lines(path):
    with Path(path).open() as file:
        return list(map(json.loads, file))
