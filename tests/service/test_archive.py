"""The archive holds each committed click and conversion once, whatever happens to the workers."""

import json
import resource
import shutil
import signal
import sys
import time
from pathlib import Path

import polars as pl
import pytest
from kafka import TopicPartition

from detector.archive.reading import Archive
from detector.archive.statements import latest_review
from detector.errors import UsageError
from detector.kafka.writer import Writer
from detector.messages.privacy import Privacy
from detector.service.archiver import Archiver
from tests.archived import audit, read_directly
from tests.pipeline import CRAWLER, metric, until
from tests.settlement.market import detector


@pytest.fixture
def root(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def archiving(pipeline, root):
    def make(partitions=1):
        run = pipeline(partitions)
        run.values |= {"archive.path": root, "archive.write_seconds": 0.1}
        return run

    return make


def conversions_for(run):
    run.values["kafka.conversions_topic"] = topic = run.broker.topic(2)

    def send(events):
        with Writer(run.settings().kafka, topic) as writer:
            writer.write([json.dumps(event).encode() for event in events], None)

    return send


def sales(first, last):
    return [{"click_id": f"k{number}", "timestamp": 1_798_884_000 + number} for number in range(first, last)]


def die_before_writing(run, clicks, monkeypatch, changes=None):
    """Commit these clicks, and archive none of them."""
    with monkeypatch.context() as patch:
        patch.setattr(Archiver, "add", lambda *_: None)
        run.send(clicks)
        run.run(changes)


def test_clicks_and_conversions_are_kept_once_through_restarts(archiving, root, clicks):
    run = archiving(3)
    send = conversions_for(run)
    run.send(clicks[:3000])
    run.send_values([b"garbage"])
    send([*sales(0, 40), {"timestamp": 1}])
    first = run.run({"review.dimensions": "country"})
    run.send(clicks[3000:6000])
    send(sales(40, 60))
    run.run()

    audit(root, clicks[:6000], run.output())
    assert sorted(read_directly(root, "conversions", "click_id")) == sorted((f"k{n}",) for n in range(60))
    assert metric(first, "archived_total", table="clicks") == 3000
    assert metric(first, "rejected_conversions_total") == 1
    archive = Archive(root)
    assert sum(span.rejected for source in archive.cut.of("clicks") for span in source.spans) == 1
    [(batch, _)] = archive.batches(end_us=clicks["timestamp"][3000], dimensions=["country"])
    assert batch.frame["kept.country"].equals(clicks["country"][:3000])


def test_a_review_is_whole_while_the_worker_writes_and_merges_under_it(archiving, root, clicks, monkeypatch):
    monkeypatch.setattr("detector.service.chores._UPKEEP_SECONDS", 0.05)
    monkeypatch.setattr("detector.archive.upkeep._QUIET_US", 0)
    run, sent, with_files = archiving(2), 0, Archive.with_files

    def send(count):
        nonlocal sent
        run.send(clicks[sent : (sent := sent + count)])
        until(lambda: metric(worker, "archived_total", table="clicks") == sent)

    def outdated(archive, table, *arguments):
        """Each read of the clicks begins with files that have just been merged with newer clicks."""
        if table == "clicks":
            known = with_files(archive, table, list)
            send(200)
            until(lambda: not any(Path(each).exists() for each in known))
        return with_files(archive, table, *arguments)

    review, scores = ("review", "--archive", root, "--scores"), root.parent / "scores.csv"
    with run.running() as worker:
        send(3000)
        with monkeypatch.context() as patch:
            patch.setattr(Archive, "with_files", outdated)
            detector(*review, scores)
    assert sent > 3400
    assert pl.read_csv(scores, infer_schema=False)["click_id"].equals(clicks["click_id"][:3000])
    again = root.parent / "again.csv"
    detector(*review, again, "--statement", latest_review(root).statement_id)
    assert again.read_bytes() == scores.read_bytes()
    audit(root, clicks[:sent], run.output())


def test_what_a_dead_worker_committed_is_archived_with_its_published_flags(
    archiving, root, clicks, monkeypatch
):
    run = archiving(2)
    die_before_writing(run, clicks[:9000], monkeypatch)
    assert read_directly(root) == []
    run.send(clicks[9000:10_000])
    # This replay flags other clicks, and would not reach back so far for its own sake.
    run.run({"rules.enabled": False, "forest.sensitivity": 3, "service.rebuild_hours": 0})
    audit(root, clicks[:10_000], run.output())


@pytest.mark.cluster
def test_it_catches_up_with_a_run_that_was_without_it(archiving, root, clicks, tmp_path, caplog):
    run = archiving()
    run.values["service.state_dir"] = tmp_path / "state"
    for first, changes in ((0, {}), (1000, {"archive.path": None}), (2000, {}), (3000, {})):
        run.send(clicks[first : first + 1000])
        run.run(changes)
    assert caplog.text.count("The snapshot is ahead of the archive") == 1
    audit(root, clicks[:4000], run.output())


@pytest.mark.cluster
def test_a_new_group_fills_in_what_came_before_and_doubles_nothing(archiving, root, clicks):
    run = archiving()
    run.send(clicks[:1000])
    run.run({"archive.path": None})
    run.send(clicks[1000:2000])
    run.run()
    [gap] = Archive(root).cut.gaps()
    assert (gap.start, gap.end, gap.from_us) == (0, 1000, None)
    assert clicks["timestamp"][1000] <= gap.to_us <= clicks["timestamp"][1015]
    before = Archive(root).cut

    run.run({"kafka.group_id": run.broker.name(), "kafka.output_topic": run.broker.name()})
    audit(root, clicks[:2000], run.output())
    assert Archive(root, before).query("clicks")["position"].sort().to_list() == list(range(1000, 2000))


@pytest.mark.cluster
def test_clicks_that_kafka_deleted_first_are_a_gap(archiving, root, clicks, monkeypatch, caplog):
    run = archiving()
    run.send(clicks[:1000])
    run.run()
    die_before_writing(run, clicks[1000:2000], monkeypatch)
    with run.admin() as admin:
        admin.delete_records({TopicPartition(run.input, 0): 1500})
    run.run()
    assert "offsets 1000 to 1499 were lost to retention or deleted before they were archived" in caplog.text
    [gap] = Archive(root).cut.gaps()
    assert (gap.start, gap.end, len(read_directly(root))) == (1000, 1500, 1500)
    assert not Archive(root).cut.gaps(start_us=clicks["timestamp"][1600])


@pytest.mark.cluster
def test_an_archive_from_a_backup_is_brought_up_to_date(archiving, root, clicks, tmp_path):
    run = archiving()
    run.send(clicks[:1000])
    run.run()
    shutil.copytree(root, tmp_path / "backup")
    run.send(clicks[1000:2000])
    run.run()
    run.run({"archive.path": tmp_path / "backup"})
    audit(tmp_path / "backup", clicks[:2000], run.output())


def test_conversions_that_do_not_fit_the_mapping_are_not_passed_over(archiving, root):
    run = archiving()
    conversions_for(run)([{"ref": f"k{number}", "timestamp": 1_798_884_000} for number in range(30)])
    with pytest.raises(UsageError, match=r"30 of 30 records .* --set input\.conversion_map\.click_id="):
        run.run()
    run.run({"input.conversion_map.click_id": "ref"})
    assert len(read_directly(root, "conversions")) == 30


@pytest.mark.cluster
def test_conversions_go_on_past_what_is_filtered_out_and_a_little_garbage(archiving, root):
    run = archiving()
    send = conversions_for(run)
    with run.running({"input.conversion_filter.status": "approved"}) as worker:
        send([sale | {"status": "pending"} for sale in sales(0, 30)])
        until(lambda: Archive(root).cut.of("conversions"))
        send([{"status": "approved"}])
        time.sleep(1)
        send([sale | {"status": "approved"} for sale in sales(30, 33)])
        until(lambda: metric(worker, "rejected_conversions_total") == 1)
        until(lambda: len(read_directly(root, "conversions")) == 3)


def test_conversions_need_an_archive_and_a_topic(archiving):
    run = archiving()
    with pytest.raises(UsageError, match="--conversions-topic needs --archive"):
        run.run({"kafka.conversions_topic": "sales", "archive.path": None})
    with pytest.raises(UsageError, match="there is no topic `no-sales`"):
        run.run({"kafka.conversions_topic": "no-sales"})


@pytest.mark.cluster
@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_pauses_the_worker_and_loses_nothing(archiving, root, clicks):
    run = archiving()
    worker = run.spawn()
    run.send(clicks[:1000])
    until(lambda: len(read_directly(root)) == 1000)
    # Its log still fits, and a file of clicks does not.
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (16_000, resource.RLIM_INFINITY))
    run.send(clicks[1000:5000])
    until(lambda: worker.is_in("waiting"))
    run.send(clicks[5000:9000])
    time.sleep(5)
    assert run.lag() >= 4000 and "cannot write to the archive (File too large)" in worker.log
    assert (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (200, 503)
    assert 'part="clicks"} 1.0' in worker.get("/metrics")[1]

    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    run.settle()
    until(lambda: worker.get("/readyz")[0] == 200)
    assert 'part="clicks"} 0.0' in worker.get("/metrics")[1]
    worker.stop()
    assert worker.log.count("Taking `") == 1 and not list(root.glob("_staged/*"))
    audit(root, clicks[:9000], run.output())


@pytest.mark.cluster
def test_a_frozen_worker_that_wakes_with_unwritten_clicks_doubles_none(archiving, root, clicks):
    run = archiving(2)
    send = conversions_for(run)
    frozen = run.spawn(changes={"archive.write_seconds": 3600})
    for first in (0, 3000):
        run.send(clicks[first : first + 3000])
        send(sales(first, first + 50))
        run.settle()
    time.sleep(1)
    frozen.process.send_signal(signal.SIGSTOP)
    assert len(read_directly(root)) < 6000
    run.send(clicks[6000:9000])
    send(sales(6000, 6050))
    run.run()
    frozen.process.send_signal(signal.SIGCONT)
    until(lambda: frozen.log.count("Active after") == 2)
    frozen.stop()
    audit(root, clicks[:9000], run.output())
    assert (
        len(read_directly(root, "conversions"))
        == len(read_directly(root, "conversions", "DISTINCT click_id"))
        == 150
    )


@pytest.mark.cluster
def test_hidden_fields_reach_the_disk_as_flags_show_them_even_from_a_successor(
    archiving, root, clicks, monkeypatch
):
    run = archiving()
    run.values |= {"output.hash_fields": "ip", "output.drop_fields": "device_id", "output.hash_key": "k" * 16}
    conversions_for(run)([{"click_id": clicks["click_id"][5], "timestamp": 1_798_884_000}, {"timestamp": 1}])
    die_before_writing(run, clicks[:1000], monkeypatch)
    run.send(clicks[1000:2000])
    run.send_values([b"garbage"])
    run.run()

    hashed = [Privacy(run.settings()).value("ip", ip) for ip in clicks["ip"][:2000]]
    audit(root, clicks[:2000].with_columns(ip=pl.Series(hashed)), run.output())
    rows = Archive(root).query("clicks").sort("position")
    assert Archive(root).query("conversions")["click_key"].to_list() == [rows["click_key"][5]]
    text = rows.write_ndjson()
    assert not [each for each in {*clicks["ip"][:2000], *clicks["device_id"][:2000]} if each and each in text]


@pytest.mark.cluster
def test_a_batch_that_takes_several_transactions_is_archived_whole(archiving, root, clicks):
    run = archiving(3)
    crawlers = clicks.with_columns(user_agent=pl.lit(CRAWLER))
    run.send(crawlers)
    run.run()
    audit(root, crawlers, run.output())
