import re
import shutil
from pathlib import Path

import polars as pl
import pytest

from detector.errors import UsageError
from tests.review.market import DATA_CENTRE
from tests.settlement.conftest import SCAN
from tests.settlement.market import SHARED, SIGNED, detector, explain, lines, overturn, publishers, review

pytestmark = pytest.mark.usefixtures("folder")

KEY = "--set", "output.hash_key=sixteen letters or more"
HASHED = *KEY, "--set", "output.hash_fields=ip,device_id"


def for_people(*arguments):
    return detector("explain", "--archive", "archive", *arguments)


def test_an_address_with_a_zone_is_looked_for_like_any_other():
    with pytest.raises(UsageError, match="no such address"):
        explain("--address", "fe80::1%eth0")


def test_a_finding_lists_the_very_clicks_that_it_charges_and_each_says_why():
    finding, scores = lines("scan.jsonl")[0], pl.read_csv("scan.csv", infer_schema=False)
    answer = explain("--finding", finding["finding_id"])
    assert answer.items() >= finding.items()
    charged = scores.filter(finding=finding["finding_id"])["click_id"].to_list()
    assert [each["click_id"] for each in answer["records"]] == charged
    assert f"A sample: 10 of its {len(charged):,} clicks" in for_people("--finding", finding["finding_id"])

    click = explain("--click", charged[0])
    assert (click["verdict"], click["category"], click["finding"]) == (
        "suspicious",
        "sivt",
        finding["finding_id"],
    )
    assert explain("--click", click["record"]) == click
    text = for_people("--click", charged[0])
    assert "is not paid: SIVT" in text
    assert finding["evidence"][0]["text"] in text


def test_a_click_shows_its_conversion_and_a_publisher_adds_up_to_its_statement(market):
    assert len(explain("--click", market[1]["click_id"][0])["conversions"]) == 1
    answer, row = explain("--publisher", "news"), publishers("scan-publishers.csv")["news"]
    assert (answer["advice"], answer["fraud_share"]) == ("hold", row["fraud_share"])
    assert [week["week"] for week in answer["weeks"]] == ["2026-12-28"]
    assert sum(day["net_cost"] for day in answer["days"]) == pytest.approx(row["net_cost"])
    assert explain("--publisher", "news", "--from", "2027-01-03")["days"] == answer["days"][1:]
    assert "Advice: hold" in for_people("--publisher", "news")


def test_a_device_an_address_and_a_network_show_what_they_did(market):
    clicks = market[0]
    bot = clicks.filter(label="roaming bot")
    device = explain("--device", f"device:{bot['device_id'][0]}", "--limit", 2)
    assert (device["clicks"], device["distinct"]["publisher_id"], len(device["records"])) == (1000, 22, 2)
    assert [each["kind"] for each in device["findings"]] == ["device"]
    assert explain("--address", SHARED)["clicks"] == len(clicks.filter(ip=SHARED))
    centre = clicks.filter(pl.col("ip").str.starts_with(DATA_CENTRE))
    assert f"({len(centre):,} clicks)" in for_people("--address", f"subnet:{DATA_CENTRE}.0/24")


def test_clicks_that_no_review_has_billed_have_their_live_verdict_and_text_stays_text():
    ids = {"click_id": "k\x1b[2J", "publisher_id": "[red]p", "user_agent": "curl/8"}
    rows = [{"timestamp": "2027-01-05T10:00:00Z", "ip": ip, **ids} for ip in ("2001:DB8:0::1", "2001:db8::2")]
    pl.DataFrame(rows).write_ndjson("more.jsonl")
    detector("scan", "more.jsonl", "--archive", "archive", "--set", "review.enabled=false")
    click = explain("--click", ids["click_id"])
    assert (click["category"], click["statement"], click["reason"]) == ("givt", None, "declared_crawler")
    assert [each["reason"] for each in click["copies"]] == ["repeated_click_id"]
    text = for_people("--click", ids["click_id"])
    assert re.search(r"Click k\\x1b\[2J is not paid.*live verdict.*\[red\]p", text, re.DOTALL)
    assert [explain("--address", each)["unreviewed_clicks"] for each in ("2001:db8::1", "2001:db8::/64")] == [
        1,
        2,
    ]


def test_settings_hide_what_the_archive_does_not(market):
    bot = market[0].filter(label="roaming bot").row(0, named=True)
    answer = explain("--device", bot["device_id"], *HASHED)
    assert answer["clicks"] == 1000
    assert bot["device_id"] not in str(answer)
    assert bot["ip"] not in str(answer)


def test_an_archive_of_hashes_answers_to_raw_values_and_shows_none(market):
    bot = market[0].filter(label="roaming bot").row(0, named=True)
    inputs = {*Path().iterdir()} - {Path("archive")}
    shutil.rmtree("archive")
    said = [detector(*SCAN, *HASHED, "--findings", "hashed.jsonl", "--out", "flags.jsonl")]
    output, _, findings = review(*HASHED, "--blocklist", "block.toml", "--pages", "pages")
    assert lines("hashed.jsonl") == list(findings.values())
    assert findings.keys() == {
        "publisher:news",
        f"device:{explain('--device', bot['device_id'], *KEY)['id']}",
    }
    by_address = explain("--address", bot["ip"], *KEY)
    assert by_address["clicks"] == explain("--address", by_address["id"])["clicks"] == 900
    said += [
        output,
        for_people("--device", bot["device_id"], *HASHED),
        overturn("--click", bot["click_id"], *SIGNED),
    ]
    written = [path for path in Path().rglob("*") if path.is_file() and path not in inputs]
    everything = b"".join([*map(str.encode, said), *map(Path.read_bytes, written)])
    assert not re.search(rb"device-\d|" + re.escape(DATA_CENTRE.encode()), everything)

    detector(
        "scan",
        "clicks.parquet",
        "--scores",
        "s.csv",
        "--set",
        "review.enabled=false",
        "--set",
        "rules.lists=block.toml",
        *KEY,
    )
    denied = market[0].filter(
        pl.read_csv("s.csv", infer_schema=False)["reasons"].str.contains("denied_device")
    )
    assert set(denied["label"]) == {"roaming bot", "data centre"}
    for key, message in (
        ((), "without the key"),
        (("--set", "output.hash_key=" + "x" * 16), "another output.hash_key"),
    ):
        with pytest.raises(UsageError, match=message):
            explain("--device", bot["device_id"], *key)
