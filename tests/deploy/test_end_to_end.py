"""Simulated attacks through a real broker, two workers and a real Prometheus, to the dashboard's queries."""

import json
import math
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from detector.kafka.writer import Writer
from detector.settings.service import KafkaSettings
from detector.simulation import FRAUD, json_values, simulate
from tests.broker import free_port, require

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/click-fraud.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="process metrics exist only on Linux")


def fetch(port, path, **parameters):
    url = f"http://127.0.0.1:{port}{path}?{urllib.parse.urlencode(parameters)}"
    with urllib.request.urlopen(url, timeout=30) as answer:
        return answer.read()


def eventually(condition):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.2)
    pytest.fail("waited in vain; see the captured logs")


def query(port, expression, group):
    """The series whose value is a number, with Grafana's variables filled in."""
    expression = re.sub(r"\$__(rate_interval|range)", "5m", expression).replace("$consumer_group", group)
    answer = json.loads(fetch(port, "/api/v1/query", query=expression))
    assert not answer.get("warnings")
    found = [(series["metric"], float(series["value"][1])) for series in answer["data"]["result"]]
    return [(labels, value) for labels, value in found if math.isfinite(value)]


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    folder, prometheus = tmp_path_factory.mktemp("stack"), require("prometheus")
    topic, group = broker.topic(partitions=3), broker.name("group")
    port, workers = free_port(), [free_port(), free_port()]
    configuration = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(DEPLOY / "prometheus/alerts.yml")],
        "scrape_configs": [
            {"job_name": "any", "static_configs": [{"targets": [f"127.0.0.1:{each}" for each in workers]}]}
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(configuration))
    run = [
        sys.executable,
        "-m",
        "detector",
        "run",
        "--bootstrap-servers",
        broker.address,
        "--group-id",
        group,
    ]
    run += ["--input-topic", topic, "--output-topic", group, "--set", "state.memory_mb=8"]
    run += ["--archive", folder / "archive", "--set", "archive.write_seconds=0.5"]
    commands = [[*run, "--metrics-port", str(each), "--state-dir", folder / str(each)] for each in workers]
    # Debian's build defaults to the system's own configuration and data.
    own = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    commands.append([prometheus, *own, f"--web.listen-address=127.0.0.1:{port}", "--log.level=warn"])
    clicks = pl.concat(simulate(seed=3, clicks=30_000, rate=10, attacks="blatant"))

    def total(selector):
        return sum(value for _, value in query(port, f"sum({selector})", group))

    with ExitStack() as running:
        for command in commands:
            running.callback(running.enter_context(subprocess.Popen(command)).kill)
        eventually(lambda: total('detector_phase{phase=~"active|standby"}') == 2)
        sent = 0
        with Writer(KafkaSettings(bootstrap_servers=broker.address), topic) as writer:
            # In two waves, since a rate needs two samples of series that the first wave creates.
            for wave in clicks.iter_slices(15_000):
                writer.write([*json_values(wave), b"unreadable"])
                writer.flush()
                sent += wave.height + 1
                eventually(lambda sent=sent: total("detector_clicks_total") == sent)
        eventually(lambda: total("detector_retrains_total") and not total("detector_lag_records"))
        eventually(lambda: total("detector_archived_total") == clicks.height)
        assert query(port, "detector_review_timestamp_seconds == 0", group)
        subprocess.run(
            [sys.executable, "-m", "detector", "review", "--archive", folder / "archive"], check=True
        )
        eventually(lambda: total("detector_review_timestamp_seconds"))
        yield SimpleNamespace(port=port, group=group, workers=workers, clicks=clicks, total=total)


def shown(stack, title):
    return [query(stack.port, target["expr"], stack.group) for target in PANELS[title]["targets"]]


def test_every_query_of_every_panel_returns_data(stack):
    assert [title for title in PANELS if not all(shown(stack, title))] == []


def test_the_panels_tell_the_truth_with_a_standby_present(stack):
    def number(title):
        (((_, value),),) = shown(stack, title)
        return value

    assert (number("Active workers"), number("Standbys"), number("Lag"), number("Warm-up left")) == (
        1,
        1,
        0,
        0,
    )
    assert stack.total('detector_clicks_total{verdict="rejected"}') == 2
    assert number("Reviewed gross") == pytest.approx(stack.clicks["cost"].sum())
    assert 0 < number("Reviewed fraud") <= number("Reviewed gross") - number("Reviewed net")
    assert number("Since the last review") < 600
    fraud = stack.clicks.filter(pl.col("label").is_in(FRAUD))
    assert number("Fraud share") == pytest.approx(fraud.height / stack.clicks.height, rel=0.5)
    (((worst, _), *_),) = shown(stack, "Publishers by clicks flagged as fraud")
    assert worst["publisher"] in fraud["publisher_id"].value_counts(sort=True)["publisher_id"][:3]


def test_every_alert_evaluates_on_metrics_that_exist_and_the_attack_raises_one(stack):
    def rules():
        (group,) = json.loads(fetch(stack.port, "/api/v1/rules"))["data"]["groups"]
        return {rule["name"]: rule for rule in group["rules"]}

    eventually(lambda: rules()["DetectorFlagRateSpike"]["state"] == "pending")
    eventually(lambda: rules()["DetectorReviewsStopped"]["state"] == "inactive")
    for rule in rules().values():
        assert rule["health"] == "ok"
        for name in re.findall(r"(?:consumer_group:detector|detector|process)_[\w:]+", rule["query"]):
            assert query(stack.port, name, stack.group), name
    assert [name for name, rule in rules().items() if rule.get("alerts")] == ["DetectorFlagRateSpike"]


def test_promtool_finds_nothing_wrong_with_either_worker(stack):
    for worker in stack.workers:
        text = fetch(worker, "/metrics")
        checked = subprocess.run([require("promtool"), "check", "metrics"], input=text, capture_output=True)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")
        assert not any(address.encode() in text for address in stack.clicks["ip"].unique())
