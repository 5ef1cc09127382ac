from pathlib import Path

import numpy as np
import pytest

from detector.errors import UsageError
from detector.kafka.topics import Commit
from detector.service import snapshot_file
from detector.service.commit_metadata import read_metadata
from detector.service.snapshot_file import Origin, Snapshot, Unusable, read_snapshot, write_snapshot

SNAPSHOT = Snapshot(
    Origin("fingerprint", "topic id", {0: 12, 5: 2**40}, None),
    {
        "table": np.arange(24, dtype=np.float32).reshape(2, 3, 4),
        "strided": np.arange(12).reshape(3, 4).T,
        "records": np.array([(1, 2.5)], [("key", "<u8"), ("count", "<f4")]),
        "scalar": np.array(7),
        "empty": np.empty((0, 3), np.uint8),
    },
)


def assert_is_the_snapshot(found):
    assert found.origin == SNAPSHOT.origin
    assert found.arrays.keys() == SNAPSHOT.arrays.keys()
    for name, array in SNAPSHOT.arrays.items():
        np.testing.assert_array_equal(found.arrays[name], array, strict=True)


@pytest.fixture
def path(tmp_path):
    write_snapshot(tmp_path / "state", SNAPSHOT)
    return tmp_path / "state"


def test_comes_back_as_written_and_is_private(path):
    assert_is_the_snapshot(read_snapshot(path))
    assert path.stat().st_mode & 0o077 == 0


def test_format_1_still_opens():
    assert_is_the_snapshot(read_snapshot(Path(__file__).with_name("format-1.snapshot")))


def test_no_flipped_bit_or_truncation_gives_a_wrong_state(path):
    data = path.read_bytes()
    for position in range(len(data)):
        path.write_bytes(data[:position])
        with pytest.raises(Unusable):
            read_snapshot(path)
        path.write_bytes(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        try:
            found = read_snapshot(path)
        except Unusable:
            continue
        assert_is_the_snapshot(found)


def test_a_later_format_is_named(path):
    path.write_bytes(path.read_bytes().replace(b"snapshot 1\n", b"snapshot 2\n"))
    with pytest.raises(Unusable, match="has format 2"):
        read_snapshot(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    path.with_name("state.left-by-a-crash.tmp").touch()
    monkeypatch.setattr(snapshot_file.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_snapshot(path, Snapshot(SNAPSHOT.origin, {}))
    assert_is_the_snapshot(read_snapshot(path))
    assert list(path.parent.iterdir()) == [path]


def test_bookmarks_of_version_1_are_read_and_later_ones_refused():
    metadata = read_metadata(Commit(9, '[1,9,"id",6,true,null,[false,null,7,0,"abc",1000,3]]'))
    assert (metadata.offset, metadata.totals.counted, metadata.totals.messages) == (9, 7, 3)
    assert [read_metadata(Commit(9, note)) for note in ("", "another tool", "[1]", "{}")] == [None] * 4
    with pytest.raises(UsageError, match="newer release"):
        read_metadata(Commit(9, '[2,9,"id"]'))
