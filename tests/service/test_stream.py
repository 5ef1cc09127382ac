"""Clicks in and messages out, when nothing goes wrong."""

import gzip
import json
import time
from datetime import UTC, datetime

import polars as pl
import pytest

from detector.errors import UsageError
from detector.simulation import json_values
from tests.pipeline import CRAWLER, HOUR_US, metric, until


@pytest.mark.parametrize("key", ["ip", "publisher_id", None])
def test_a_backlog_on_six_partitions_gets_the_verdicts_of_one_ordered_stream(pipeline, clicks, key):
    run = pipeline(6)
    run.send(clicks, key)
    worker = run.run()
    output = run.output()
    assert output.verdicts() == run.undisturbed(clicks)
    assert any(flag["verdict"] == "suspicious" for flag in output.flags)
    output.audit(clicks)
    assert output.of_type["incident"]
    assert all(key.decode() == flag["publisher_id"] for key, flag in output.of_type["flag"])
    assert sum(message["clicks"] for _, message in output.of_type["metrics"]) == len(clicks)
    assert metric(worker, "_clicks_total", verdict="valid") == len(clicks) - len(output.flags)
    assert run.lag() == 0


def test_real_clicks_come_out_as_flags_and_metrics(pipeline, real_data):
    with gzip.open(real_data / "talkingdata.csv.gz") as file:
        rows = pl.read_csv(file.read()).drop("is_attributed", "attributed_time")
    run = pipeline(6)
    run.send_values(rows.write_ndjson().encode().splitlines(), [b"%d" % ip for ip in rows["ip"]])
    run.run({"input.preset": "talkingdata", "state.memory_mb": 64})
    output = run.output()
    assert sum(message["clicks"] for _, message in output.of_type["metrics"]) == 196_723
    assert sum(count for (*_, kind), count in output.totals().items() if kind == "gross") == 196_723
    assert 0 < len(output.flags) < 196_723 / 4
    assert not run.dead_letters()


def test_idle_partitions_hold_nothing_up_and_added_ones_are_read_from_their_start(pipeline, clicks):
    run = pipeline(3)
    with run.running({"service.start": "latest"}) as worker:
        until(lambda: worker.metrics.health.ready)
        run.send(clicks[:1])
        until(lambda: run.output().flags)
        with run.admin() as admin:
            admin.create_partitions({run.input: 5})
            until(lambda: len(admin.describe_topics([run.input])[0]["partitions"]) == 5)
        run.send(clicks[1:3000])
        run.settle()
    output = run.output()
    assert {partition for partition, _ in output.places()} == set(range(5))
    output.audit(clicks[:3000])


def test_exit_at_end_leaves_later_clicks_and_accepts_an_empty_topic(pipeline, clicks, monkeypatch):
    from detector.service.assignment import Assignment

    run = pipeline(2)
    run.run()
    run.send(clicks[:1000])
    work = Assignment.run
    monkeypatch.setattr(Assignment, "run", lambda assignment: (run.send(clicks[1000:1500]), work(assignment)))
    run.run()
    assert run.lag() == 500
    run.output().audit(clicks[:1000])


@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize("start", ["latest", "time"])
def test_clicks_before_the_start_only_warm_up(pipeline, clicks, partitions, start):
    run, earlier, later = pipeline(partitions), clicks[:12_345], clicks[12_345:]
    run.send(earlier)
    if start == "latest":
        run.run({"service.start": "latest"})
        assert not run.output().flags
    else:
        start = datetime.fromtimestamp(later["timestamp"][0] / 1e6, UTC).replace(tzinfo=None).isoformat()
    run.send(later)
    run.run({"service.start": start})
    output = run.output()
    assert output.verdicts() == run.undisturbed(clicks) - run.undisturbed(earlier)
    output.audit(later)


def test_wild_times_do_not_upset_the_merge(pipeline, clicks):
    wild = pl.Series([4_070_908_800 * 10**6, 0] * 3)
    clicks = clicks.with_columns(clicks["timestamp"].clone().scatter([0, 1, 3001, 3002, 9000, 9001], wild))
    run = pipeline(6)
    run.send(clicks, times="iso")
    worker = run.run()
    output = run.output()
    output.audit(clicks)
    assert metric(worker, "late_clicks_total") <= 6
    expected = {click_id for click_id, *_ in run.undisturbed(clicks)}
    assert len(expected ^ {flag["click_id"] for flag in output.flags}) < 0.02 * len(expected)


def test_clicks_for_an_hour_long_closed_are_added_to_its_totals(pipeline, clicks):
    def shifted(part, hours):
        return part.with_columns(pl.col("timestamp", "impression_time") + hours * HOUR_US)

    parts = [
        shifted(clicks[:3000], -9000),
        shifted(clicks[3000:6000], -8800),
        shifted(clicks[6000:6500], -9000),
    ]
    run = pipeline()
    for part in parts:
        run.send(part)
        run.run()
    output = run.output()
    output.audit(pl.concat(parts))
    assert any(totals["part"] for totals in output.latest("totals").values())


def test_lists_are_reloaded_and_a_broken_file_keeps_the_old_ones(pipeline, tmp_path, caplog):
    run, lists = pipeline(), tmp_path / "lists.toml"

    def is_denied(address):
        click_id = str(time.time_ns())
        click = {"timestamp": time.time(), "ip": address, "device_id": click_id, "click_id": click_id}
        run.send_values([json.dumps(click).encode()])
        run.settle()
        return click_id in {flag["click_id"] for flag in run.output().flags}

    lists.write_text('[[deny]]\naddresses = ["203.0.113.1"]\n')
    with run.running({"rules.lists": lists}) as worker:
        assert is_denied("203.0.113.1")
        lists.write_text('[[deny]]\naddresses = ["203.0.113.2"]\n')
        until(lambda: "Reloaded the lists" in caplog.text)
        assert is_denied("203.0.113.2") and not is_denied("203.0.113.1")
        lists.write_text("[[deny")
        until(lambda: metric(worker, "list_reload_failures_total"))
        assert is_denied("203.0.113.2")
    with pytest.raises(UsageError, match=r"lists\.toml"):
        run.run({"rules.lists": lists})


def test_a_transactional_producers_aborted_clicks_are_not_judged(pipeline, clicks):
    from confluent_kafka import Producer

    run = pipeline(2)
    producer = Producer({"bootstrap.servers": run.broker.address, "transactional.id": run.input})
    producer.init_transactions()
    crawlers = clicks.filter(user_agent=CRAWLER).drop("label")
    for part, end in (
        (crawlers[:50], producer.commit_transaction),
        (crawlers[50:], producer.abort_transaction),
    ):
        producer.begin_transaction()
        for value in json_values(part, "epoch"):
            producer.produce(run.input, value)
        producer.flush()
        end()
    until(lambda: run.lag() > len(crawlers))
    run.run()
    run.output().audit(crawlers[:50])
