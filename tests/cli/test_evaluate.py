import json
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from detector.cli.main import app
from detector.errors import UsageError
from detector.simulation import FRAUD, HONEST, NEUTRAL, simulate, simulate_market

SMALL = ["--set", "state.memory_mb=8"]
LIVE = ["--set", "review.enabled=false"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def clicks():
    return pl.concat(simulate(seed=2, hours=0.6, rate=3, attacks="steady_bot,crawler"))


def command(*arguments, review=False, name="evaluate", **options):
    arguments = [name, *arguments, *SMALL, *([] if review else LIVE)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False, **options).stdout


def figures(*arguments, **options):
    return json.loads(command(*arguments, "--json", **options))


def test_both_passes_get_the_verdicts_and_the_advice_that_scan_gives():
    clicks, conversions = simulate_market(seed=1, hours=2, rate=3, attacks="crude_script,data_centre,crawler")
    # Out of order, so that labels must follow their clicks through the sorting.
    clicks = clicks.reverse()
    clicks.write_parquet("a.parquet")
    conversions.write_csv("won.csv")
    inputs = ["a.parquet", "--conversions", "won.csv"]
    result = figures(*inputs, review=True)
    labelled = clicks.filter(~pl.col("label").is_in(NEUTRAL)).group_by("publisher_id")
    standing = labelled.agg(share=pl.mean("guilty"), count=pl.sum("guilty"))
    guilty = set(standing.filter(pl.col("share") >= 0.15, pl.col("count") >= 50)["publisher_id"])
    innocent = set(standing.filter(pl.col("share") < 0.03)["publisher_id"])
    publishers = result["publishers"]
    assert (publishers["guilty"], publishers["innocent"]) == (len(guilty), len(innocent))

    for method, review in (("live", False), ("detector", True)):
        command(*inputs, "--scores", "scores.csv", "--report", "r.html", name="scan", review=review)
        judged = clicks.with_columns(pl.read_csv("scores.csv")["category"].fill_null(""))
        fraud = judged.filter(pl.col("label").is_in(FRAUD))
        caught = fraud.filter(pl.col("category") != "")
        taken = judged.filter(pl.col("label").is_in(HONEST), pl.col("category").is_in(["givt", "sivt"]))
        ours = result["methods"][method]
        assert (ours["fraud_flagged"], ours["honest_flagged"]) == (len(caught), len(taken))
        assert ours["fraud_money_caught"] == pytest.approx(caught["cost"].sum() / fraud["cost"].sum())
        held = set(pl.read_csv("r-publishers.csv").filter(advice="hold")["publisher_id"])
        holds = publishers["methods"][method]
        assert (set(holds["guilty_missed"]), set(holds["wrongly_held"])) == (guilty - held, innocent & held)

    live, final = (result["methods"][method] for method in ("live", "detector"))
    assert final["fraud_flagged"] > live["fraud_flagged"] > 0
    assert publishers["methods"]["detector"]["guilty_held"] > 0
    assert publishers["ranking"]["forest"] > 2 * publishers["ranking"]["chance"]
    assert result["conversions"]["joined"] > 0
    for label, own in final["labels"].items():
        assert own["seconds_to_detect"] == live["labels"][label]["seconds_to_detect"]


def planted(clicks, **columns):
    """Two publishers with nothing but crawlers on them, under different labels, and one honest."""
    crawlers = clicks.filter(label="honest").tail(120).with_columns(user_agent=pl.lit("Googlebot/2.1"))
    halves = pl.int_range(pl.len()) % 2 == 0
    crawlers = crawlers.with_columns(
        publisher_id=pl.when(halves).then(pl.lit("cheat")).otherwise(pl.lit("victim")),
        label=pl.when(halves).then(pl.lit("fraud:own")).otherwise(pl.lit("fraud:competitor")),
    )
    honest = clicks.filter(label="honest").head(300).with_columns(publisher_id=pl.lit("fair"))
    return pl.concat([crawlers, honest]).with_columns(**columns)


@pytest.mark.parametrize(
    ("column", "arguments", "guilty"),
    [
        ("other", [], 2),
        ("other", ["--passing", "fraud:competitor"], 1),
        ("other", ["--guilty", "other"], 1),
        ("guilty", [], 1),
    ],
)
def test_guilt_comes_from_a_column_or_from_labels_even_on_standard_input(clicks, column, arguments, guilty):
    text = planted(clicks, **{column: pl.when(publisher_id="cheat").then(True)}).write_ndjson()
    publishers = figures("-", *arguments, input=text)["publishers"]
    assert (publishers["guilty"], publishers["innocent"]) == (guilty, 3 - guilty)


def test_the_answer_comes_first_and_names_no_hidden_publisher(clicks):
    planted(clicks).write_csv("a.csv")
    text = command("a.csv")
    assert text.splitlines()[:2] == [
        "The live pass caught 100% of the fraud money and took 0% of the honest money.",
        "It held 0 of 2 guilty publishers, and 0 of 1 innocent one.",
    ]
    assert "Guilty, not held: cheat, victim" in text
    hidden = command(
        "a.csv", "--set", "output.hash_fields=publisher_id", "--set", f"output.hash_key={'k' * 32}"
    )
    assert "Guilty, not held" in hidden
    assert "cheat" not in hidden


def test_simpler_methods_are_graded_beside_it(clicks):
    clicks.write_csv("a.csv")
    result = figures("a.csv", "--label", "label")
    ours = result["methods"]["detector"]
    assert (result["reviewed"], ours) == (False, result["methods"]["live"])
    assert ours["labels"]["crawler"]["seconds_to_detect"] == 0
    assert result["clicks"] == clicks.height
    assert list(result["methods"]) == [
        "detector",
        "live",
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
    assert result["publishers"] is None
    assert "of the fraud clicks and took" in command("a.csv", "--label", "isFraud", "--map", "timestamp=when")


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
        (["--set", "review.dimensions=label"], "must not see the labels"),
        (["--guilty", "blame"], "no column is named `blame`"),
        (["--guilty", "country"], "true or false"),
        (["--label", "empty"], "labels no click"),
    ],
)
def test_a_column_that_cannot_be_the_labels_is_refused(clicks, arguments, complaint):
    clicks.head(500).with_columns(empty=pl.lit(None, pl.String)).write_csv("a.csv")
    with pytest.raises(UsageError, match=complaint):
        command("a.csv", *arguments)
