"""`scan` with the review, on a simulated market."""

import json
import re
from collections import Counter
from contextlib import chdir
from decimal import Decimal

import polars as pl
import pytest
from typer.testing import CliRunner

from detector.cli.main import app
from detector.messages.wire import iso_time
from detector.simulation import simulate_market

INPUTS = ["../clicks.parquet", "--conversions", "../conversions.csv", "--set", "review.dimensions=zone"]
OUTPUTS = ["--scores", "scores.csv", "--findings", "findings.jsonl", "--report", "r.html", "--ivt", "ivt.csv"]


def scan(folder, *arguments):
    folder.mkdir(exist_ok=True)
    with chdir(folder):
        command = ["scan", "--set", "state.memory_mb=8", *arguments]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def table(folder):
    costs = dict.fromkeys((f"{kind}_cost" for kind in ("gross", "net", "sivt", "blamed")), pl.Decimal(20, 6))
    return pl.read_csv(folder / "r-publishers.csv", schema_overrides=costs)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    folder = tmp_path_factory.mktemp("market")
    clicks, conversions = simulate_market(seed=1, hours=6, rate=1.5)
    clicks = pl.concat([clicks[5000:], clicks[:5000]])  # so that rows differ from positions in time
    zone = pl.when("guilty").then(pl.lit("bought")).otherwise("z" + pl.col("placement_id"))
    clicks.with_columns(zone=zone).drop("label", "guilty").write_parquet(folder / "clicks.parquet")
    (folder / "conversions.csv").write_text(conversions.write_csv() + "k1,soon,\n")
    output = scan(folder / "whole", *INPUTS, *OUTPUTS, "--out", "flags.jsonl", "--rejected", "rejected.csv")
    return folder, clicks, conversions, output


def test_every_output_agrees_to_the_millionth(market):
    folder, clicks, _, output = market
    folder /= "whole"
    scores, flags = (
        pl.read_csv(folder / "scores.csv", infer_schema_length=None),
        lines(folder / "flags.jsonl"),
    )
    findings, publishers = lines(folder / "findings.jsonl"), table(folder)
    assert scores.drop_nulls("category").select("row", "verdict", "category", "finding").rows() == sorted(
        (flag["source"]["row"], flag["verdict"], flag["category"], flag["finding"]) for flag in flags
    )
    assert all(flag["click_id"] == clicks["click_id"][flag["source"]["row"]] for flag in flags)
    assert all(flag["click"]["click_id"] == flag["click_id"] for flag in flags)
    assert all((flag["category"] == "sivt") == (flag["finding"] is not None) for flag in flags)
    subjects = {each["finding_id"]: each["subject"] for each in findings}
    assert all(flag["culprit"] == subjects.get(flag["finding"]) for flag in flags)

    costs = Counter()
    for flag in flags:
        costs[flag["finding"]] += round(flag["cost"] * 10**6)
    assert {each["finding_id"]: each["cost_micros"] for each in findings}.items() < costs.items()
    assert publishers["sivt_cost"].sum() == Decimal(sum(each["cost_micros"] for each in findings)) / 10**6
    assert (publishers["gross_cost"] - publishers["net_cost"]).sum() == Decimal(costs.total()) / 10**6
    assert publishers["net_clicks"].sum() == len(clicks) - len(flags)
    held = publishers.filter(advice="hold")
    for text in (output, (folder / "r.html").read_text()):
        assert f"Hold payment on {len(held)} publishers" in text
        assert f"blamed for {held['blamed_cost'].sum():,.2f}" in text
        assert f"{publishers['net_cost'].sum():,.2f}" in text
        assert findings[0]["finding_id"] in text
        assert not re.search(r"Unreviewed|\d incident|id=\"incidents", text)
    assert output.lstrip().startswith("Hold payment")
    assert "zone" in {shared["field"] for each in findings for shared in each["shared"]}


def test_the_ivt_table_adds_up_to_the_statement(market):
    folder, clicks, *_ = market
    ivt, statement = (
        pl.read_csv(folder / "whole" / name, infer_schema=False).with_columns(
            pl.col("^.*_(clicks|cost)$").cast(pl.Decimal(20, 6))
        )
        for name in ("ivt.csv", "r-publishers.csv")
    )
    sums = ivt.group_by("publisher_id").agg(pl.sum("^.*_(clicks|cost)$")).drop("^net_of_givt_.*$")
    sums = sums.rename(lambda name: name.removeprefix("total_")).sort("publisher_id")
    assert sums.rows() == statement.select(sums.columns).sort("publisher_id").rows()
    assert min(sums["givt_cost"].sum(), sums["sivt_cost"].sum(), sums["unbillable_cost"].sum()) > 0
    assert set(ivt["campaign_id"]) == set(clicks["campaign_id"].fill_null(""))


def test_every_conversion_is_accounted_for(market):
    folder, clicks, conversions, output = market
    known = conversions.filter(pl.col("click_id").is_in(clicks["click_id"].drop_nulls().to_list()))
    joined = known["click_id"].n_unique()
    counts = re.search(
        r"Conversions: (\d+) joined, (\d+) duplicates?, (\d+) orphan.*, (\d+) rejected", output
    )
    assert list(map(int, counts.groups())) == [joined, len(known) - joined, len(conversions) - len(known), 1]
    assert re.search(rf"conversions.csv, line {len(conversions) + 2}: .*soon", output)
    assert pl.read_csv(folder / "whole/rejected.csv").select("row", "line").rows() == [
        (None, len(conversions) + 2)
    ]


def test_adjacent_periods_add_up_to_the_whole(market):
    folder, clicks, *_ = market
    middle = clicks["timestamp"].median() // 1000 * 1000
    verdicts = pl.read_csv(folder / "whole/scores.csv")["verdict"]
    parts = []
    for option, inside in (("to", clicks["timestamp"] < middle), ("from", clicks["timestamp"] >= middle)):
        output = scan(folder / option, *INPUTS, *OUTPUTS, f"--{option}", iso_time(middle))
        assert f"{(~inside).sum():,} clicks outside the period" in output
        scores = pl.read_csv(folder / option / "scores.csv", infer_schema=False)
        assert scores["verdict"].filter(inside).equals(verdicts.filter(inside))
        outside = scores.filter(~inside).drop("row", "click_id").unique()
        assert outside.rows() == [(None, "skipped", None, None, None)]
        parts.append(table(folder / option))
        findings = lines(folder / option / "findings.jsonl")
        assert sum(each["clicks"] for each in findings) == parts[-1]["sivt_clicks"].sum() > 0
    sums = pl.sum("gross_cost", "net_cost", "sivt_cost", "blamed_cost", "net_clicks")
    added, whole = (
        rows.group_by("publisher_id").agg(sums).sort("publisher_id")
        for rows in (pl.concat(parts, how="vertical_relaxed"), table(folder / "whole"))
    )
    assert added.equals(whole)
