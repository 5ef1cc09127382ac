import gc
import io
import random
import sys
import tempfile

import pytest

from detector.files import OutOfOrder, lines, open_clicks, sorting
from detector.settings.input import InputSettings
from tests.events.reading import events
from tests.files.reading import frame_of, source_of


def log(times, first_id=0):
    return "ts,ip,click_id\n" + "".join(f"{time},a,{row}\n" for row, time in enumerate(times, first_id))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(sorting, "PIECES_PER_RUN", 8)


SHUFFLED = random.Random(0).choices(range(100), k=600)


@pytest.mark.parametrize("run_bytes", [sorting.RUN_BYTES, 50_000])
@pytest.mark.parametrize("times", [SHUFFLED, sorted(SHUFFLED, reverse=True), [*sorted(SHUFFLED), 5]])
def test_unsorted_input_comes_out_sorted_with_ties_in_input_order(tmp_path, monkeypatch, times, run_bytes):
    monkeypatch.setattr(sorting, "RUN_BYTES", run_bytes)
    source = source_of(tmp_path, log(times[:250]), log([*times[250:], "bad"], 250))
    batches = source.consume(list)
    rows = [row for batch in batches for row in batch.frame["row"]]
    assert rows == [len(times), *sorted(range(len(times)), key=times.__getitem__)]
    assert [int(event["click_id"]) for batch in batches for event in events(batch)] == rows
    assert (source.in_input_order, source.progress) == (False, 1)


def test_a_sorted_file_streams(tmp_path):
    source = source_of(tmp_path, log(range(5000)))
    assert next(iter(source)).frame["row"][0] == 0
    assert source.progress < 0.1


def test_rejected_and_skipped_rows_are_no_disorder(tmp_path):
    source = source_of(
        tmp_path, "ts,ip,kind\n5,a,click\n1,,click\n2,a,view\n6,a,click\n", filter={"kind": ["click"]}
    )
    assert frame_of(source)["row"].to_list() == [0, 1, 2, 3]


def test_late_disorder_on_standard_input_raises_once_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(log([*range(1, 500), 0]).encode())))
    source = open_clicks(["-"], InputSettings())
    with pytest.raises(OutOfOrder):
        list(source)
    assert [row for batch in source for row in batch.frame["row"]] == [499, *range(499)]
    del source
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_files_of_different_formats_are_one_stream(tmp_path):
    frame = frame_of(source_of(tmp_path, log([1, 3]), "", "ts,ip\n", '{"time": 2, "IP": "b"}'))
    assert [(file[-1], line, row) for file, line, row in frame.select("file", "line", "row").rows()] == [
        ("0", 2, 0),
        ("3", 1, 2),
        ("0", 3, 1),
    ]
