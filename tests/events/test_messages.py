import json

import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.events import json_records
from detector.events.batch import SCHEMA
from detector.events.messages import MessageDecoder
from detector.settings.input import InputSettings
from tests.events.reading import CLICK, NOON, decode, events, read_one, spans

START = b'{"ts":1798891200,"ip":"a"'
REJECTED = [
    (None, "no value"),
    (b"", "empty value"),
    (b" \r\n", "empty value"),
    (b"\xff\xfe\x00garbage", "not a JSON object"),
    (b"[1,2]", "not a JSON object"),
    (b"null", "not a JSON object"),
    (START, "not valid JSON"),
    (START + b",}", "not valid JSON"),
    (START + b"}," + START + b"}", "not valid JSON"),
    (START + b"}\n" + START + b"}", "not valid JSON"),
    (START + b',"x":[{}', "not valid JSON"),
    (b"{}]}", "not valid JSON"),
    (START + b',"x":"}', "not valid JSON"),
    (START + b',"x":"\xff"}', "not valid UTF-8"),
    (START + b',"x":"\\ud800"}', "not valid UTF-8"),
    (START + b',"x":1,"x":"\\ud800"}', "not valid UTF-8"),
    (START + b',"x":1,"x":' + b"[" * 64 + b"]" * 64 + b"}", "nested too deeply"),
    (START + b',"x":' + b"[" * 64 + b"]" * 64 + b"}", "nested too deeply"),
    (START + b',"x":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested too deeply"),
    (START + b',"x":"' + b"x" * 2**20 + b'"}', "too large"),
    (b"{}", "no timestamp"),
    (b'{"ts":"soon","ip":"a"}', "timestamp is not a time"),
    (b'{"ts":{"$date":1},"ip":"a"}', "timestamp is not a time"),
    (b'{"ts":true,"ip":"a"}', "timestamp is not a time"),
    (b'{"ts":1798891200,"ip":{"v4":"a"}}', "no ip or device_id"),
    (b'{"ts":1798891200,"ip":" ","device_id":false}', "no ip or device_id"),
    (b'{"ts":1798891200,"time":1798891201,"ip":"a"}', "timestamp could be in either of two columns"),
    (b"\0\0\0\0\x01\x02a", "not JSON: it may be Avro"),
]
READABLE = [
    START + b"}",
    b"\xef\xbb\xbf" + START + b"}\n",
    b'{\r\n  "ts" : 1798891200,\r\n  "ip"\t:\n "a"\r\n}',
    b'{"\\u0074s":1798891200,"I P":" a\\n"}',
    b"\0\0\0\0\x07" + START + b"}",
    START + b',"ip":"b"}',
    b'{"ts":1798891200,"^ip$":" a","^cost$":"1 USD","*":1}',
    START + b',"cost":NaN,"x":-Infinity}',
    START + b',"x":[1e999],"y":' + b"9" * 60 + b"}",
    START + b',"campaign":{"id":3},"country":["x"]}',
    START + b',"x":"\\ud83d\\ude00 \xc3\xa9"}',
    START + b',"x":' + b"[" * 63 + b"]" * 63 + b',"y":[' + b"{}," * 99 + b"{}]}",
    START + b',"x":{"ip":"inner","ts":1}}',
]


@pytest.mark.parametrize(("value", "cause"), REJECTED, ids=range(len(REJECTED)))
def test_a_bad_value_is_rejected_and_its_neighbours_are_read(value, cause):
    frame = decode([CLICK, value, {**CLICK, "ip": "last"}]).frame
    assert frame["rejection"][1].startswith(cause)
    assert frame.filter(pl.col("rejection").is_null())["ip"].to_list() == ["10.0.0.1", "last"]


@pytest.mark.parametrize("value", READABLE, ids=range(len(READABLE)))
def test_an_odd_value_is_read_and_kept_as_one_line_of_strict_json(value):
    batch = decode([value])
    assert batch.frame.select("timestamp", "ip", "rejection").rows() == [(NOON, "a", None)]
    [event] = batch.events(np.array([0]))
    assert b"\n" not in event
    assert msgspec.json.decode(event, type=dict[str, msgspec.Raw])["ts"]


def test_broken_values_that_would_cancel_out_do_not_shift_rows():
    values = [START + b"}," + START + b"}", START + b',"x":[{}', b"{}]}", CLICK]
    assert decode(values).frame["rejection"].is_null().to_list() == [False, False, False, True]


@st.composite
def damaged(draw):
    value = bytearray(draw(st.sampled_from(READABLE[:10])))
    for _ in range(draw(st.integers(1, 2))):
        at = draw(st.integers(0, len(value) - 1))
        value[at : at + draw(st.integers(0, 2))] = draw(
            st.sampled_from(b'"\\{}[]:,0.eE- \t\0\xc3')
        ).to_bytes()
    return bytes(value)


OPTIONAL = st.dictionaries(
    st.sampled_from(
        ["user_id", "Device ID", "deviceId", "site", "publisher", "cost", "imp_ts", "ua", "time"]
    ),
    st.sampled_from([None, "", " x ", 7, "7.0", 1.5, True, [], {"ip": 1}, "1,250", "01/02/2027 10:00:00"]),
)
VALUES = st.one_of(
    st.sampled_from([value for value, _ in REJECTED if len(value or b"") < 1000] + READABLE),
    OPTIONAL.map(lambda extra: CLICK | extra),
    damaged(),
)


@settings(max_examples=100)
@given(st.lists(VALUES, min_size=2, max_size=12))
def test_no_record_depends_on_its_neighbours(values):
    decoder = MessageDecoder(InputSettings())
    decode([CLICK | {"cost": 1}], decoder)  # a missing cost is remarked on once the stream has had one
    together = decode(values, decoder)
    alone = [decode([value], decoder) for value in values]
    assert together.frame.rows() == [batch.frame.row(0) for batch in alone]
    for row in together.frame["rejection"].is_null().arg_true():
        assert together.events(np.array([row])) == alone[row].events(np.array([0]))


def test_a_key_may_first_appear_in_any_chunk(monkeypatch):
    monkeypatch.setattr(json_records, "_CHUNK_BYTES", 500)
    values = [CLICK] * 50 + [{**CLICK, "Site ID": 4, "a": {"b": 1}}, b"{,}", {**CLICK, "a": {"B": 2}}]
    frame = decode(values, map={"campaign_id": "a.b"}).frame
    assert frame["publisher_id"].to_list() == [None] * 50 + ["4", None, None]
    assert frame["campaign_id"].to_list() == [None] * 50 + ["1", None, "2"]


def test_a_broken_key_hides_no_neighbour_s():
    assert decode([b'{"ip\0":1}', CLICK]).frame["ip"].to_list() == [None, CLICK["ip"]]


def test_endless_spellings_of_a_name_are_all_read():
    values = [{"ts": 1, "i" + "_" * count + "p": count} for count in range(300)]
    frame = decode([*values, {key: 1 for value in values for key in value}]).frame
    assert frame["ip"].to_list() == [*map(str, range(300)), None]
    assert frame["rejection"][-1].startswith("too many spellings")


FIVE_SPELLINGS = [{"ts": 1, name: "n"} for name in ("ip", "IP", "Ip", "iP", "i_p")]


@pytest.mark.parametrize(
    ("value", "neighbours", "settings"),
    [
        ({"ts": 1, "ip": "a", "IP": " a"}, FIVE_SPELLINGS, {}),
        ({"ts": 1, "ip": "", "IP": "a"}, FIVE_SPELLINGS, {}),
        ({"ts": 1, "ip": "a", "IP": "b"}, FIVE_SPELLINGS, {}),
        ({"ts": 1, "ip": "a", "IP": "b"}, FIVE_SPELLINGS, {"map": {"ip": "ip"}}),
        ({"ts": 1, "a": {"ip": "x"}, "a_ip": "y"}, FIVE_SPELLINGS, {"map": {"ip": "a_ip|a.ip"}}),
        ({"ts": 1, 'i"p': "a"}, [b'{"i\\u0022p":1}'], {}),
        (b'{"ts":1,"ip' + b"\\u005f" * 100 + b'":"a"}', [{"ip" + "_" * 100: 1}], {}),
        (START + b',"x":1,"x":"\\ud800"}', [b"{,}"], {}),
    ],
    ids=range(8),
)
def test_neighbours_spellings_change_nothing(value, neighbours, settings):
    assert decode([value, *neighbours], **settings).frame.row(0, named=True) == read_one(value, **settings)


@pytest.mark.parametrize(
    ("extra", "neighbour", "settings"),
    [
        ({"cost": "+1"}, {"cost": "1,000"}, {"decimal_mark": "point"}),
        ({"device_id": "true"}, {"os": 1}, {"map": {"click_id": "device_id+os"}}),
        ({"aaid": "0", "gaid": "a"}, {"uid": 1}, {}),
    ],
)
def test_neighbours_values_change_nothing(extra, neighbour, settings):
    together = decode([CLICK | extra, CLICK | neighbour], **settings).frame
    assert together.row(0, named=True) == read_one(CLICK | extra, **settings)


def test_rows_keep_their_faults_and_times_across_endless_spellings():
    values = [b"?" if count % 7 == 0 else {"i" + "_" * count + "p": count} for count in range(500)]
    values += [{"I" + "_" * count + "p": count, "x": float("nan")} for count in range(100)]
    batch = MessageDecoder(InputSettings()).decode(*spans(values), np.arange(600))
    assert batch.frame["timestamp"].to_list() == list(range(0, 600_000, 1000))
    assert batch.frame["rejection"].is_not_null().arg_true().to_list() == list(range(0, 500, 7))
    assert events(batch, [599]) == [{"I" + "_" * 99 + "p": 99, "x": None}]


def test_spellings_do_not_multiply_along_a_path_or_across_a_join():
    names = [[letter + "_" * count for count in range(80)] for letter in "abc"]
    joined = [{"ts": 1, a: 1, b: 2, c: 3} for a, b, c in zip(*names, strict=True)]
    nested = [{"ts": 1, a: {b: {c: "1+2+3"}}} for a, b, c in zip(*names, strict=True)]
    for values, source in ((joined, "a+b+c"), (nested, "a.b.c")):
        decoder = MessageDecoder(InputSettings(map={"ip": source}))
        crowded = {key: value for event in values for key, value in event.items()}
        frame = decode([*values[:20], crowded], decoder).frame
        assert frame["ip"].to_list() == ["1+2+3"] * 20 + [None]
        assert frame["rejection"][-1].startswith("too many spellings")


def test_events_are_the_bytes_that_were_sent():
    value = b'{"ts": 1.50, "ip":"a", "id":12345678901234567890, "more":{"a":[1,null]}}'
    assert decode([CLICK, value]).events(np.array([1])) == [value]


def test_a_batch_outlives_its_buffer():
    buffer, starts, lengths = spans([CLICK])
    buffer = buffer.copy()
    batch = MessageDecoder(InputSettings()).decode(buffer, starts, lengths, np.array([0]))
    buffer[:] = 0
    assert events(batch) == [CLICK]


def test_the_record_time_serves_only_where_none_was_sent():
    frame = decode(
        [{"ip": "a"}, {"ip": "a", "ts": ""}, CLICK, {"ip": "a", "ts": "?"}], record_time_ms=5
    ).frame
    assert frame["timestamp"].to_list() == [5000, 5000, NOON, None]


def test_no_values_give_an_empty_batch():
    assert decode([]).frame.drop("unread", "currency").schema == SCHEMA
    assert decode([None]).frame.drop("unread", "currency").schema == SCHEMA


def test_huge_fields_are_bounded():
    click = read_one({**CLICK, "device_id": "d" * 1025, "user_agent": "u" * 100_000})
    assert (click["device_id"], len(click["user_agent"])) == (None, 4096)
    assert click["unread"].startswith("device_id is too long")


def test_a_wrong_mapping_is_diagnosed():
    decoder = MessageDecoder(InputSettings())
    assert decoder.diagnosis(*spans([CLICK])) is None
    assert decoder.diagnosis(*spans([b"?", json.dumps({"at": 1, "who": {"ip": "a"}}).encode()])) == (
        "no column holds `ip` or `device_id` (found: at, who.ip). Try --map ip=who.ip"
    )
