"""Values from Confluent's serializers on a real topic, and what decoding tells the operator."""

import logging
import threading
import time

import pytest
from confluent_kafka import Producer
from typer.testing import CliRunner

from detector.cli.main import app
from detector.kafka.decoding import SCHEMA_ID_HEADER
from detector.monitoring.health import Health
from detector.service.decoding import RetryingDecoder
from detector.settings.input import InputSettings
from detector.stages import Cancelled
from tests.events.reading import CLICK, fetched
from tests.pipeline import CRAWLER
from tests.registry import serializer, serving

EVENT = {"timestamp": 1772442053000, "ip": "203.0.113.9", "click_id": "", "user_agent": CRAWLER}
FIELDS = [{"name": name, "type": "long" if name == "timestamp" else "string"} for name in EVENT]


@pytest.fixture
def registry():
    with serving() as registry:
        yield registry


def test_the_service_and_check_read_the_same_records(pipeline, broker, registry):
    run = pipeline()
    for number in range(3):  # the same ids, in the default context
        registry.register(f"other{number}", {"type": "record", "name": f"Other{number}", "fields": []})
    for name in ("Click", "View"):
        registry.register(f":.live:{name}", {"type": "record", "name": name, "fields": FIELDS})
    registry.register(f":.live:{run.input}-value", ["Click", "View"], [("Click", "Click"), ("View", "View")])
    messages = [
        serializer(f"{registry.url}/contexts/.live", topic=run.input, in_header=in_header)(
            (name, EVENT | {"click_id": f"{name} {in_header}"})
        )
        for name in ("Click", "View")
        for in_header in (False, True)
    ]
    cut_short = (messages[1][0][:-1], messages[1][1])
    registry.delete(":.live:Click")
    producer = Producer({"bootstrap.servers": broker.address})
    for value, headers in [(b"\0\0\0\1\0junk", []), cut_short, *messages]:
        producer.produce(run.input, value, headers=headers)
    assert producer.flush(30) == 0

    check = ["check", "--bootstrap-servers", broker.address, "--input-topic", run.input]
    check += ["--set", f"input.registry_url={registry.url}"]
    checked = CliRunner().invoke(app, [*check, "--set", "input.filter.avro_record=Click"]).output
    assert "2 clicks, 2 rejected, 2 skipped" in " ".join(checked.split())

    run.run({"input.registry_url": registry.url, "input.filter.avro_record": "Click"})
    assert [flag["click_id"] for flag in run.output().flags] == ["Click False", "Click True"]
    letters = [
        (letter.value(), dict(letter.headers()).get(SCHEMA_ID_HEADER)) for letter in run.dead_letters()
    ]
    assert letters == [(b"\0\0\0\1\0junk", None), (cut_short[0], dict(cut_short[1])[SCHEMA_ID_HEADER])]


class NotingWaits(threading.Event):
    waited = 0

    def wait(self, timeout):
        self.waited += timeout


def test_only_small_batches_with_recurring_garbage_are_held_back(registry, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    cancelled, garbage = NotingWaits(), b"\0\0\0\1\0junk"
    decode = RetryingDecoder(InputSettings(registry_url=registry.url), Health(60), cancelled, "clicks")
    for values in ([garbage], [CLICK], [garbage, *[CLICK] * 5000]):
        decode(fetched(values))
    assert cancelled.waited == 0
    decode(fetched([garbage, CLICK]))
    assert cancelled.waited == 0.5


def test_a_stop_does_not_wait_for_a_long_series_of_requests(registry):
    cancelled = threading.Event()
    decode = RetryingDecoder(InputSettings(registry_url=registry.url), Health(60), cancelled, "clicks")
    registry.interfere = lambda _: cancelled.set() if len(registry.asked) == 5 else None
    with pytest.raises(Cancelled):
        decode(fetched([b"\0" + number.to_bytes(4) for number in range(1, 100)]))
    assert len(registry.asked) == 5


def test_each_cause_of_a_missing_field_is_logged_once(caplog):
    decode = RetryingDecoder(InputSettings(), Health(60), threading.Event(), "clicks")
    with caplog.at_level(logging.WARNING):
        decode(fetched([CLICK | {"cost": "free"}, CLICK | {"cost": "dear"}]))
        decode(fetched([CLICK | {"cost": "free"}, CLICK | {"cost": 1, "imp_ts": "soon"}]))
    assert [message.partition(": ")[2] for message in caplog.messages] == [
        "cost is not an amount",
        "impression_time is not a time",
    ]
