import json

import pytest
from kafka import TopicPartition
from prometheus_client import generate_latest

from detector.errors import UsageError
from tests.pipeline import CRAWLER, Pipeline, until

EMAIL = "ann.lee@example.org"
START_MS = 1_798_884_000_000


def events(count, first=0, **fields):
    clicks = (
        {"ts": START_MS + 5000 * n, "ip": "203.0.113.77", "ua": CRAWLER} for n in range(first, first + count)
    )
    return [json.dumps({**click, "publisher_id": "site9", **fields}).encode() for click in clicks]


@pytest.fixture
def pipeline(broker, tmp_path):
    return Pipeline(broker, tmp_path)


def test_a_misspelt_name_is_refused_and_a_rare_one_need_be_seen_only_once(pipeline):
    pipeline.send_values([*events(20), *events(1, 20, user={"email": EMAIL}), *events(20, 21)])
    with pytest.raises(UsageError, match=r"`user.emial`.*41 searched.*Did you mean `user.email`"):
        pipeline.run({"output.drop_fields": "user.emial"})
    assert pipeline.output().records == []
    pipeline.run({"output.drop_fields": "user.email"})

    with pipeline.admin() as admin:
        admin.delete_records({TopicPartition(pipeline.input, 0): 41})
    pipeline.send_values(events(10, 41))
    with pytest.raises(UsageError, match="`phone`"):
        pipeline.run({"output.drop_fields": "user.email,phone"})
    pipeline.run({"output.drop_fields": "user.email"})
    assert len(pipeline.output().flags) == 51


def test_on_an_empty_topic_the_first_clicks_wait_until_the_name_is_seen(pipeline, caplog):
    with pipeline.running({"output.drop_fields": "email"}) as worker:
        until(lambda: worker.metrics.health.ready)
        pipeline.send_values(events(3))
        until(lambda: "Publishing nothing" in caplog.text)
        assert pipeline.output().flags == []
        pipeline.send_values(events(1, 3, email=EMAIL))
        until(lambda: len(pipeline.output().flags) == 4)


def test_nothing_that_the_service_writes_holds_a_hidden_value(pipeline, caplog, tmp_path):
    caplog.set_level("INFO", "detector")
    hiding = {"output.drop_fields": "email,ip,publisher_id", "service.state_dir": tmp_path}
    spelt = {"email": EMAIL, "device_id": EMAIL.upper(), "click_id": None, "url": "/site9?a=203-0-113-77"}
    pipeline.send_values(
        [*events(30, **spelt), *events(1, ts=EMAIL), *events(1, 31, cost=EMAIL, email=EMAIL)]
    )
    worker = pipeline.run(hiding)
    # An hour later, and from the snapshot, the incident closes.
    pipeline.send_values(events(500, 800, ua="Mozilla/5.0", ip="192.0.2.1"))
    pipeline.run(hiding)

    output, [letter] = pipeline.output(), pipeline.dead_letters()
    written = [(record.key(), record.value()) for record in output.records]
    text = str([written, letter.headers(), caplog.text, generate_latest(worker.metrics)]).lower()
    assert not [value for value in ("ann.lee", "113-77", "113.77", "site9") if value in text]
    first = next(key for key, _ in output.of_type["incident"])
    assert output.latest("incident")[first]["status"] == "closed"
