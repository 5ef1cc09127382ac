import logging

import pytest
from msgspec.structs import replace

from detector.errors import UsageError
from detector.messages.incidents import IncidentMessage
from detector.notifications import IncidentWatch, Notice, Notifier, notifier
from detector.settings import load_settings
from tests.webhook import SECRET, webhook

START = "2027-01-02T10:00:00.000Z"
CASE = IncidentMessage(
    1, f"device:a|{START}", "device:a", "opened", START, START, 9, 20.0, {}, "Too fast", {"p7": 9}
)


def settings_for(*urls):
    return load_settings(overrides={"notify.urls": " ".join(urls), "notify.min_cost": 50})


def test_every_receiver_gets_each_notice_once_even_if_it_is_named_twice():
    with webhook() as first, webhook() as second:
        sender = Notifier(settings_for(first.url, second.url, first.url))
        sender.send(Notice("title", "<b>body</b>"))
        sender.close()
    for each in (first, second):
        assert [(sent["title"], sent["message"]) for sent in each.received] == [("title", "<b>body</b>")]
    assert (sender.sent, sender.failed) == (2, 0)


def test_a_receiver_that_hangs_holds_up_neither_the_caller_nor_the_others(monkeypatch):
    monkeypatch.setattr(notifier, "_PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(notifier, "_MOST_WAITING", 3)
    with webhook() as dead, webhook() as alive:
        dead.awake.clear()
        sender = Notifier(settings_for(dead.url, alive.url))
        for number in range(3):
            sender.send(Notice("title", str(number)))
        sender.close()
        assert ([sent["message"] for sent in alive.received], dead.received) == (["0", "1", "2"], [])
        for _ in range(10):
            sender.receivers[0].send(Notice("title", "more"))
        assert sender.failed == 9
        dead.awake.set()
        monkeypatch.undo()
        sender.close()


def test_no_log_error_or_setting_shows_a_url(caplog):
    caplog.set_level(logging.DEBUG)
    with webhook() as refusing:
        refusing.status = 500
        settings = settings_for(refusing.url)
        sender = Notifier(settings)
        sender.send(Notice("title", "body"))
        sender.close()
    with pytest.raises(UsageError, match="number 2 is no URL") as refused:
        Notifier(settings_for(refusing.url, f"nothing://{SECRET}"))
    assert "did not reach receiver 1 (JSON)" in caplog.text
    assert SECRET not in f"{caplog.text}{refused.value}{settings!r}{settings.model_dump_json()}"


def test_an_incident_is_told_once_when_it_passes_the_threshold_even_across_a_restart():
    settings, told = settings_for("json://127.0.0.1"), {}
    assert IncidentWatch(settings, told).notices([CASE]) == []
    [notice] = IncidentWatch(settings, told).notices([replace(CASE, cost=cost) for cost in (60.0, 70.0)])
    assert notice.title == "Click fraud under way: 60.00 so far, device:a"
    assert "On: p7\nToo fast" in notice.body
    assert IncidentWatch(settings, told).notices([replace(CASE, cost=80.0, status="closed")]) == []
    assert not told
