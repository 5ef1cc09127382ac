import bz2
import gzip
import lzma
import tracemalloc

import polars as pl
import pytest
import zstandard

from detector.errors import UsageError
from detector.files import limits, parquet
from detector.files.limits import MOST_CELLS, MOST_RECORDS
from tests.files.reading import read, source_of
from tests.files.test_formats import parquet as parquet_of

CLICK = {
    "csv": "1798891200,a\n",
    "jsonl": '{"ts": 1798891200, "ip": "a"}\n',
    "access-log": '1.2.3.4 - - [02/Jan/2027:12:00:00 +0000] "GET / HTTP/1.1" 302 5\n',
}
START = CLICK | {"csv": "ts,ip\n" + CLICK["csv"]}
MIB = 2**20


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(limits, "_HARMLESS_BYTES", MIB)


@pytest.mark.parametrize("format", CLICK)
def test_blank_lines_take_little_memory_and_are_counted(tmp_path, format):
    read(tmp_path, START[format])  # compiles
    blanks = 4 * MIB
    source = source_of(tmp_path, START[format] + "\n" * blanks + " \r\n" + CLICK[format])
    tracemalloc.start()
    try:
        lines = [line for batch in source for line in batch.frame["line"]]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert lines[1:] == [lines[0] + blanks + 2]
    assert peak < 20 * blanks


@pytest.mark.parametrize(
    "content",
    [
        "ts,ip\n" + "1,a\n" * (MOST_RECORDS + 1),
        '{"ts":1,"ip":"a"}\n' * (MOST_RECORDS + 1),
        "[" + '{"ts":1,"ip":"a"},' * MOST_RECORDS + '{"ts":1,"ip":"a"}]',
    ],
    ids=["csv", "jsonl", "json"],
)
def test_tiny_records_come_in_batches(tmp_path, content):
    heights = [batch.frame.height for batch in source_of(tmp_path, content)]
    assert (sum(heights), max(heights) <= MOST_RECORDS) == (MOST_RECORDS + 1, True)


def test_short_rows_of_a_wide_table_come_in_small_batches(tmp_path):
    width = 1024
    rows = MOST_CELLS // width + 1
    source = source_of(tmp_path, "ts,ip" + "," * (width - 2) + "\n" + "1,a\n\n" * rows)
    assert [(batch.frame.height, batch.frame["line"][-1]) for batch in source] == [
        (rows - 1, 2 * rows - 2),
        (1, 2 * rows),
    ]
    with pytest.raises(UsageError, match="over 16,384 columns"):
        source_of(tmp_path, "ts,ip" + "," * 20_000)


@pytest.mark.parametrize("codec", [gzip, zstandard, bz2, lzma], ids=lambda codec: codec.__name__)
def test_a_file_that_expands_too_far_is_refused(tmp_path, low_limit, codec):
    content = START["csv"].encode() + b"x" * 2 * MIB
    with pytest.raises(UsageError, match=r"part0: the file expands .* decompress it first"):
        read(tmp_path, codec.compress(content))
    assert read(tmp_path, content).height == 2


def test_compressed_parquet_does_not_fill_the_disk(tmp_path, low_limit):
    with pytest.raises(UsageError, match="the file expands"):
        read(tmp_path, zstandard.compress(b"PAR1\x15" + bytes(2 * MIB)))


@pytest.mark.parametrize(
    "values",
    [
        lambda: pl.Series(["x" * 4 * MIB]),
        lambda: pl.Series(["x" * 20_000] * 500),
        lambda: pl.Series(["x" * 20_000] * 500, dtype=pl.Categorical),
        lambda: pl.Series([{"inner": [b"x" * 20_000]}] * 500),
        lambda: pl.repeat(None, MIB, dtype=pl.Int64, eager=True).implode(),
        lambda: pl.repeat(0, 4 * MIB, eager=True),
    ],
    ids=["one value", "dictionary", "categories", "nested", "list", "rows"],
)
def test_parquet_that_expands_too_far_is_refused(tmp_path, low_limit, values):
    values().to_frame("note").with_columns(ts=1, ip=pl.lit("a")).write_parquet(
        tmp_path / "p", statistics=False
    )
    with pytest.raises(UsageError, match="part0: the data expands"):
        read(tmp_path, (tmp_path / "p").read_bytes())


def test_an_oversized_parquet_row_is_rejected_alone(tmp_path):
    table = pl.DataFrame({"ts": [1, 2, 3], "ip": "a", "note": ["", "x" * 2000, None]})
    frame = read(tmp_path, parquet_of(table), max_record_bytes=1024)
    assert frame["rejection"].to_list() == [None, "too large: over input.max_record_bytes (1024)", None]


@pytest.mark.parametrize("group_rows", [7, 100, 1000])
def test_row_groups_of_any_size_give_every_row_once(tmp_path, monkeypatch, group_rows):
    monkeypatch.setattr(parquet, "_DECODED_BYTES", 3000)
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 100)
    pl.DataFrame({"ts": range(1, 301), "ip": "a"}).write_parquet(tmp_path / "p", row_group_size=group_rows)
    frame = read(tmp_path, (tmp_path / "p").read_bytes())
    assert frame.select("line", "timestamp").rows() == [(row, row * 10**6) for row in range(1, 301)]
