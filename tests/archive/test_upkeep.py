"""Commits, compaction and retention, with writers that race, freeze and die."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import duckdb
import pytest

from detector.archive import reading, upkeep, writing
from detector.archive.reading import Archive
from detector.archive.store import Store
from detector.archive.upkeep import compact, expire, keep_up
from detector.errors import DetectorError, UsageError
from detector.units import DAY_US, HOUR_US
from tests.archived import append_clicks, read_directly
from tests.judged import START_US


class Killed(BaseException):
    pass


def positions(archive):
    return [position for batch, _ in archive.batches() for position in batch.frame["position"]]


def data_files(root):
    return sorted(root.glob("clicks/*/*.parquet"))


def set_clock(monkeypatch, time_us):
    for module in (upkeep, writing):
        monkeypatch.setattr(module, "now_us", lambda: time_us)


def interrupted(monkeypatch, step, action, work):
    """Do `action` before the work's nth change to the disk. False if it makes fewer."""
    steps, reached = count(), []

    def guarded(change):
        def call(*arguments):
            if next(steps) == step or (reached and action is None):
                reached.append(True)
                if action is None:
                    raise Killed
                action()
            return change(*arguments)

        return call

    with monkeypatch.context() as patch:
        for name in ("stage", "create", "move", "delete"):
            patch.setattr(Store, name, guarded(getattr(Store, name)))
        with suppress(Killed):
            work()
    return bool(reached)


def test_an_overlapping_stretch_adds_only_what_is_lacking(root):
    assert [append_clicks(root, *each) for each in ((10, 20), (30, 40), (10, 20), (0, 50))] == [10, 10, 0, 30]
    assert positions(Archive(root)) == list(range(50))
    [span] = Archive(root).cut.sources["clicks/0"].spans
    assert (span.start, span.end, span.rows) == (0, 50, 50)


def test_small_files_are_merged_and_an_earlier_cut_is_still_the_same(root, monkeypatch):
    for number in range(20):
        append_clicks(root, 20 * number, 20 * number + 20)
        if number == 4:
            then = Archive(root).cut
    keep_up(Store(root), None)
    assert len(data_files(root)) == 1
    assert positions(Archive(root, then)) == list(range(100))

    append_clicks(root, 400, 410)
    assert not compact(Store(root))
    set_clock(monkeypatch, writing.now_us() + 2 * HOUR_US)
    assert compact(Store(root)) and len(data_files(root)) == 1
    assert [position for _, position in read_directly(root)] == list(range(410))


def test_a_reader_goes_on_when_its_files_are_merged_under_it(root, monkeypatch):
    monkeypatch.setattr(reading, "_ROWS_AT_ONCE", 100)
    for number in range(16):
        append_clicks(root, 20 * number, 20 * number + 20)
    batches = Archive(root).batches()
    first, _ = next(batches)
    append_clicks(root, 320, 340)
    assert compact(Store(root))
    rest = [position for batch, _ in batches for position in batch.frame["position"]]
    assert rest and [*first.frame["position"], *rest] == list(range(320))


@pytest.mark.parametrize("merging", [False, True])
def test_a_writer_killed_at_any_step_leaves_each_click_once(tmp_path, monkeypatch, merging):
    monkeypatch.setattr(upkeep, "_FAN_IN", 2)
    for step in count():
        root = tmp_path / str(step)
        append_clicks(root, 0, 10), append_clicks(root, 10, 20)
        work = (lambda: compact(Store(root))) if merging else (lambda: append_clicks(root, 20, 30))  # noqa: B023
        if not interrupted(monkeypatch, step, None, work):
            break
        assert positions(Archive(root)) in (list(range(20)), list(range(30)))
        assert len(seen := read_directly(root)) == len(set(seen))
        append_clicks(root, 20, 40)
        assert [position for _, position in read_directly(root)] == list(range(40))
    assert step > 3


@pytest.mark.parametrize("merging", [False, True])
def test_a_writer_frozen_at_any_step_doubles_nothing_when_it_wakes(tmp_path, monkeypatch, merging):
    monkeypatch.setattr(upkeep, "_FAN_IN", 2)

    def others_go_on():
        # So many commits that the manifest that the sleeper is about to make has come and gone.
        for start in range(20, 30):
            append_clicks(root, start, start + 1)
        keep_up(Store(root), None)

    for step in count():
        root = tmp_path / str(step)
        append_clicks(root, 0, 10), append_clicks(root, 10, 20)
        work = (lambda: compact(Store(root))) if merging else (lambda: append_clicks(root, 20, 35))  # noqa: B023
        if not interrupted(monkeypatch, step, others_go_on, work):
            break
        due = list(range(30 if merging else 35))
        assert positions(Archive(root)) == [position for _, position in read_directly(root)] == due
        assert not list(root.glob("_staged/*"))
    assert step > 3


def test_writers_mergers_and_readers_at_once(root, monkeypatch):
    monkeypatch.setattr(upkeep, "_FAN_IN", 2)
    append_clicks(root, 0, 0)
    done = threading.Event()

    def write(partition):
        return sum(append_clicks(root, start, start + 10, partition) for start in range(0, 100, 10))

    def merge():
        while not done.wait(0.01):
            compact(Store(root))

    def read():
        while not done.is_set():
            archive = Archive(root)
            due = sum(span.rows for source in archive.cut.sources.values() for span in source.spans)
            rows = archive.query("clicks")
            assert len(rows) == len(rows.unique(["source", "position"])) == due

    with ThreadPoolExecutor(8) as threads:
        others = [threads.submit(each) for each in (merge, merge, read)]
        try:
            assert sum(threads.map(write, (0, 0, 1, 2))) == 300
        finally:
            done.set()
        [each.result() for each in others]
    assert read_directly(root) == [
        (f"clicks/{each}", position) for each in range(3) for position in range(100)
    ]


def test_a_failed_write_leaves_nothing_behind(root, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    append_clicks(root, 0, 10)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", no_space)
        append_clicks(root, 10, 20)
    assert not list(root.glob("_staged/*")) and append_clicks(root, 10, 20) == 10


def test_retention_deletes_whole_days_and_an_earlier_cut_is_told(root, monkeypatch):
    set_clock(monkeypatch, START_US + 3 * DAY_US)
    append_clicks(root, 0, 4, time_us=lambda position: START_US + position * DAY_US)
    append_clicks(root, 4, 5, time_us=lambda _: START_US + 9999 * DAY_US)
    then = Archive(root).cut
    expire(Store(root), None), expire(Store(root), 3)
    assert Archive(root, then).expired_since_cut_us is None

    expire(Store(root), 1)
    assert positions(Archive(root)) == [2, 3, 4] and len(list(root.glob("clicks/*"))) == 3
    assert Archive(root, then).expired_since_cut_us == (START_US // DAY_US + 2) * DAY_US
    assert Archive(root).expired_since_cut_us is None and append_clicks(root, 0, 4) == 0

    abandoned = root / Store(root).stage(b"what a killed writer left")
    os.utime(abandoned, (START_US / 1e6,) * 2)
    set_clock(monkeypatch, START_US + 5 * DAY_US)
    expire(Store(root), 1)
    assert data_files(root) == [] and not abandoned.exists()


def test_dates_at_random_get_few_files_and_are_all_found(root):
    append_clicks(root, 0, 500, time_us=lambda position: START_US + (position - 250) * 90 * DAY_US)
    assert len(data_files(root)) == 101
    assert positions(Archive(root)) == list(range(500))
    assert read_directly(root, columns="count(*), count(day)") == [(500, 100)]


def test_the_documented_query_reads_the_latest_manifest(root, request):
    page = (request.config.rootpath / "docs/archive.md").read_text()
    query = next(block for block in page.split("```") if "_manifests/" in block and "read_json" in block)
    append_clicks(root, 0, 10), append_clicks(root, 10, 30)
    with duckdb.connect() as connection:
        rows = connection.execute(query.removeprefix("sql").replace("'archive/", f"'{root}/")).fetchall()
    assert rows == [(30,)]


def test_damage_and_newer_formats_are_named(root):
    append_clicks(root, 0, 10)
    data_files(root)[0].write_bytes(b"scribble")
    with pytest.raises(DetectorError, match=r"cannot read its clicks .* restore it from a backup"):
        positions(Archive(root))
    (root / "_manifests/000000000009.json").write_text('{"format": 2, "files": 7}')
    with pytest.raises(UsageError, match="written by a newer release"):
        Archive(root)
