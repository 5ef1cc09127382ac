import re
from datetime import datetime

import polars as pl
import pytest
from kafka import TopicPartition
from typer.testing import CliRunner

from detector.cli.main import app
from detector.errors import UsageError
from detector.kafka.topics import Topics
from detector.kafka.writer import Writer
from detector.settings import load_settings
from detector.simulation import json_values, simulate
from tests.pipeline import HOUR_US, Pipeline, traffic

SMALL = ["--set", "state.memory_mb=8", "--set", "training.warm_up_clicks=1000"]


def detector(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), *SMALL], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def clicks():
    return pl.concat(simulate(seed=2, hours=3, rate=1, attacks="steady_bot,crawler,flood"))


@pytest.fixture(scope="module")
def topic(broker, clicks, tmp_path_factory):
    """The options that name an output topic, which `detector run` has filled."""
    source, output = broker.topic(), broker.name()
    kafka = load_settings(None, {"kafka.bootstrap_servers": broker.address}).kafka
    with Writer(kafka, source) as writer:
        writer.write([*json_values(clicks), b"garbage"])
    options = ["--bootstrap-servers", broker.address, "--output-topic", output]
    own = ["--group-id", broker.name(), "--state-dir", tmp_path_factory.mktemp("state"), "--metrics-port", 0]
    detector("run", *options, "--input-topic", source, *own, "--exit-at-end")
    with Writer(kafka, output) as writer:
        writer.write([b"not ours"])
    return options


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_topic_gives_the_answer_that_a_scan_gives(topic, clicks, folder):
    clicks.write_parquet("clicks.parquet")
    # Only a scan can go back and score the warm-up, which ends within the first hour.
    period = "--from", "2026-03-02T10:00Z"
    detector("scan", "clicks.parquet", *period, "--report", "scan.html", "--set", "review.enabled=false")
    output = detector("report", *topic, *period)
    assert "Hold payment on" in output
    assert "Unreviewed" in output
    assert pl.read_csv("report-publishers.csv").equals(pl.read_csv("scan-publishers.csv"))
    page = (folder / "report.html").read_text()
    assert "1 record could not be read" in page
    assert "1 message that this version did not write" in page
    assert 'class="samples"' in page


def test_a_publisher_allowed_since_it_was_flagged_is_not_held(topic, clicks, folder):
    publisher = clicks.filter(label="flood")["publisher_id"][0]
    for until, advice in (("2026-03-01", "hold"), ("2026-04-01", "deduct")):
        (folder / "lists.toml").write_text(f'[[allow]]\npublishers = ["{publisher}"]\nuntil = {until}')
        detector("report", *topic, "--set", "rules.lists=lists.toml")
        assert pl.read_csv("report-publishers.csv").filter(publisher_id=publisher)["advice"].item() == advice


def test_a_period_can_be_one_publishers(topic, clicks, folder):
    hour = clicks.filter(pl.from_epoch("timestamp", "us").dt.hour() == 10)
    publisher = hour.filter(label="flood")["publisher_id"][0]
    period = ["--from", "2026-03-02T15:30+05:30", "--to", "2026-03-02 11:00"]
    assert f"{len(hour):,} clicks, 2026-03-02 10:00:00 to 10:59:59" in detector("report", *topic, *period)
    detector("report", *topic, *period, "--publisher", publisher)
    page = (folder / "report.html").read_text()
    assert f"of your {len(hour.filter(publisher_id=publisher)):,} clicks" in page
    assert not any(ip in page for ip in hour["ip"].unique())


def test_an_empty_period_names_the_hours_that_exist(topic, folder):
    with pytest.raises(UsageError, match="Its hours run from 2026-03-02T09"):
        detector("report", *topic, "--from", "2026-03-03")
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("period", "message"),
    [(["--from", "Tuesday"], "give a time"), (["--from", "1d", "--to", "48h"], "later than")],
)
def test_a_bad_period_is_refused_before_connecting(period, message):
    with pytest.raises(UsageError, match=message):
        detector("report", *period)


def gross(*options):
    output = detector("report", *options)
    return pl.read_csv("report-publishers.csv")["gross_clicks"].sum(), " ".join(output.split())


def test_adjacent_periods_add_up_or_are_refused(topic, clicks):
    with pytest.raises(UsageError, match=r"Use 2026-03-02T15:30\+05:30 or 2026-03-02T16:30\+05:30"):
        detector("report", *topic, "--to", "2026-03-02T16:00+05:30")
    parts = [gross(*topic, option, "2026-03-02T16:30+05:30")[0] for option in ("--to", "--from")]
    assert min(parts) > 0
    assert sum(parts) == len(clicks)


def test_hours_ago_need_not_be_whole(topic, clicks):
    assert gross(*topic, "--from", "9999d")[0] == len(clicks)


def test_what_retention_has_removed_is_refused_or_left_out(broker, folder):
    """Six hours in two runs. One partition loses the first run's messages, and then all of its own."""
    pipeline = Pipeline(broker, folder)
    broker.topic(3, name=pipeline.output_topic)
    options = ["--bootstrap-servers", broker.address, "--output-topic", pipeline.output_topic]
    # Days apart, so that the first run's totals are closed, and not published again.
    clicks = traffic(6000, rate=0.3).with_row_index()
    clicks = clicks.with_columns(pl.col("timestamp") + (pl.col("index") >= 2000) * 72 * HOUR_US).drop("index")

    def delete_from_one_partition(ends):
        with pipeline.admin() as admin:
            admin.delete_records({TopicPartition(pipeline.output_topic, 1): ends[1]})

    ends = []
    for part in (clicks[:2100], clicks[2100:]):
        pipeline.send(part)
        pipeline.run()
        with Topics(pipeline.settings().kafka) as topics:
            ends.append(topics.written(topics.require(pipeline.output_topic)))
    assert gross(*options)[0] == len(clicks)

    delete_from_one_partition(ends[0])
    with pytest.raises(UsageError, match=r"retention has removed.*whole with --from (\S+)") as refusal:
        detector("report", *options, "--from", "2026-03-02")
    start = re.search(r"--from (\S+)", str(refusal.value))[1]
    start_us = int(datetime.fromisoformat(start).timestamp()) * 10**6
    assert 0 < start_us - clicks["timestamp"][2099] <= 2 * HOUR_US
    left = len(clicks.filter(pl.col("timestamp") >= start_us))
    assert gross(*options, "--from", start)[0] == left > 0
    count, output = gross(*options)
    assert count == left
    assert "Retention has removed the start of the topic" in output
    with pytest.raises(UsageError, match="retention has removed"):
        detector("report", *options, "--to", start)

    delete_from_one_partition(ends[1])
    with pytest.raises(UsageError, match="no hour that is left is known to be whole"):
        detector("report", *options)
