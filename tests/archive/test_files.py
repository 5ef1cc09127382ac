import gzip
import stat

import msgspec
import numpy as np
import pytest

from detector.archive.cut import Cut
from detector.archive.reading import Archive
from detector.errors import UsageError
from detector.events.batch import ALL_FIELDS
from tests.archived import add_files, read_directly, write_events

START = 1_798_884_000


def clicks(first, last, ids=True):
    return [
        {
            "timestamp": START + 600 * number,
            "ip": f"203.0.113.{number % 200}",
            "user_agent": "Googlebot/2.1" if number % 7 == 0 else "Mozilla/5.0 (X11) Firefox/130.0",
            "publisher_id": f"p{number % 3}",
            "cost": 0.25,
            "sub_id": f"s{number % 2}",
            **({"click_id": f"k{number}"} if ids else {}),
        }
        for number in range(first, last)
    ]


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_clicks_come_back_as_they_were_judged(root, tmp_path):
    file = write_events(tmp_path / "a.jsonl", [*clicks(0, 300), {"timestamp": "never"}])
    added, [(sent, live)] = add_files(root, [file], **{"review.dimensions": "sub_id"})
    [(batch, verdicts)] = Archive(root).batches(dimensions=["sub_id", "other"])

    columns = [*ALL_FIELDS, "kept.sub_id"]
    assert batch.frame.select(columns).equals(sent.frame.select(columns)[:300])
    assert batch.frame["kept.other"].count() == 0
    assert len(verdicts.flags.rows) == 43 and verdicts.flags.reasons == live.flags.reasons
    assert verdicts.flags.culprits == live.flags.culprits
    assert np.array_equal(verdicts.category, live.category[:300])
    assert msgspec.json.decode(batch.events(np.array([5]))[0])["click_id"] == "k5"
    [source] = Archive(root).cut.sources.values()
    assert (added.new["clicks"], source.spans[0].rows, source.spans[0].rejected) == (300, 300, 1)
    days = [str(day) for (day,) in read_directly(root, columns="DISTINCT day")]
    assert days == ["2027-01-02", "2027-01-03", "2027-01-04"]


def test_only_the_owner_can_read_it(root, tmp_path):
    add_files(root, [write_events(tmp_path / "a.jsonl", clicks(0, 300))])
    assert {stat.S_IMODE(path.stat().st_mode) for path in (root, *root.rglob("*"))} == {0o700, 0o600}


@pytest.mark.parametrize("ids", [True, False])
def test_the_same_file_again_changes_nothing_under_any_name_or_packing(root, tmp_path, ids):
    file = write_events(tmp_path / "a.jsonl", clicks(0, 50, ids))
    sold = write_events(tmp_path / "sold.jsonl", [{"click_id": "k3", "timestamp": START + 9000}])
    first, _ = add_files(root, [file], [sold])
    before = contents(root)
    packed = tmp_path / "b.jsonl.gz"
    packed.write_bytes(gzip.compress(file.read_bytes()))
    for again in (file, packed):
        added, _ = add_files(root, [again], [sold])
        assert (added.new, added.known) == ({}, {"clicks": 50, "conversions": 1})
        assert added.sources == first.sources
    assert contents(root) == before


@pytest.mark.parametrize("ids", [True, False])
def test_a_log_that_has_grown_adds_only_its_new_clicks(root, tmp_path, ids):
    add_files(root, [write_events(tmp_path / "a.jsonl", clicks(0, 50, ids))])
    added, _ = add_files(root, [write_events(tmp_path / "a.jsonl", clicks(0, 80, ids))])
    assert (added.new["clicks"], added.known["clicks"]) == (30, 50)
    assert len(read_directly(root)) == len(read_directly(root, columns="DISTINCT epoch(timestamp)")) == 80


def test_like_clicks_without_ids_in_two_servers_logs_are_both_kept(root, tmp_path):
    ours = clicks(0, 50, ids=False)
    theirs = [click if row in (3, 40) else click | {"ip": "192.0.2.1"} for row, click in enumerate(ours)]
    add_files(root, [write_events(tmp_path / "a.jsonl", ours)])
    add_files(root, [write_events(tmp_path / "b.jsonl", theirs)])
    assert len(read_directly(root)) == 100


def test_a_cut_gives_the_same_rows_after_more_has_come(root, tmp_path):
    add_files(root, [write_events(tmp_path / "a.jsonl", clicks(0, 50)[::2])])
    kept, rows = msgspec.json.encode(Archive(root).cut), Archive(root).query("clicks").sort("timestamp")
    sold = write_events(tmp_path / "sold.jsonl", [{"click_id": "k3", "timestamp": START + 9000, "value": 2}])
    add_files(root, [write_events(tmp_path / "b.jsonl", clicks(0, 50)[1::2])], [sold])

    then = Archive(root, msgspec.json.decode(kept, type=Cut))
    assert then.query("clicks").sort("timestamp").equals(rows) and not list(then.conversions())
    assert len(Archive(root).query("clicks")) == 50
    [frame] = Archive(root).conversions()
    assert frame.select("click_id", "timestamp", "value").row(0) == ("k3", (START + 9000) * 10**6, 2)


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    with pytest.raises(UsageError, match="it holds other files, and no archive"):
        add_files(tmp_path, [write_events(tmp_path / "a.jsonl", clicks(0, 5))])
    with pytest.raises(UsageError, match="no archive is there"):
        Archive(tmp_path)
