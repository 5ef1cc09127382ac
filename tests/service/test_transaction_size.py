"""Transactions that are divided to fit, under a real quota and through failures."""

import itertools

import polars as pl
import pytest
from kafka import errors

from detector.kafka.sending import BatchProducer
from tests.broker import set_producer_quota
from tests.pipeline import CRAWLER, metric, until

QUOTA = 512 << 10


def all_flagged(clicks):
    return clicks.with_columns(user_agent=pl.lit(CRAWLER))


def test_a_divided_batch_loses_and_doubles_nothing_when_a_part_fails(pipeline, clicks, monkeypatch):
    def fail_now_and_then(producer, *arguments):
        if next(turns) in (4, 9):
            raise errors.KafkaTimeoutError("no answer")
        commit(producer, *arguments)

    commit, turns = BatchProducer.commit, itertools.count()
    monkeypatch.setattr(BatchProducer, "commit", fail_now_and_then)
    for name in ("_FIRST_BYTES", "_MOST_BYTES"):
        monkeypatch.setattr(f"detector.service.transaction_size.{name}", 100_000)
    run, clicks = pipeline(3), all_flagged(clicks[:1500])
    for part in clicks.iter_slices(500):
        run.send(part)
        run.send_values([b"garbage"] * 10)
    worker = run.run()
    assert next(turns) > 12 and metric(worker, "recoveries_total") == 3
    assert metric(worker, "detector_clicks_total") == 1530 and len(run.dead_letters()) == 30
    assert metric(worker, "detector_flags_total") == 1500
    run.output().audit(clicks)


@pytest.mark.cluster
def test_a_snapshot_is_taken_though_no_assignment_lasts_its_interval(pipeline, clicks, monkeypatch, tmp_path):
    def fail_with_new_clicks(producer, topic, commits, membership):
        if commits[0].offset > 1000:
            raise errors.KafkaTimeoutError("no answer")
        commit(producer, topic, commits, membership)

    run, commit = pipeline(), BatchProducer.commit
    run.send(clicks[:1000])
    run.run()
    run.send(clicks[1000:2000])
    monkeypatch.setattr(BatchProducer, "commit", fail_with_new_clicks)
    with run.running({"service.state_dir": tmp_path, "service.snapshot_seconds": 4}) as worker:
        until(lambda: metric(worker, "snapshots_total"))
        assert metric(worker, "recoveries_total") > 1
        monkeypatch.undo()
        run.settle()
    run.output().audit(clicks[:2000])


@pytest.mark.cluster
@pytest.mark.parametrize("first_bytes", [None, 64 << 20], ids=["from the start", "after a timeout"])
def test_a_flagged_backlog_commits_under_a_quota(pipeline, clicks, caplog, monkeypatch, first_bytes):
    run, clicks = pipeline(), all_flagged(clicks if first_bytes else clicks[:14_000])
    if first_bytes:
        monkeypatch.setattr("detector.service.transaction_size._FIRST_BYTES", first_bytes)
    set_producer_quota(run.broker, client := run.broker.name("client"), QUOTA)
    run.send(clicks)
    with run.running({"kafka.options.client_id": client}) as worker:
        run.settle(300)
    assert "throttling the output" in caplog.text and metric(worker, "throttled_seconds_total") > 5
    assert metric(worker, "recoveries_total") == 1 + bool(first_bytes)
    run.output().audit(clicks)


@pytest.mark.cluster
def test_a_stop_under_a_quota_leaves_the_backlog_for_the_next_start(pipeline, clicks, tmp_path):
    run, clicks, state = pipeline(), all_flagged(clicks), {"service.state_dir": tmp_path}
    set_producer_quota(run.broker, client := run.broker.name("client"), QUOTA // 2)
    run.send(clicks)
    with run.running({"kafka.options.client_id": client, **state}) as worker:
        until(lambda: metric(worker, "throttled_seconds_total"), 120)
    assert run.lag() > 0
    run.output().audit(clicks[: len(clicks) - run.lag()])
    run.run(state)
    run.output().audit(clicks)
