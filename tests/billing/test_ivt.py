import csv
import io

import pytest

from detector.billing.ivt import IvtTable
from detector.billing.period import Period
from detector.report.spreadsheet import spreadsheet_csv
from detector.results.data import ReportData
from detector.scan.recorder import Recorder
from detector.settings import load_settings
from tests.judged import HOUR_US, START_US, judged

MIDNIGHT_US = START_US + 14 * HOUR_US
TIERS = ("gross", "unbillable", "givt", "net_of_givt", "sivt", "total_net")


def written(*batches, settings=None, period=None):
    settings = load_settings(None, settings)
    ivt = IvtTable(settings)
    recorder = Recorder(settings, [ReportData(settings)], period=period, ivt=ivt)
    for clicks in batches:
        recorder.add(*judged([{"publisher_id": "p", "campaign_id": "c", **click} for click in clicks]))
    return list(csv.DictReader(io.StringIO(spreadsheet_csv(ivt.table()).decode("utf-8-sig"))))


def keys(rows):
    return [(row["publisher_id"], row["campaign_id"], row["day"], row["gross_clicks"]) for row in rows]


def test_each_tier_takes_off_its_own_kind():
    costs = {"valid": 0.1, "unbillable": 0.02, "invalid": 0.003, "suspicious": 0.000004, "skipped": 50}
    clicks = [{"verdict": verdict, "cost": cost} for verdict, cost in costs.items()]
    [row] = written(clicks[:2], clicks[2:])
    assert [row[f"{tier}_clicks"] for tier in TIERS] == ["4", "1", "1", "2", "1", "1"]
    expected = ["0.123004", "0.020000", "0.003000", "0.100004", "0.000004", "0.100000"]
    assert [row[f"{tier}_cost"] for tier in TIERS] == expected


def test_a_day_ends_at_midnight_utc_and_only_the_period_counts():
    times = (START_US - 1, START_US, MIDNIGHT_US - 1, MIDNIGHT_US)
    rows = written([{"timestamp": time} for time in times], period=Period(START_US))
    assert keys(rows) == [("p", "c", "2027-01-02", "2"), ("p", "c", "2027-01-03", "1")]


def test_missing_ids_have_a_row_and_no_id_runs_as_a_formula():
    rows = written([{"publisher_id": None, "campaign_id": None}, {"campaign_id": "=1+1"}])
    assert keys(rows) == [("", "", "2027-01-02", "1"), ("p", "'=1+1", "2027-01-02", "1")]


@pytest.mark.parametrize(
    ("dropped", "expected"),
    [
        ("publisher_id", [("", "back-203.0.113.7", "1"), ("", "c", "2")]),
        ("campaign_id", [("p", "(hidden)", "2"), ("q", "(hidden)", "1")]),
        ("ip", [("p", "back-(hidden)", "1"), ("p", "c", "1"), ("q", "c", "1")]),
    ],
)
def test_hidden_values_stay_hidden_and_their_clicks_still_count(dropped, expected):
    clicks = [{"ip": "203.0.113.7", "campaign_id": "back-203.0.113.7"}, {}, {"publisher_id": "q"}]
    rows = written(clicks, settings={"output.drop_fields": [dropped]})
    assert [(publisher, campaign, count) for publisher, campaign, _, count in keys(rows)] == expected


def test_no_clicks_give_no_rows():
    assert written() == []
