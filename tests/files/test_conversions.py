import gzip
import io
import json
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import polars as pl
import pytest

from detector.errors import UsageError
from detector.files import CONVERSION_SCHEMA, open_conversions
from detector.settings import load_settings
from detector.settings.input import InputSettings
from tests.events.reading import CLICK, NOON, decode
from tests.files.reading import read

HOUR = 3_600_000_000


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(content := io.BytesIO())
    return content.getvalue()


def source_of(folder, content, **settings):
    (folder / "won").write_bytes(content.encode() if isinstance(content, str) else content)
    return open_conversions([folder / "won"], InputSettings(**settings))


def conversions(folder, content, **settings):
    return pl.concat(source_of(folder, content, **settings))


@pytest.mark.parametrize(
    "content",
    [
        "click_id,timestamp,value\n7,2027-01-02T12:00:00Z,1.5\n",
        "Report\n\nClick ID;Click Time;Install Time;Revenue\n"
        " 7.0 ;2027-01-01 00:00:00;02.01.2027 12:00:00;1,50 €\n",
        gzip.compress(b'{"clickId": 7, "converted_at": 1798891200, "conversion_value": "1.5"}\n'),
        '[{"gclid": "7", "event_time": 1798891200000, "amount": 1.5}]',
        parquet(click_id=[7], conversion_time=[datetime(2027, 1, 2, 12, tzinfo=UTC)], revenue=[1.5]),
    ],
    ids=range(5),
)
def test_every_format_and_usual_name_gives_the_same_conversion(tmp_path, content):
    assert conversions(tmp_path, content).drop("file", "line").rows() == [("7", NOON, 1.5, None)]


@pytest.mark.parametrize(
    ("stored", "written"),
    [
        (2**62 + 1, str(2**62 + 1)),
        (12.0, "12"),
        (Decimal("12.00"), "12"),
        (b"sixteen-letters!", "sixteen-letters!"),
        (UUID(int=2**127 + 5).bytes, str(UUID(int=2**127 + 5))),
        ("007", "007"),
    ],
)
def test_an_id_is_spelt_as_its_click_s_whatever_its_type(tmp_path, stored, written):
    conversion = conversions(tmp_path, parquet(click_id=[stored], timestamp=[NOON]))
    click = read(tmp_path, f"ts,ip,click_id\n{NOON},a,{written}\n")
    assert conversion["click_id"][0] == click["click_id"][0] == written


@pytest.mark.parametrize("content", ["", "\n\n", "click_id,timestamp\n", "[]", gzip.compress(b"", mtime=0)])
def test_no_conversions_is_ordinary(tmp_path, content):
    frame = conversions(tmp_path, content)
    assert (frame.height, frame.schema) == (0, CONVERSION_SCHEMA)


def test_bad_rows_are_rejected_with_their_line(tmp_path):
    rows = f"a,{NOON}\n,{NOON}\nb,soon\nc,0\nd,9999-12-30 00:00:00\n1.2E+18,{NOON}\na,{NOON - HOUR}\n"
    frame = conversions(tmp_path, "click_id,time\n" + rows)
    assert frame.select("line", pl.col("rejection").str.split(":").list.first()).rows() == [
        (2, None),
        (3, "no click_id"),
        (4, "timestamp is not a time"),
        (5, "timestamp is a placeholder"),
        (6, "timestamp is a placeholder"),
        (7, "no click_id"),
        (8, None),
    ]
    assert frame["rejection"][2].endswith("set input.conversion_settings.time_format")


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_ndjson])
def test_a_click_s_time_does_not_stand_in_for_a_missing_conversion_time(tmp_path, write):
    rows = pl.DataFrame({"click_id": ["a", "b"], "timestamp": NOON, "install_time": [NOON + HOUR, None]})
    frame = conversions(tmp_path, write(rows))
    assert frame.select("timestamp", "rejection").rows() == [(NOON + HOUR, None), (None, "no timestamp")]


@pytest.mark.parametrize("as_array", [False, True])
def test_a_json_conversion_s_time_does_not_depend_on_its_neighbours(tmp_path, as_array):
    def outcomes(records):
        content = json.dumps(records) if as_array else "\n".join(map(json.dumps, records))
        return conversions(tmp_path, content).select("click_id", "timestamp", "rejection").rows()

    records = [
        {"click_id": "a", "timestamp": NOON},
        {"click_id": "b", "timestamp": NOON, "install_time": NOON + HOUR},
        {"click_id": "c", "timestamp": NOON, "Install Time": None},
        {"click_id": "d", "event_time": NOON, "device": {"install_time": 5}},
        {"click_id": "e"},
    ]
    expected = [("a", NOON, None), ("b", NOON + HOUR, None), ("c", None, "no timestamp")]
    expected += [("d", NOON, None), ("e", None, "no timestamp")]
    assert outcomes(records) == expected
    for record, outcome in zip(records, expected, strict=True):
        assert outcomes([record, records[0]]) == [outcome, expected[0]]


def test_the_clicks_mapping_and_layout_do_not_apply_but_their_zone_does(tmp_path):
    clicks = {"map": {"timestamp": "2", "click_id": "1"}, "filter": {"4": ["click"]}, "preset": "appsflyer"}
    clicks |= {"header": False, "delimiter": "^", "format": "access-log", "time_zone": "Europe/Berlin"}
    content = "click_id,timestamp\na,2027-01-02 13:00:00\n"
    assert conversions(tmp_path, content, **clicks)["timestamp"].to_list() == [NOON]


def test_conversions_have_settings_of_their_own(tmp_path):
    own = {"map.click_id": "2", "map.timestamp": "1", "filter.3": "paid", "settings.header": "false"}
    own["settings.time_zone"] = "Asia/Tokyo"
    settings = load_settings(None, {f"input.conversion_{key}": value for key, value in own.items()}).input
    (tmp_path / "won").write_text("2027-01-02 21:00:00,a,paid\n2027-01-02 21:00:00,b,refunded\n")
    source = open_conversions([tmp_path / "won"], settings)
    assert pl.concat(source).select("click_id", "timestamp").rows() == [("a", NOON)]
    assert (source.mapping, source.passed_over) == ({"click_id": "2", "timestamp": "1"}, 1)
    with pytest.raises(UsageError, match=r"input\.conversion_settings: time_zone: give a zone"):
        load_settings(None, {"input.conversion_settings.time_zone": "Mars"})


def test_a_missing_column_names_the_conversions_own_option(tmp_path):
    with pytest.raises(UsageError, match=r"Try --set input\.conversion_map\.click_id=transaction_id$"):
        source_of(tmp_path, "transaction_id,time\n")


def test_a_conversion_time_on_a_click_is_read_only_when_asked_for():
    never = ["", None, 0, -1, "n/a", "0000-00-00 00:00:00", "1970-01-01", "2099-01-01T00:00:00Z", False]
    never += ["9999-12-31 23:59:59", "1970-01-01 01:00:00", 2**31 - 1]
    clicks = [CLICK | {"conversion_time": value} for value in [NOON + HOUR, NOON - HOUR, *never, "soon"]]
    assert decode(clicks).frame["conversion_time"].count() == 0
    frame = decode(clicks, map={"conversion_time": "conversion_time"}).frame
    assert frame["conversion_time"].to_list() == [NOON + HOUR, NOON - HOUR, *[None] * len(never), None]
    assert frame["unread"].is_not_null().arg_true().to_list() == [len(clicks) - 1]
    assert frame["rejection"].count() == 0


@pytest.mark.parametrize(
    ("column", "value", "own", "expected"),
    [
        (",attributed_time", ",2027-01-02 13:00:00", {}, NOON + HOUR),
        (",attributed_time", ",2027-01-02 13:00:00", {"conversion_time": ""}, None),
        (",attributed_time", ",", {}, None),
        ("", "", {}, None),
    ],
)
def test_a_preset_s_conversion_time_is_optional(tmp_path, column, value, own, expected):
    content = f"ip,app,device,os,channel,click_time{column}\n1,2,3,4,5,2027-01-02 12:00:00{value}\n"
    frame = read(tmp_path, content, preset="talkingdata", map=own)
    assert frame.select("conversion_time", "rejection", "unread").rows() == [(expected, None, None)]


NESTED = [CLICK | {"geo": {"city": {"Name": " Graz"}}, "Ad Size": 7}, CLICK | {"geo": None, "Ad Size": None}]
FLAT = [CLICK | {"geo.city.name": "Graz", "ad_size": 7}, CLICK | {"geo.city.name": "", "ad_size": None}]
REQUEST = '1.2.3.4 - - [02/Jan/2027:12:00:00 +0000] "GET /c{} HTTP/1.1" 302 5\n'


@pytest.mark.parametrize(
    ("content", "keep"),
    [
        *(
            (content, ["geo.city.name", "ad_size"])
            for rows in (NESTED, FLAT)
            for content in (
                "\n".join(map(json.dumps, rows)),
                json.dumps(rows),
                parquet(**pl.DataFrame(rows).to_dict()),
            )
        ),
        (pl.DataFrame(FLAT).write_csv(), ["geo.city.name", "ad_size"]),
        (REQUEST.format("?city=Graz&size=7") + REQUEST.format(""), ["query.city", "query.size"]),
    ],
    ids=range(8),
)
def test_kept_names_are_read_from_every_format(tmp_path, content, keep):
    frame = read(tmp_path, content, keep=keep)
    assert frame.select(f"kept.{name}" for name in keep).rows() == [("Graz", "7"), (None, None)]
