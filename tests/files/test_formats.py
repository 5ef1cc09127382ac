import bz2
import gzip
import io
import json
import lzma
import sys

import polars as pl
import pytest
import zstandard

from detector.errors import UsageError
from detector.events.batch import SCHEMA
from detector.files import lines, open_clicks
from detector.settings.input import InputSettings
from tests.events.reading import NOON, decode, events
from tests.files.reading import frame_of, read, source_of

CLICKS = [
    {
        "Click Time": f"2027-01-02T12:00:{second:02}Z",
        "IP Address": f"10.0.0.{second}",
        "device_id": "007",
        "click_id": 1234567890123456700 + second,
        "userAgent": 'Café "Browser" (KHTML, like; {Gecko]) \\',
        "cost": 0.25 if second else None,
        "label": "bot",
    }
    for second in range(12)
]
TABLE = pl.DataFrame(CLICKS)
CSV, JSONL, ARRAY = TABLE.write_csv(), TABLE.write_ndjson(), json.dumps(CLICKS, indent=2)


def parquet(table):
    table.write_parquet(content := io.BytesIO())
    return content.getvalue()


FILES = {
    "csv": CSV,
    "tsv": TABLE.write_csv(separator="\t"),
    "unquoted tsv": TABLE.write_csv(separator="\t", quote_style="never"),
    "pipes": TABLE.write_csv(separator="|", quote_style="always"),
    "german": "sep=;\r\n" + TABLE.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n"),
    "titled": "Clicks, January\nExported by: me\n\n" + CSV,
    "ragged edges": CSV.replace("\n", ",\n") + ",,,,,,,\n \n\n",
    "spaced": CSV.replace(',"', ', "').replace(",10", ", 10"),
    "old mac": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": TABLE.write_csv(separator="\t").encode("utf-16"),
    "windows": CSV.encode("cp1252"),
    "jsonl": JSONL,
    "jsonl from powershell": JSONL.replace("\n", "\r\n\r\n").encode("utf-16"),
    "array": ARRAY,
    "array on one line": json.dumps(CLICKS),
    "array an item a line": "[\n" + ",\n".join(map(json.dumps, CLICKS)) + "\n]",
    "array without brackets": ",\n".join(map(json.dumps, CLICKS)),
    "pretty objects": "\n".join(json.dumps(click, indent=2) for click in CLICKS),
    "parquet": parquet(TABLE),
    "typed parquet": parquet(
        TABLE.with_columns(pl.col("Click Time").str.to_datetime(time_zone="Asia/Tokyo"))
    ),
    "gzipped parquet": gzip.compress(parquet(TABLE)),
    "gzip members": gzip.compress(CSV[:99].encode()) + gzip.compress(CSV[99:].encode()),
    "zstd frames": zstandard.compress(JSONL[:99].encode()) + zstandard.compress(JSONL[99:].encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(ARRAY.encode()),
}


@pytest.mark.parametrize("block_bytes", [lines.BLOCK_BYTES, 301])
@pytest.mark.parametrize("name", FILES)
def test_every_form_of_a_file_reads_as_the_topic_would(tmp_path, monkeypatch, name, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    source = source_of(tmp_path, FILES[name], keep=["label"])
    batches = list(source)
    frame = pl.concat(batch.frame for batch in batches)
    assert frame.select(*SCHEMA).rows() == decode(CLICKS).frame.select(*SCHEMA).rows()
    assert frame.select("row", "kept.label").rows() == [(row, "bot") for row in range(len(CLICKS))]
    assert events(batches[-1])[-1]["label"] == "bot"
    assert (source.progress, source.mapping["timestamp"]) == (1, "Click Time")


@pytest.mark.parametrize("name", ["csv", "gzipped parquet"])
def test_standard_input(monkeypatch, name):
    content = FILES[name].encode() if name == "csv" else FILES[name]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    frame = frame_of(open_clicks(["-"], InputSettings()))
    assert frame["file"].to_list() == ["standard input"] * len(CLICKS)


def test_bad_json_records_are_reported_with_their_lines(tmp_path):
    good = '{"ts": 1, "ip": "a"}'
    frame = read(
        tmp_path, f'oops\n{good}\n\n{{"ts": 1,\n{good}\n', f'[{good},\n5, {{"ts":\n}},\n{good},\n{{"ts"'
    )
    assert frame["line"].to_list() == [1, 2, 4, 5, 1, 2, 2, 4, 5]
    assert frame["rejection"].is_null().arg_true().to_list() == [1, 3, 4, 7]


def test_a_broken_item_of_an_array_swallows_no_others_unnoticed(tmp_path):
    with pytest.raises(UsageError, match="line 2: the record that starts here does not end"):
        read(tmp_path, '[{"ts": 1, "ip": "a"},\n{"ts": 1, "ip": "a",\n{"ts": 1, "ip": "a"}]')


def test_a_json_key_may_first_appear_late(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100)
    content = '{"ts": 1, "ip": "a"}\n' * 50 + '{"ts": 1, "ip": "a", "Site ID": 4, "x": {"y": 5}}\n'
    frame = read(tmp_path, content, map={"campaign_id": "x.y"})
    assert frame.select("publisher_id", "campaign_id").rows()[-2:] == [(None, None), ("4", "5")]


def test_a_long_file_of_rejects_is_given_up_early(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100_000)
    source = source_of(tmp_path, '{"clicked": 1, "ip": "a"}\n' * 50_000)
    with pytest.raises(UsageError, match="--map timestamp=clicked"):
        list(source)
    assert source.progress < 0.5


def test_a_bad_first_block_is_no_reason_to_give_up(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 12)
    assert read(tmp_path, '{"ip": "a"}\n{"ts": 1, "ip": "b"}\n')["rejection"].to_list() == [
        "no timestamp",
        None,
    ]


LOG = r"""10.0.0.1 - - [02/Jan/2027:15:30:00 +0330] "GET /click?pub=a%20b&c=1 HTTP/1.1" 302 0 "-" "A \"B\" é"
::1 - jo ann [02/Jan/2027:12:00:01 +0000] "GET /click?c=2 HTTP/2.0" 302 - "https://x.example/" "C" "-" rt=0.1

upstream timed out
site.example:443 10.0.0.3 - - [02/Jan/2027:12:00:02 +0000] "GET /click HTTP/1.0" 200 5
10.0.0.4 - - [02/Jan/2027:12:00:03 +0000] "\x16\x03" 400 0 "-" "-"
"""


def test_access_logs(tmp_path):
    frame = read(tmp_path, LOG, map={"publisher_id": "query.pub"}, filter={"path": ["/click*"]})
    assert frame.select(
        "line", "timestamp", "ip", "user_agent", "referrer", "publisher_id", "skipped"
    ).rows() == [
        (1, NOON, "10.0.0.1", 'A "B" é', None, "a b", False),
        (2, NOON + 10**6, "::1", "C", "https://x.example/", None, False),
        (4, None, None, None, None, None, False),
        (5, NOON + 2 * 10**6, "10.0.0.3", None, None, None, False),
        (6, NOON + 3 * 10**6, "10.0.0.4", None, None, None, True),
    ]
    assert frame["rejection"].drop_nulls().to_list() == ["not a line of an access log"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "the file is empty"),
        (
            "ip,app,clicked\n1,2,3\n",
            {},
            r"`timestamp` \(found: ip, app, clicked\). Try --map timestamp=clicked",
        ),
        ('{"ts": 1, "context": {"ip": "a"}}', {}, "Try --map ip=context.ip"),
        (CSV, {"map": {"device_id": "label+os"}}, r"no column matches --map device_id=label\+os"),
        (JSONL, {"map": {"device_id": "typo"}}, "no column matches --map device_id=typo"),
        (CSV, {"filter": {"event": ["click"]}}, "`event`, which input.filter tests"),
        (JSONL, {"keep": ["fraud"]}, "no column is named `fraud`"),
        ("ts,time,ip\n1,2,a\n", {}, "line 2: timestamp could be in either of two columns"),
        ("ts,ip,ip\n1,a,b\n", {}, "line 2: ip could be in either of two columns"),
        ("ts,ip\nsoon,a\n", {}, "line 2: timestamp is not a time: 'soon'"),
        ("ts,ip\n46389.416678,a\n", {}, "Set input.time_format to spreadsheet or seconds"),
        (gzip.compress(CSV.encode())[:-20], {}, "cut short"),
        (zstandard.compress(CSV.encode())[:-20], {}, "cut short"),
        (parquet(TABLE)[:-20], {}, "not readable as Parquet"),
        (b"PK\x03\x04....", {}, "Excel workbook"),
        (bytes(range(256)) * 9, {}, "no column holds"),
        ("x" * 300_000, {}, "no column holds"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_unreadable_input_is_refused_with_its_cause(tmp_path, content, options, message):
    with pytest.raises(UsageError, match=f"part0.*{message}"):
        read(tmp_path, content, **options)


def test_a_name_kept_if_present_is_null_in_a_file_without_it(tmp_path):
    contents = ['{"ts": 1, "ip": "a", "guilty": true}', "ts,ip\n2,a\n"]
    paths = [tmp_path / "with", tmp_path / "without"]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content)
    frame = frame_of(open_clicks(paths, InputSettings(), keep_if_present=["guilty"]))
    assert frame["kept.guilty"].to_list() == ["true", None]


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path, cause in ((tmp_path / "nothing", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(UsageError, match=f"{path.name}: {cause}"):
            open_clicks([path], InputSettings())


def test_talkingdata(real_data):
    source = open_clicks([real_data / "talkingdata.csv.gz"], InputSettings(preset="talkingdata"))
    frame = pl.concat(batch.frame for batch in source)
    assert (frame.height, frame["rejection"].count()) == (196_723, 0)
    assert frame.select("device_id", "publisher_id", "campaign_id").row(0) == ("83230+1+13", "379", "3")
