import dataclasses
import math
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import prometheus_client
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from detector.archive.statements import Summary
from detector.engine.verdicts import Flags, Reason, Status, Verdict, Verdicts
from detector.monitoring import catalogue
from detector.monitoring.health import Phase
from detector.monitoring.metrics import Histogram, Metrics
from detector.monitoring.publishers import KEPT_PER_MINUTE, TopPublishers
from detector.monitoring.reviews import review_gauges
from detector.settings import load_settings
from tests.broker import require

STATUS = Status(
    clock_us=100_000_000,
    clicks=9000,
    late_clicks=7,
    warm_up_left=0,
    model="m",
    model_trained_us=40_000_000,
    retrains=3,
    refused_models=1,
    window_fill=0.5,
    state_entries=10,
    state_bytes=1024,
    evictions=2,
    open_incidents=1,
    repeat_horizon_seconds=86_400,
)


def new_metrics(overrides=None):
    metrics = Metrics(load_settings(overrides=overrides), "live", clock=lambda: 1000.0)
    metrics.health.phase = Phase.ACTIVE
    return metrics


def commit(metrics, clicks, sent_ms=999_960):
    """Each click is (verdict, publisher, cost, reason code)."""
    verdict, publishers, costs, codes = zip(*clicks, strict=True)
    frame = pl.DataFrame([publishers, costs], {"publisher_id": pl.String, "cost": pl.Float64}, orient="col")
    rows = np.flatnonzero([code is not None for code in codes])
    reasons = [[Reason(codes[row], "device:secret-device", 2, 1, "")] for row in rows]
    scores = [{Verdict.VALID: 0.42, Verdict.SUSPICIOUS: 0.8}.get(each, math.nan) for each in verdict]
    verdicts = Verdicts(
        verdict=np.array(verdict, np.uint8),
        score=np.array(scores, np.float32),
        unbillable=np.array([code == "double_click" for code in codes]),
        allowed=np.zeros(len(clicks), bool),
        flags=Flags(rows, reasons, [None] * len(rows), [None] * len(rows)),
        incidents=[],
    )
    metrics.committed(frame, verdicts, np.full(len(clicks), sent_ms))


def scrape(metrics, name):
    """A metric's values by their last label, as read back from the text that Prometheus gets."""
    families = text_string_to_metric_families(prometheus_client.generate_latest(metrics).decode())
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    assert all(sample.labels.pop("consumer_group") == "live" for sample in samples)
    return {next(iter(sample.labels.values()), None): sample.value for sample in samples}


MIXED = [
    (Verdict.VALID, "a", 1.0, None),
    (Verdict.SUSPICIOUS, "a", 2.0, "device_rate"),
    (Verdict.SUSPICIOUS, None, None, "device_rate"),
    (Verdict.INVALID, "b", 4.0, "double_click"),
    (Verdict.REJECTED, None, None, None),
]


def test_a_batch_is_counted():
    metrics = new_metrics()
    commit(metrics, MIXED)
    assert scrape(metrics, "detector_clicks_total") == {
        "valid": 1, "suspicious": 2, "invalid": 1, "rejected": 1, "skipped": 0,
    }  # fmt: skip
    assert scrape(metrics, "detector_click_cost_total")["suspicious"] == 2
    assert scrape(metrics, "detector_flags_total")["device_rate"] == 2
    assert scrape(metrics, "detector_unbillable_cost_total") == {None: 4}
    assert scrape(metrics, "detector_publisher_flagged_clicks") == {"a": 1, "(none)": 1}
    assert scrape(metrics, "detector_score_count") == {None: 3}
    latency = scrape(metrics, "detector_latency_seconds_bucket")
    assert (latency["0.03"], latency["0.05"]) == (0, 5)


@pytest.mark.parametrize("cost", [-5.0, math.nan, 1e308, None])
def test_a_wild_cost_spoils_no_counter(cost):
    metrics = new_metrics()
    commit(metrics, [(Verdict.VALID, "a", 1.0, None), (Verdict.VALID, "a", cost, None)])
    assert scrape(metrics, "detector_click_cost_total")["valid"] == 1


def test_a_record_without_a_timestamp_has_no_latency():
    metrics = new_metrics()
    commit(metrics, MIXED, sent_ms=-1)
    assert scrape(metrics, "detector_latency_seconds_count") == {None: 0}


def test_a_replay_adds_to_no_counter():
    metrics = new_metrics()
    metrics.restored(STATUS)
    metrics.progressed(dataclasses.replace(STATUS, retrains=5))
    metrics.restored(dataclasses.replace(STATUS, retrains=40))
    metrics.progressed(dataclasses.replace(STATUS, retrains=41))
    assert scrape(metrics, "detector_retrains_total") == {None: 3}
    assert scrape(metrics, "detector_late_clicks_total") == {None: 0}


def test_a_standby_shows_no_figures_of_the_active_worker():
    metrics = new_metrics()
    metrics.progressed(STATUS)
    metrics.set_lag({0: 5, 1: 0})
    names = ["detector_active", "detector_lag_records", "detector_model_age_seconds"]
    assert [scrape(metrics, name) for name in names] == [{None: 1}, {"0": 5, "1": 0}, {None: 60}]
    metrics.health.phase = Phase.STANDBY
    assert [scrape(metrics, name) for name in names] == [{None: 0}, {}, {}]


def test_a_frozen_model_cannot_be_stale():
    assert scrape(new_metrics({"training.frozen": True}), "detector_retrain_interval_seconds") == {}
    assert scrape(new_metrics(), "detector_retrain_interval_seconds")


def test_publisher_series_are_bounded_and_their_text_stays_text():
    metrics = new_metrics({"monitoring.top_publishers": 3})
    odd = 'a"} 1\nforged{x="\\'
    crowd = [(Verdict.SUSPICIOUS, f"p{n}" * 200, 1.0, "device_rate") for n in range(5000)]
    commit(metrics, crowd + [(Verdict.SUSPICIOUS, odd, 1.0, "device_rate")] * 9)
    series = scrape(metrics, "detector_publisher_flagged_clicks")
    assert len(series) == 3
    assert series[odd] == 9
    assert max(map(len, series)) == 100


def test_publishers_are_forgotten_when_old_or_least():
    now = 0
    publishers = TopPublishers(load_settings(), lambda: now)
    publishers.add([("old", 1.0)] * 2 + [(str(n), 0.0) for n in range(5000)])
    assert len(publishers.top(10_000)) == KEPT_PER_MINUTE
    now = 14 * 60
    publishers.add([("new", 0.5)] * 3)
    assert publishers.top(2) == [("new", 3, 1.5), ("old", 2, 2.0)]
    now = 15 * 60
    assert publishers.top(2) == [("new", 3, 1.5)]


@given(st.lists(st.floats(0, 1e4) | st.sampled_from(catalogue.LATENCY.buckets)))
def test_the_histogram_agrees_with_the_library(values):
    ours = Histogram(catalogue.LATENCY.buckets)
    ours.observe(np.array([*values, math.nan]))
    theirs = prometheus_client.Histogram("h", "", buckets=catalogue.LATENCY.buckets, registry=None)
    for value in values:
        theirs.observe(value)
    samples = theirs.collect()[0].samples
    assert ours.buckets() == [(each.labels["le"], each.value) for each in samples if each.name == "h_bucket"]
    assert ours.sum == pytest.approx(sum(values))


REVIEW = Summary(
    statement_id="2027-01-02-ab",
    made_us=2,
    start_us=0,
    end_us=1,
    findings={"ring": 1},
    holds=1,
    held_micros=5,
    clicks={"gross": 3},
    cost_micros={"gross": 9},
    adjusted_micros=0,
    gaps=0,
)


def test_promtool_finds_nothing_wrong_and_no_device_is_named():
    metrics = new_metrics()
    commit(metrics, MIXED)
    metrics.progressed(STATUS)
    metrics.set_lag({0: 5})
    metrics.set_review(review_gauges(REVIEW))
    with metrics.timing("read"):
        pass
    assert all(family.samples for family in metrics.collect())
    text = prometheus_client.generate_latest(metrics)
    checked = subprocess.run([require("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")
    assert b"secret-device" not in text


def test_the_docs_list_every_metric():
    page = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    assert catalogue.table() in page, "paste the output of: python -m detector.monitoring.catalogue"


def test_a_wrong_clock_and_a_short_memory_are_counted_and_logged_once_an_hour(caplog):
    now = 0
    metrics = Metrics(load_settings(), "live", clock=lambda: now)
    metrics.health.phase = Phase.ACTIVE
    metrics.restored(replace(STATUS, misdated_clicks=5))
    for now, count in ((0, 5), (1, 25), (60, 45), (4000, 55)):  # noqa: B007
        troubles = {"misdated_clicks": count, "misdated_by_seconds": 10_800, "forgotten_ids": count - 5}
        metrics.progressed(replace(STATUS, repeat_horizon_seconds=7300, **troubles))
    assert [line.split(" dated")[0] for line in caplog.messages[::2]] == ["20 clicks were", "30 clicks were"]
    assert "3 hours ahead" in caplog.messages[0]
    assert ["last 2 hours of click ids" in line for line in caplog.messages[1::2]] == [True, True]
    assert scrape(metrics, "detector_misdated_clicks_total") == {None: 50}
    assert scrape(metrics, "detector_forgotten_click_ids_total") == {None: 50}
    assert scrape(metrics, "detector_repeat_horizon_seconds") == {None: 7300}
