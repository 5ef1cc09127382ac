import polars as pl
import pytest
from typer.testing import CliRunner

from detector.cli.main import app
from detector.errors import UsageError
from detector.kafka.writer import Writer
from detector.settings import load_settings
from detector.simulation import json_values, simulate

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
    detector("scan", "clicks.parquet", "--report", "scan.html")
    output = detector("report", *topic)
    assert "Hold payment on" in output
    assert pl.read_csv("report-publishers.csv").equals(pl.read_csv("scan-publishers.csv"))
    page = (folder / "report.html").read_text()
    assert "1 record could not be read" in page
    assert "1 message that this version did not write" in page
    assert 'class="samples"' in page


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
