import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from detector.errors import UsageError
from detector.files import lines
from tests.events.reading import NOON, events
from tests.files.reading import frame_of, read, source_of

DAY = 86_400 * 10**6
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize("block_bytes", [lines.BLOCK_BYTES, 7])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,b", "wrong number of values: 2 where the header has 3"),
        ("1,b,u,extra", "wrong number of values: 4 where the header has 3"),
        ('1,b,"never closed', "a quote is opened and not closed"),
        ('1,"b,u', "a quote is opened and not closed"),
        ("1,b," + "u" * 3000, "too large"),
        ("ts,ip,ua", "timestamp is not a time"),
        ("Total,,", "timestamp is not a time"),
        ("1,,u", "no ip or device_id"),
    ],
    ids=range(8),
)
def test_a_bad_row_is_reported_with_its_line_and_costs_no_other(
    tmp_path, monkeypatch, row, cause, block_bytes
):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    content = f'ts,ip,ua\n1,a,"two\nlines"\n\n{row}\n1,c,u\n1,d,"u, v"\n1,e,5" screen\n'
    frame = read(tmp_path, content, max_record_bytes=1024)
    assert frame["line"].to_list() == [2, 5, 6, 7, 8]
    assert frame["rejection"][1].startswith(cause)
    assert frame["user_agent"].gather([0, 2, 3, 4]).to_list() == ["two\nlines", "u", "u, v", '5" screen']


def test_a_stray_quote_does_not_join_rows_through_a_later_one(tmp_path):
    frame = read(tmp_path, 'ts,ip,ua\n1,a,"open\n1,b,u\n1,c,5 inch"\n')
    assert frame["ip"].to_list() == [None, "b", "c"]


@reusing_fixtures
@given(
    st.lists(st.tuples(*[st.text('a,"\n\r é', max_size=6)] * 2), min_size=1, max_size=8), st.integers(20, 200)
)
def test_what_the_csv_module_writes_is_read_back(tmp_path, monkeypatch, cells, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    csv.writer(content := io.StringIO()).writerows(
        [("x", "ts", "ip", "y"), *((x, 1, "a", y) for x, y in cells)]
    )
    sent = [event for batch in source_of(tmp_path, content.getvalue()) for event in events(batch)]
    assert [(event["x"] or "", event["y"] or "") for event in sent] == cells


@reusing_fixtures
@given(st.text('1,,""\n\r x^\0', max_size=60))
def test_any_text_gives_rows_in_step_with_their_lines(tmp_path, text):
    frame = read(tmp_path, f"ts,ip,ua\n{text}\n1,last,u\n", format="csv")
    assert frame.select("ip", "line").row(-1) == ("last", text.count("\n") + 3)


@pytest.mark.parametrize(("later", "first_day"), [("13/02/2027", 30), ("02/13/2027", 0)])
def test_a_later_date_settles_day_or_month(tmp_path, later, first_day):
    source = source_of(tmp_path, "ts,ip\n01/02/2027 12:00:00,a\n", f"ts,ip\n{later} 12:00:00,a\n")
    assert frame_of(source)["timestamp"].to_list() == [NOON + first_day * DAY, NOON + 42 * DAY]
    assert "input.date_order" in source.notes[0]


def test_a_later_cost_settles_the_decimal_mark(tmp_path):
    assert read(tmp_path, "ts;ip;cost\n1;a;1,250\n1;a;0,5\n")["cost"].to_list() == [1.25, 0.5]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("01/02/2027 12:00:00;a;1", "'01/02/2027 12:00:00'. Set input.date_order"),
        ("1;a;1,250", "input.decimal_mark"),
    ],
)
def test_what_nothing_settles_is_asked(tmp_path, row, message):
    with pytest.raises(UsageError, match=f"part0, line 3: .*{message}"):
        read(tmp_path, f"ts;ip;cost\n1;a;1\n{row}\n")


def test_encoding_and_delimiter_can_be_given(tmp_path):
    frame = read(tmp_path, "ts^ip^site\n1^a^Новости\n".encode("cp1251"), encoding="cp1251", delimiter="^")
    assert frame["publisher_id"].to_list() == ["Новости"]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (f"ts,ip,cost\n{NOON},a,1\n{NOON},a,#REF!\n", "part0, line 3: cost is not an amount: '#REF!'"),
        ("ts,ip\n" + "2027-01-02 12:00,a\n" * 20, "Times have no seconds"),
        ("ts,ip\n19270102,a\n", "before the year 2000"),
        (f"ts,ip,channel\n{NOON},a,1\n", "--map publisher_id=channel"),
        (f"ts,ip,site\n{NOON},a,Café\n".encode("cp1252"), "read as Windows-1252"),
        (("ts,ip,site\n" + f"{NOON},a,b\n" * 4000 + f"{NOON},a,Café\n").encode("cp1252"), "Windows-1252"),
        (f"ts,ip,site\n{NOON},a,b\n{NOON},a,、\n".encode("shift_jis"), "line 3: bytes that are not UTF-8"),
    ],
    ids=range(7),
)
def test_doubts_are_noted(tmp_path, content, note):
    source = source_of(tmp_path, content)
    frame_of(source)
    assert note in source.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "k0\t1798891200\t1.2.3.4\tA (b, c; d)\nk1\t1798891201\t1.2.3.5\tA (b, c; d)\n",
        '\ufeffk0,1798891200,1.2.3.4,"A; b"\r\n\r\nk1,1798891201,1.2.3.5,"A; b"',
        "sep=^\nk0^1798891200^1.2.3.4\nk1^1798891201^1.2.3.5\n",
        "k0;1798891200;1.2.3.4;0,5\nk1;1798891201;1.2.3.5;0,5\n",
    ],
)
def test_without_a_header_columns_are_numbered_and_the_first_row_is_a_click(tmp_path, content):
    frame = read(tmp_path, content, header=False, map={"click_id": 1, "timestamp": "2", "ip": "3"})
    assert frame.select("click_id", "ip").rows() == [("k0", "1.2.3.4"), ("k1", "1.2.3.5")]
    with pytest.raises(UsageError, match=r"Try --set input\.header=false"):
        read(tmp_path, content)


def test_without_a_header_a_cut_first_row_does_not_set_the_width(tmp_path):
    frame = read(tmp_path, "3,a\n1,a,x\n2,b,y\n", header=False, map={"timestamp": "1", "ip": "2"})
    assert frame.select("line", "rejection").rows() == [
        (1, "wrong number of values: 2 where other rows have 3"),
        (2, None),
        (3, None),
    ]
