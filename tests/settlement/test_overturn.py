from pathlib import Path

import polars as pl
import pytest

from detector.errors import DetectorError, UsageError
from tests.settlement.market import DAY_2, SIGNED, detector, explain, lines, overturn, publishers, review

pytestmark = pytest.mark.usefixtures("folder")


def news_finding():
    return next(each for each in lines("scan.jsonl") if each["subject"] == "publisher:news")


def test_an_overturned_finding_is_paid_in_any_period_until_that_is_undone():
    _, before, findings = review("--to", DAY_2)
    finding = findings["publisher:news"]
    overturn("--finding", finding["finding_id"], *SIGNED)
    entry = Path("archive/decisions/000001.json").read_bytes()
    latest, scanned = explain("--publisher", "news")["statements"]
    assert (latest["end"] < DAY_2 < scanned["end"], latest["outdated"]) == (True, True)
    assert latest["statement"] in detector("review", "--archive", "archive", "--list").splitlines()[-1]

    # The second day's clicks were not in the finding, and their own would have another id.
    output, after, findings = review("--from", "2027-01-02T06:00", "--ivt", "ivt.csv", "--scores", "s.csv")
    news = after["news"]
    assert (before["news"]["advice"], news["advice"], news["sivt_clicks"]) == ("hold", "pay", 0)
    assert news["adjusted_clicks"] > 1.5 * finding["clicks"]
    assert [each["kind"] for each in findings.values()] == ["device"]
    assert f"1 adjustment: {news['adjusted_cost']:,.2f} overturned" in output
    assert "Ann</bdi>: <q>&lt;b&gt;A TV spot" in Path("r.html").read_text()
    assert pl.read_csv("ivt.csv").filter(publisher_id="news")["total_net_clicks"].sum() == news["net_clicks"]
    assert explain("--finding", finding["finding_id"])["status"] == "overturned"

    with pytest.raises(UsageError, match="overturned already, by Ann"):
        overturn("--finding", finding["finding_id"], *SIGNED)
    overturn("--finding", finding["finding_id"], "--undo", "--by", "Bo", "--reason", "There was none")
    assert review()[1] == publishers("scan-publishers.csv")
    assert Path("archive/decisions/000001.json").read_bytes() == entry
    assert "Decision 1 (undone): Ann overturned" in (log := overturn("--list"))
    assert "Decision 2: Bo undid decision 1" in log


def test_clicks_after_until_are_charged_and_a_publishers_page_says_neither_who_nor_why(market):
    finding = review("--to", DAY_2)[2]["publisher:news"]
    overturn("--finding", finding["finding_id"], "--until", DAY_2, *SIGNED)
    _, table, findings = review("--publisher", "news")
    assert table["news"]["adjusted_clicks"] == pytest.approx(finding["clicks"], abs=5)
    assert findings["publisher:news"]["start"] >= DAY_2
    assert findings["publisher:news"]["clicks"] == news_finding()["clicks"] - finding["clicks"]
    page = Path("r.html").read_text()
    assert "Adjustments" in page
    assert "TV spot" not in page
    assert "Ann<" not in page


def test_one_click_is_paid_and_the_rest_of_its_finding_stands():
    scores, before = pl.read_csv("scan.csv", infer_schema=False), publishers("scan-publishers.csv")
    charged = scores.filter(finding=news_finding()["finding_id"])["click_id"][0]
    overturn("--click", charged, *SIGNED)
    assert "It has been overturned since" in detector("explain", "--archive", "archive", "--click", charged)
    _, after, findings = review()
    click = explain("--click", charged)
    assert (click["verdict"], click["reason"], click["decisions"][0]["by"]) == ("valid", "overturned", "Ann")
    assert after["news"]["net_cost"] == pytest.approx(before["news"]["net_cost"] + click["cost"])
    assert (after["news"]["adjusted_clicks"], after["news"]["advice"]) == (1, "hold")
    assert findings["publisher:news"]["finding_id"] == news_finding()["finding_id"]
    assert findings["publisher:news"]["clicks"] == news_finding()["clicks"] - 1


def test_an_adjustment_names_its_subject_unless_that_is_hidden_since():
    device = next(each for each in lines("scan.jsonl") if each["kind"] == "device")
    scores = pl.read_csv("scan.csv", infer_schema=False)
    click = scores.filter(finding=news_finding()["finding_id"])["click_id"][-1]
    overturn("--finding", device["finding_id"], *SIGNED)
    overturn("--click", click, *SIGNED)
    for hiding, shown in (((), True), (("--set", "output.drop_fields=device_id,click_id"), False)):
        output = review("--from", "2027-01-03T12:00", "--set", "review.history_days=1", *hiding)[0]
        page = Path("r.html").read_text().partition('id="adjustments"')[2].partition("</section>")[0]
        for text in (output, page):
            assert device["finding_id"] in text
            assert (device["subject"].removeprefix("device:") in text, click in text) == (shown, shown)


@pytest.mark.parametrize("pattern", ["reviewed/v1/*.pq", "statements/blocked-v1.pq"])
def test_a_table_that_is_cut_short_is_named(pattern):
    Path("archive/statements/blocked-v1.pq").write_bytes(b"PAR1")
    damaged = min(Path("archive").glob(pattern))
    damaged.write_bytes(damaged.read_bytes()[:1000])
    with pytest.raises(DetectorError, match=f"{damaged}: cannot read it. Restore"):
        overturn("--finding", news_finding()["finding_id"], *SIGNED)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--click", "click-0", *SIGNED], "that click is paid"),
        (["--click", "nobody", *SIGNED], "no such click"),
        (["--finding", "0123", *SIGNED], "no review of it has raised that finding"),
        (["--click", "click-0", "--undo", *SIGNED], "no overturn of that click is in force"),
        (["--click", "click-0", "--by", " ", "--reason", "x"], "add --by NAME and --reason TEXT"),
        (["--click", "click-0", "--by", "Ren\udce9", "--reason", "x"], "must be UTF-8"),
        (["--click", "a", "--finding", "b", *SIGNED], "one of --finding or --click, not several"),
    ],
)
def test_a_mistake_is_named_and_not_logged(arguments, message):
    with pytest.raises(UsageError, match=message):
        overturn(*arguments)
    assert not Path("archive/decisions").exists()


def test_a_log_with_an_entry_gone_or_from_a_newer_release_is_not_taken_for_whole():
    for undo in ([], ["--undo"]):
        overturn("--finding", news_finding()["finding_id"], *SIGNED, *undo)
    first = Path("archive/decisions/000001.json")
    first.write_text(first.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(UsageError, match="newer release"):
        review()
    first.unlink()
    with pytest.raises(DetectorError, match=r"000001\.json is gone"):
        review()
