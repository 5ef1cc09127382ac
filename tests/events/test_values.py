from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.errors import UsageError
from detector.events.spans import text_spans
from detector.events.times import TimeReader
from detector.settings import load_settings
from detector.settings.input import InputSettings
from tests.events.reading import CLICK, NOON, decode, read_one


def micros(text):
    return (datetime.fromisoformat(text) - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


SPELLINGS = {
    "2027-01-02T12:00:00Z": [
        *(1798891200, 1798891200000, 1798891200000000, 1798891200000000999, "1798891200.0", "1.7988912E9"),
        *("2027-01-02 12:00:00", "2027-01-02t12:00z", "2027-01-02T13:00:00+01", "2027-01-02 06:30:00 -0530"),
        *("2027-01-02 12:00:00 UTC", "2027/01/02 12:00:00", "2027-1-2 12:00:00", "02.01.2027 12:00:00"),
        *("2 Jan 2027 12:00:00", "Sat, 02 Jan 2027 12:00:00 GMT", "January 2, 2027, 12:00:00 PM"),
        *("Sat Jan  2 12:00:00 UTC 2027", "Sat Jan 02 2027 13:00:00 GMT+0100 (Central European Time)"),
        *("20270102120000", "20270102T120000Z", "2027-01-02T13:00:00+01:00[Europe/Paris]"),
        *("2027-01-02 13:00:00 +0100 CET", "02-JAN-27 12:00:00", " 2027-01-02T12:00:00Z\xa0"),
    ],
    "2019-06-09T14:31:41.087Z": ["1.560090701087E12", 1560090701.087, "2019-06-09T14:31:41,087000999Z"],
    "2027-01-02T10:00:00.123Z": [20270102100000123, "20270102100000123000", "20270102T100000.123Z"],
    "1970-08-23T14:55:01Z": [20271301],
    "2019-01-22T00:26:14Z": ["22/Jan/2019:03:56:14 +0330", "[22/Jan/2019:03:56:14 +0330]"],
    "2027-01-31T00:05:09Z": ["31/01/2027 00:05:09", "1/31/2027 12:05:09 AM", "1/31/27 0:05:09"],
    "2027-03-03T15:00:00Z": ["03/03/2027 3:00:00 pm"],
    "1970-01-01T00:00:00Z": [0, "0e24"],
    "2099-01-01T00:00:00Z": ["2099-01-01T00:00:00Z"],
}


def test_the_usual_spellings_of_a_time_can_share_a_batch():
    sent = [value for values in SPELLINGS.values() for value in values]
    expected = [micros(time) for time, values in SPELLINGS.items() for _ in values]
    read = decode([{"ts": value, "ip": "a"} for value in sent]).frame["timestamp"]
    assert list(zip(sent, read, strict=True)) == list(zip(sent, expected, strict=True))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("01/02/2027 10:00:00", "could be day or month first"),
        ("1.79889E+12", "was rounded by a spreadsheet"),
        ("2027-01-02", "has no time of day"),
        (20270102, "has no time of day"),
        (202701021000, "has no seconds"),
        (20271302100000123, "is not a time"),
        ("12:00:00", "has no date"),
        ("1/31/2027 10:00", "has no seconds"),
        ("2027-02-29T00:00:00Z", "is not a time"),
        ("2027-01-02T24:00:01Z", "is not a time"),
        ("2027-01-02 12:00:00 IST", "is not a time"),
        ("2027-01-02 12:00:00 America/Lima", "is not a time"),
        ("1/31/2027 17:00:00 AM", "is not a time"),
        ("0001-01-01T00:00:00Z", "is not a time"),
        (-5, "is not a time"),
        (10**25, "is not a time"),
        ("1e99", "is not a time"),
    ],
)
def test_a_time_is_refused_rather_than_misread(value, cause):
    assert read_one({"ts": value, "ip": "a"})["rejection"].startswith(f"timestamp {cause}: ")


@pytest.mark.parametrize(
    ("value", "settings", "expected"),
    [
        ("01/02/2027 10:00:00", {"date_order": "day-first"}, "2027-02-01T10:00Z"),
        ("01/02/2027 10:00:00", {"date_order": "month-first"}, "2027-01-02T10:00Z"),
        ("1/2/27 10h05", {"time_format": "%m/%d/%y %Hh%M", "time_zone": "Asia/Tokyo"}, "2027-01-02T01:05Z"),
        ("2027_01_02 10:00:00.25+0100", {"time_format": "%Y_%m_%d %H:%M:%S.%f%z"}, "2027-01-02T09:00:00.25Z"),
        (202701021000, {"time_format": "%Y%m%d%H%M"}, "2027-01-02T10:00Z"),
        (20270102, {"time_format": "seconds"}, "1970-08-23T14:35:02Z"),
        (1500, {"time_format": "milliseconds"}, "1970-01-01T00:00:01.5Z"),
        ("46389,5", {"time_format": "spreadsheet"}, "2027-01-02T12:00Z"),
        ("2027-07-01 12:00:00", {"time_zone": "Europe/Berlin"}, "2027-07-01T10:00Z"),
        ("2027-07-01 12:00:00Z", {"time_zone": "Europe/Berlin"}, "2027-07-01T12:00Z"),
        (1798891200, {"time_zone": "Europe/Berlin"}, "2027-01-02T12:00Z"),
        ("2027-10-31 02:30:00", {"time_zone": "Europe/Berlin"}, "2027-10-31T00:30Z"),
        ("2027-03-28 02:30:00", {"time_zone": "Europe/Berlin"}, "2027-03-28T01:30Z"),
    ],
)
def test_time_settings(value, settings, expected):
    assert read_one({"ts": value, "ip": "a"}, **settings)["timestamp"] == micros(expected)


@pytest.mark.parametrize("key", ["time_zone", "time_format", "encoding", "registry_url", "map.device"])
def test_a_bad_setting_is_refused_by_name(key):
    with pytest.raises(UsageError, match=f"input.{key}"):
        load_settings(None, {f"input.{key}": "nonsense"})


@given(st.lists(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), min_size=1), st.integers(-1439, 1439))
def test_iso_times_agree_with_the_standard_library(times, minutes):
    texts = [time.replace(tzinfo=timezone(timedelta(minutes=minutes))).isoformat() for time in times]
    read, known, _ = TimeReader(InputSettings()).read(pl.Series(texts), "timestamp")
    assert known.all()
    assert read.tolist() == [micros(text) for text in texts]


@given(st.lists(st.lists(st.none() | st.text(max_size=30)), min_size=1, max_size=3), st.integers(0, 9))
def test_spans_hold_the_bytes_of_each_value(chunks, skipped):
    column = pl.concat([pl.Series(chunk, dtype=pl.String) for chunk in chunks], rechunk=False)[skipped:]
    with text_spans(column) as (text, starts, lengths):
        read = [text[start : start + length].tobytes() for start, length in zip(starts, lengths, strict=True)]
    assert read == [(value or "").encode() for value in column]


def test_ids_stay_text():
    same = ["007", "1234567890123456789", "1.2.3.0", "1e5", "{A-1}", "[::1]", "tree", "é", "null"]
    changed = {7: "7", "12.0": "12", " a\t": "a", "\xa0a\u200b\0": "a", 2**64: str(2**64), "": None}
    dropped = dict.fromkeys(["1.23457E+18", "1.2345678901234568e+18", "true", "false"])
    expected = dict(zip(same, same, strict=True)) | changed | dropped
    frame = decode([{**CLICK, "device_id": value} for value in expected]).frame
    assert frame["device_id"].to_list() == list(expected.values())
    assert frame["unread"].count() == len(dropped)


def test_costs_in_any_dress():
    expected = {0.25: 0.25, "2.5e-1": 0.25, "$0.25": 0.25, "0,25 $": 0.25, "0.25 USD": 0.25, "0,250": 0.25}
    expected |= dict.fromkeys(["1,234.5", "1.234,5", "1\xa0234,5", "1'234.5"], 1234.5)
    expected |= {"-1": -1, "-$1": -1, "$-1": -1}
    frame = decode([{**CLICK, "cost": value} for value in expected]).frame
    assert frame["cost"].to_list() == list(expected.values())
    assert frame["unread"].count() == 0


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("cost", value) for value in ("1,250", "free", "inf", 1e300, "5¢")),
        ("impression_time", "x"),
    ],
)
def test_a_click_with_an_unreadable_optional_value_is_scored_and_says_so(field, value):
    click = read_one({**CLICK, field: value})
    assert (click["timestamp"], click["rejection"], click[field]) == (NOON, None, None)
    assert click["unread"].startswith(field)


@pytest.mark.parametrize(("mark", "costs"), [("point", [1250, 1.25]), ("comma", [1.25, 1250])])
def test_the_decimal_mark_settles_a_cost(mark, costs):
    frame = decode([{**CLICK, "cost": "1,250"}, {**CLICK, "cost": "1.250"}], decimal_mark=mark).frame
    assert frame["cost"].to_list() == costs
