"""What the review's decisions come to in the outputs of `detector scan`."""

import json
import tempfile
from contextlib import chdir

import polars as pl
import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet
from typer.testing import CliRunner

from detector.cli.main import app
from tests.review.market import DATA_CENTRE, small_day

NETWORK = f"{DATA_CENTRE}.0/24"
COMMAND = """scan clicks.parquet --conversions conversions.csv --findings findings.jsonl --out flags.jsonl
    --report r.html --set state.memory_mb=8 --set review.memory_mb=128
    --set networks.evidence.rented=rented.txt --set networks.databases=asn.mmdb"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    clicks, conversions = small_day()
    # Each cost lies halfway between two millionths, where ways of rounding differ.
    clicks.drop("label").with_columns(pl.col("cost") + 5e-7).write_parquet(folder / "clicks.parquet")
    conversions.write_csv(folder / "conversions.csv")
    (folder / "rented.txt").write_text(NETWORK)
    database = MMDBWriter(database_type="GeoLite2-ASN")
    system = {"autonomous_system_number": 64500, "autonomous_system_organization": "Example Hosting"}
    database.insert_network(IPSet([NETWORK]), system)
    database.to_db_file(str(folder / "asn.mmdb"))
    scratch = folder / "it's a [scratch] *folder"
    scratch.mkdir()
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(scratch))
        result = CliRunner().invoke(app, COMMAND.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert list(scratch.iterdir()) == []
    return folder


@pytest.fixture(scope="module")
def statement(folder):
    return pl.read_csv(folder / "r-publishers.csv", schema_overrides={"sivt_cost": pl.Decimal(20, 6)})


@pytest.fixture(scope="module")
def findings(folder):
    return [json.loads(line) for line in (folder / "findings.jsonl").read_text().splitlines()]


def test_the_guilty_is_held_and_the_bots_bystanders_are_deducted_from(statement):
    assert statement.filter(advice="hold")["publisher_id"].to_list() == ["news"]
    assert set(statement.filter(pl.col("publisher_id") != "news")["advice"]) == {"deduct"}


def test_findings_cost_what_the_statement_deducts_to_the_millionth(statement, findings):
    assert sum(each["cost_micros"] for each in findings) == statement["sivt_cost"].sum() * 10**6 > 0


@pytest.mark.parametrize(
    ("field", "name"),
    [
        ("asn", "AS64500 Example Hosting"),
        ("network_list", "rented"),
    ],
)
def test_a_network_is_named_in_its_finding_and_in_the_reasons(field, name, folder, findings):
    (finding,) = (each for each in findings if each["subject"] == "publisher:news")
    assert (field, name) in [(each["field"], each["value"]) for each in finding["shared"]]
    flags = map(json.loads, (folder / "flags.jsonl").read_text().splitlines())
    flag = next(each for each in flags if each["finding"] == finding["finding_id"])
    assert name in json.dumps(flag["reasons"])
