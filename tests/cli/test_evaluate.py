import json
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from detector.cli.main import app
from detector.errors import UsageError
from detector.simulation import FRAUD, NEUTRAL, simulate

SMALL = ["--set", "state.memory_mb=8"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def clicks():
    return pl.concat(simulate(seed=2, hours=0.6, rate=3, attacks="steady_bot,crawler"))


def command(*arguments):
    return CliRunner().invoke(app, ["evaluate", *arguments, *SMALL], catch_exceptions=False).stdout


def figures(*arguments):
    return json.loads(command(*arguments, "--json"))


def test_the_figures_are_those_of_the_verdicts_that_scan_gives(clicks):
    clicks.write_csv("a.csv")
    result = figures("a.csv", "--label", "label")
    CliRunner().invoke(app, ["scan", "a.csv", "--scores", "scores.csv", *SMALL], catch_exceptions=False)
    caught = clicks.filter(pl.read_csv("scores.csv")["verdict"] != "valid", pl.col("label").is_in(FRAUD))
    ours = result["methods"]["detector"]
    assert ours["fraud_flagged"] == caught.height > 0
    assert ours["fraud_cost_flagged"] == pytest.approx(caught["cost"].sum())
    assert ours["labels"]["crawler"]["seconds_to_detect"] == 0
    assert result["clicks"] == clicks.height
    assert list(result["methods"]) == [
        "detector",
        "address_cap",
        "device_cap",
        "textbook_top_1",
        "textbook_half",
        "plain_sum",
    ]
    assert result["methods"]["device_cap"]["labels"]["steady_bot"]["share_flagged"] > 0.5
    assert result["methods"]["address_cap"]["labels"]["carrier_nat"]["share_flagged"] > 0.5


def test_a_foreign_file_newest_first_with_few_fields_and_a_bad_row(clicks):
    kept = clicks.filter(~pl.col("label").is_in(NEUTRAL)).reverse()
    foreign = kept.select(when=pl.col("timestamp") // 10**6, ip="ip", isFraud=pl.col("label").is_in(FRAUD))

    Path("a.csv").write_text(foreign.write_csv(separator=";") + "soon;192.0.2.1;maybe\n")
    result = figures("a.csv", "--label", "isFraud", "--map", "timestamp=when")
    assert result["sides"] == {"false": "honest", "true": "fraud"}
    assert (result["clicks"], result["rejected"]) == (kept.height, 1)
    assert "device_cap" not in result["methods"]
    assert result["methods"]["detector"]["fraud_clicks"] == foreign["isFraud"].sum()
    assert result["methods"]["detector"]["fraud_cost"] is None


def test_the_tables_say_how_labels_were_taken_and_keep_them_text(clicks):
    names = {"honest": "[/b]home\x1b[2J", "crawler": "spider"}
    clicks.filter(pl.col("label").is_in(names)).with_columns(pl.col("label").replace(names)).write_ndjson(
        "a.jsonl"
    )
    with pytest.raises(UsageError, match=r"cannot tell.*spider"):
        command("a.jsonl")
    text = command("a.jsonl", "--fraud", "spider")
    assert "Taken as honest: [/b]home\\x1b[2j" in text
    assert "Taken as fraud: spider" in text
    assert "time to detect" in text
    assert "\x1b" not in text


def test_one_click_and_no_forest(clicks):
    clicks.head(1).write_csv("a.csv")
    methods = figures("a.csv", "--set", "forest.enabled=false")["methods"]
    assert methods["detector"]["honest_clicks"] == 1
    assert "plain_sum" not in methods


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--label", "truth"], "no column is named `truth`"),
        (["--label", "click_id"], "over 200 different values"),
        (["--map", "publisher_id=label"], "must not see the labels"),
        (["--label", "empty"], "labels no click"),
    ],
)
def test_a_column_that_cannot_be_the_labels_is_refused(clicks, arguments, complaint):
    clicks.head(500).with_columns(empty=pl.lit(None, pl.String)).write_csv("a.csv")
    with pytest.raises(UsageError, match=complaint):
        command("a.csv", *arguments)
