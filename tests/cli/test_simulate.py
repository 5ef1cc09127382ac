import json
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from detector.cli.main import app
from detector.errors import DetectorError, UsageError
from detector.files import open_clicks
from detector.kafka.reader import read_to_end
from detector.settings import load_settings
from detector.simulation import simulate, simulate_market


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line):
    return CliRunner().invoke(app, ["simulate", *line.split()], catch_exceptions=False)


@pytest.mark.parametrize(
    "target", ["a.csv", "a.jsonl", "a.parquet", "a.csv.gz", "a.jsonl --times iso", "a.txt --format csv"]
)
def test_every_format_reads_back_as_the_same_clicks(target):
    result = command(f"--seed 4 --clicks 1500 --out {target}")
    assert result.stderr.startswith("1,500 simulated clicks")
    expected = pl.concat(simulate(seed=4, clicks=1500))
    source = open_clicks([target.split()[0]], load_settings().input, keep=["label"])
    found = pl.concat(batch.frame for batch in source).rename({"kept.label": "label"})
    assert_frame_equal(found.select(expected.columns), expected)


def test_standard_output_gets_json_lines_of_the_chosen_kinds():
    result = command("--hours 0.2 --rate 2 --attacks flood,crawler --attacks steady-bot --lookalikes none")
    labels = {json.loads(line)["label"] for line in result.stdout.splitlines()}
    assert labels == {"honest", "flood", "crawler", "steady_bot"}


def test_start_sets_the_first_time():
    line = command("--clicks 50 --start 2030-05-01T12:00+02:00 --times iso").stdout.splitlines()[0]
    assert json.loads(line)["timestamp"].startswith("2030-05-01T10:00:0")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--out a.xlsx", "end the name in"),
        ("--out nowhere/a.csv", "No such file"),
        ("--out a.csv --topic clicks", "for files"),
        ("--out a.csv --endless", "need a topic"),
        ("--out a.csv --start yesterday", "ISO 8601"),
        ("--live --start now", "starts now"),
        ("--out a.csv --attacks bots", "no attack is called"),
    ],
)
def test_bad_usage_writes_nothing(line, complaint):
    with pytest.raises(UsageError, match=complaint):
        command(line)
    assert not list(Path().iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_full_disk_gets_one_line(form):
    with pytest.raises(DetectorError, match="No space left"):
        command(f"--clicks 2000 --out /dev/full --format {form}")


def test_a_live_endless_run_stops_cleanly():
    line = [sys.executable, "-m", "detector", "simulate", "--live", "--endless", "--rate", "200"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "timestamp" in json.loads(process.stdout.readline())
            process.send_signal(signal.SIGTERM)
            _, said = process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == 0
    assert "simulated clicks" in said


@pytest.mark.broker
@pytest.mark.parametrize(
    ("options", "key"), [("", "ip"), ("--key device_id --live", "device_id"), ("--key none", None)]
)
def test_a_topic_gets_every_click_under_its_key(broker, options, key):
    topic = broker.name("simulated")
    target = f"--bootstrap-servers {broker.address} --topic {topic} --partitions 3"
    command(f"--clicks 600 --rate 2000 {target} {options}")
    kafka = load_settings(None, {"kafka.bootstrap_servers": broker.address}).kafka
    fetched = list(read_to_end(kafka, topic))
    clicks = [json.loads(value) for records in fetched for value in records.values()]
    keys = [sent and sent.decode() for records in fetched for sent in records.keys()]  # noqa: SIM118
    assert len(clicks) == 600
    assert keys == [click.get(key) for click in clicks]
    assert key is None or {partition for records in fetched for partition in records.partitions} == {0, 1, 2}


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_the_market_writes_its_clicks_and_conversions(ending):
    result = command(
        f"--scenario market --hours 1 --rate 2 --out a.{ending} --conversions b.{ending} --times epoch"
    )
    expected = simulate_market(hours=1, rate=2)
    assert f"{expected.conversions.height} simulated conversions" in result.stderr
    for name, frame in zip("ab", expected, strict=True):
        found = (pl.read_csv if ending == "csv" else pl.read_parquet)(f"{name}.{ending}")
        assert_frame_equal(found.with_columns(pl.col("^.*time.*$") * 1000), frame)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--out a.csv --conversions b.csv", "add --scenario market"),
        ("--scenario market --out a.csv --conversions a.csv", "also the target of --out"),
        ("--scenario market --out a.csv --conversions b.txt", "--conversions b.txt: end the name"),
        ("--scenario market --live --conversions b.csv", "leave out --live"),
    ],
)
def test_conversions_that_cannot_be_written_leave_no_file(line, complaint):
    with pytest.raises(UsageError, match=complaint):
        command(line)
    assert not list(Path().iterdir())
