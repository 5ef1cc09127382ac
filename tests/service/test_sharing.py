"""Workers that divide the partitions."""

from contextlib import ExitStack

import polars as pl
import pytest

from detector.errors import UsageError
from tests.pipeline import metric, until

SHARED = {"service.share_partitions": True}


def test_workers_joining_and_leaving_under_load_lose_and_double_nothing(pipeline, clicks):
    run, parts = pipeline(6), clicks.iter_slices(2500)
    with ExitStack() as stack:
        workers = []
        for _ in range(3):
            run.send(next(parts))
            workers.append(stack.enter_context(run.running(SHARED)))
            until(lambda: workers[-1].metrics.health.ready)
        killed = run.spawn("--share-partitions")
        until(lambda: killed.is_in("active"))
        run.send(next(parts))
        run.settle()
        assert all(metric(worker, "detector_clicks_total") for worker in workers)
        for leave in (killed.kill, workers[0].stop, workers[1].stop):
            run.send(next(parts))
            leave()
            run.settle()
        run.send(next(parts))
        run.settle()
    run.output().audit(clicks)


@pytest.mark.parametrize("key", ["ip", "device_id", "subnet"])
def test_a_stream_keyed_by_sender_is_accepted(pipeline, clicks, key):
    run = pipeline(4)
    run.send(clicks.with_columns(subnet=pl.col("ip").str.replace(r"\.\d+$", "")), key)
    run.run(SHARED)
    assert run.lag() == 0


@pytest.mark.parametrize(
    ("key", "why"),
    [
        ("publisher_id", "keyed by publisher"),
        ("click_id", "keyed by click id"),
        ("country", None),
        (None, "that clicked twice are in several partitions"),
    ],
)
def test_any_other_stream_is_refused_with_the_reason(pipeline, clicks, key, why):
    run = pipeline(4)
    if key == "country":
        clicks = clicks.with_columns(country=(pl.int_range(pl.len()) % 50).cast(str))
    run.send(clicks, key)
    with pytest.raises(
        UsageError, match=f"needs clicks keyed by address, subnet or device.*{why or 'several'}"
    ):
        run.run(SHARED)
    assert run.lag() == len(clicks)


def test_a_topic_that_starts_empty_is_checked_before_its_clicks_are_committed(pipeline, clicks):
    run = pipeline(4)
    worker = run.spawn("--share-partitions")
    until(lambda: worker.is_in("active"))
    run.send(clicks, "publisher_id")
    assert worker.process.wait(60) == 2
    assert "keyed by publisher" in worker.log
    assert not run.output().flags


def test_workers_that_disagree_about_sharing_are_told_so(pipeline):
    run = pipeline(2)
    with run.running() as worker:
        until(lambda: worker.metrics.health.ready)
        with pytest.raises(UsageError, match="--share-partitions or none"):
            run.run({**SHARED, "service.session_seconds": 0.5})
