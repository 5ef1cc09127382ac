"""`detector review`, on an archive that `scan` has made."""

import re
from pathlib import Path

import polars as pl
import pytest

from detector.archive.statements import latest_review
from detector.errors import DetectorError, UsageError
from detector.messages.wire import iso_time
from detector.units import DAY_US, HOUR_US
from tests.review.market import DATA_CENTRE, START_US
from tests.settlement.conftest import SCAN
from tests.settlement.market import DAY_2, SHARED, SIGNED, detector, explain, lines, overturn, review
from tests.webhook import SECRET, webhook

pytestmark = pytest.mark.usefixtures("folder")

LIVE = ("--set", "review.enabled=false")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def blocked():
    entries = [line.split("\t") for line in Path("block.txt").read_text().splitlines()[1:]]
    return {value: (kind, until) for kind, value, until, *_ in entries}


def test_it_agrees_with_scan_and_writes_every_publishers_page_and_the_block_list(market):
    output, publishers, findings = review(
        "--scores", "s.csv", "--pages", "pages", "--blocklist", "block.toml"
    )
    for ours, scans in (
        ("r-publishers.csv", "scan-publishers.csv"),
        ("f.jsonl", "scan.jsonl"),
        ("s.csv", "scan.csv"),
    ):
        assert Path(ours).read_bytes() == Path(scans).read_bytes()
    assert "Missing" not in output
    summary = latest_review(Path("archive"))
    assert (summary.holds, summary.clicks["gross"], summary.gaps) == (1, len(market[0]), 0)

    index = pl.read_csv("pages/index.csv")
    assert set(index["publisher_id"]) == set(publishers)
    for name, page, listed, statement in index.iter_rows():
        deducted, row = pl.read_csv(f"pages/{listed}"), publishers[name]
        assert len(deducted) == row["gross_clicks"] - row["net_clicks"]
        assert deducted["click_cost"].sum() == pytest.approx(row["gross_cost"] - row["net_cost"])
        text = Path("pages", page).read_text()
        assert f"of your {row['gross_clicks']:,} clicks" in text
        assert set(re.findall(r"site-\d+|news", text)) == {name}
        assert DATA_CENTRE not in text
        assert statement == summary.statement_id
        assert f"Statement {statement}" in text

    clicks, listed = market[0], blocked()
    people = clicks.filter(label="honest")
    assert listed.keys().isdisjoint([*people["ip"], *people["device_id"], *people["placement_id"]])
    assert SHARED in pl.read_csv("s.csv").drop_nulls("finding").join(clicks, on="click_id")["ip"]
    centre = clicks.filter(pl.col("ip").str.starts_with(DATA_CENTRE))
    assert centre["ip"].is_in(list(listed)).mean() > 0.9
    assert listed[centre["ip"][-1]] == ("address", "2027-01-11T00:00:00Z")
    assert listed[centre["device_id"][-1]] == ("device", "2027-02-03T00:00:00Z")
    assert findings["publisher:news"]["finding_id"] in Path("block.txt").read_text()


def test_the_live_pass_stops_what_is_listed_until_it_expires_or_is_overturned(market):
    _, _, findings = review("--blocklist", "block.toml")
    lists, before = ("--set", "rules.lists=block.toml"), blocked()
    later = market[0].tail(len(market[0]) // 2).with_columns(pl.col("click_id") + "-c")
    for days in (1, 40):
        later.with_columns(pl.col("timestamp", "impression_time") + days * DAY_US).write_parquet(
            "later.parquet"
        )
        detector(
            "scan",
            "later.parquet",
            "--scores",
            "s.csv",
            *lists,
            *LIVE,
            *["--archive", "archive"] * (days == 1),
        )
        denied = later.filter(pl.read_csv("s.csv", infer_schema=False)["reasons"].str.contains("denied"))
        assert "honest" not in denied["label"]
        assert len(denied) > 1000 if days == 1 else denied.is_empty()

    # Denied clicks are charged to no finding, so only the archive's memory keeps their sources listed.
    day_3 = "--from", iso_time(START_US + 2 * DAY_US), "--blocklist", "block.toml", *lists
    overturn("--finding", findings["publisher:news"]["finding_id"], *SIGNED)
    news = review(*day_3)[1]["news"]
    assert (news["advice"], news["givt_clicks"]) == ("pay", 0)
    assert news["adjusted_clicks"] == pytest.approx(len(later.filter(label="data centre")), abs=5)
    bot = market[0].filter(label="roaming bot")
    assert blocked() == {value: before[value] for value in (bot["ip"][0], bot["device_id"][0])}


def test_a_statement_is_reproduced_after_late_clicks_an_overturn_and_an_allow_list(market):
    end = iso_time(int(market[0]["timestamp"][7000]) // 10**6 * 10**6)
    output, then, findings = review("--to", end)
    assert sum(row["gross_clicks"] for row in then.values()) == len(
        market[0].filter(pl.col("timestamp") < market[0]["timestamp"][7000] // 10**6 * 10**6)
    )
    statement = re.search(r"--statement ([\w-]+)", output)[1]

    late = market[0].filter(label="honest").head(50).with_columns(pl.col("click_id", "device_id") + "-late")
    late.write_parquet("late.parquet")
    detector("scan", "late.parquet", "--archive", "archive", *LIVE)
    [bot] = (each for each in findings.values() if each["kind"] == "device")
    overturn("--finding", bot["finding_id"], *SIGNED)
    Path("lists.toml").write_text('[[allow]]\npublishers = ["news"]')
    today = "--set", "rules.lists=lists.toml", "--set", "output.hold_share=0.01"
    _, now, left = review("--to", end, *today)
    assert (then["news"]["advice"], now["news"]["advice"], now["news"]["sivt_clicks"], left) == (
        "hold",
        "pay",
        0,
        {},
    )
    assert (
        sum(row["gross_clicks"] for row in now.values())
        == sum(row["gross_clicks"] for row in then.values()) + 50
    )

    held = contents("archive")
    assert review("--statement", statement, *today)[1:] == (then, findings)
    assert contents("archive") == held

    record = Path(f"archive/statements/{statement}.json")
    record.write_text(record.read_text().replace('"advice":"hold"', '"advice":"pay"'))
    with pytest.raises(DetectorError, match="cannot be reproduced"):
        review("--statement", statement)


def test_it_voids_copies_that_no_live_pass_saw_and_says_what_is_missing_and_immature(market):
    originals = market[0].filter(label="honest").head(200)
    copies = originals.with_columns(pl.col("timestamp", "impression_time") + 2 * DAY_US + 12 * HOUR_US)
    copies.write_parquet("copies.parquet")
    detector("scan", "copies.parquet", "--archive", "archive", *LIVE)
    held = contents("archive")
    output, *_ = review("--from", DAY_2, "--to", "2027-01-09", "--scores", "s.csv", "--dry-run")
    assert contents("archive") == held
    scores = pl.read_csv("s.csv", infer_schema=False).join(originals, on="click_id")
    assert scores.select("category", "reasons").rows() == [("unbillable", "repeated_click_id")] * 200
    assert "voided 200 repeats" in output
    assert re.search(r"Missing: No click for 12 h, from 2027-01-03 23:5.* to 2027-01-04 12:0", output)
    assert "The period may not be over" in output
    assert re.search(r"Not yet mature: \d+ clicks .* after 2027-01-03 2[23]:", output)


def test_each_receiver_hears_of_a_costly_finding_once_and_a_dead_one_later():
    least = lines("scan.jsonl")[1]["cost"] + 0.01
    with webhook() as alive, webhook() as dead:
        dead.status = 503
        notify = "--set", f"notify.urls={alive.url} {dead.url}", "--set", f"notify.min_cost={least}"
        output, _, findings = review(*notify)
        assert "1 did not get through" in output
        dead.status = 200
        _, _, again = review(*notify, "--from", "2027-01-02T05:00")
    [costly] = (each for each in findings.values() if each["cost"] >= least)
    assert len(findings) > 1
    assert again[costly["subject"]]["finding_id"] != costly["finding_id"]
    assert [len(each.received) for each in (alive, dead)] == [1, 1]
    assert costly["finding_id"] in alive.received[0]["message"]
    assert SECRET.encode() not in b"".join([output.encode(), *contents(".").values()])


def test_conversions_that_come_late_are_added_by_themselves():
    Path("late.csv").write_text("click_id,timestamp\nclick-7-b,2027-01-09T10:00:00Z\nclick-8,soon\n")
    output = detector("scan", "--conversions", "late.csv", "--archive", "archive")
    assert re.search("Added 1 conversion to archive.*1 conversion rejected", output, re.DOTALL)
    assert explain("--click", "click-7-b")["conversions"][-1]["timestamp"] == "2027-01-09T10:00:00.000Z"


def test_scanning_the_same_files_again_changes_nothing():
    held = contents("archive")
    assert "Added nothing" in detector(*SCAN, "--findings", "again.jsonl")
    assert contents("archive") == held
    assert lines("again.jsonl") == lines("scan.jsonl")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--from", "2030-01-01"], "no click from 2030-01-01 .* Its clicks run from 2027-01-02"),
        (["--statement", "../decisions/1"], "no such statement. The latest are 2027-01-03-"),
        (["--statement", "x", "--from", "7d"], "Leave out --from"),
        (["--blocklist", "scan.csv"], "holds something else"),
        (["--pages", "scan.csv"], "--pages scan.csv: File exists"),
        (["--set", "notify.urls=nowhere"], "no URL that Apprise knows"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(arguments, message):
    held = contents(".")
    with pytest.raises(UsageError, match=message):
        review(*arguments)
    assert contents(".") == held


def test_where_ids_are_said_to_recur_a_later_copy_must_have_the_same_sender(market):
    people = market[0].filter(label="honest").unique("device_id", maintain_order=True).head(40)
    strangers = people.tail(30).with_columns(pl.col("device_id") + "-other")
    again = pl.concat([people.head(10), strangers]).with_columns(
        pl.col("timestamp", "impression_time") + DAY_US // 2
    )
    pl.concat([people, again]).write_parquet("recurring.parquet")
    assert "voided 10 repeats" in detector("scan", "recurring.parquet", "--set", "rules.repeat_seconds=3600")
