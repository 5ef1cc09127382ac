import json

import pytest

from detector.engine.verdicts import Incident
from detector.errors import UsageError
from detector.messages.flags import FlagWriter
from detector.messages.incidents import IncidentWriter, incident_messages
from detector.settings import load_settings
from tests.judged import START_US, judged

IP = "203.0.113.77"
KEY = {"output.hash_key": "sixteen or more characters"}


def flag(settings, **click):
    click = {"verdict": "suspicious", "ip": IP, "entity": f"address:{IP}", "publisher_id": "site9", **click}
    [(key, value)] = FlagWriter(load_settings(None, KEY | settings)).write(*judged([click]), [{"offset": 1}])
    return {**json.loads(value), "key": key and key.decode()}


def incidents(settings, *culprits):
    found = [
        Incident(
            culprit, "opened", START_US, START_US, 10, 1.0, {"device_rate": 10}, "", {"site9": 10}, serial
        )
        for serial, culprit in enumerate(culprits)
    ]
    messages = incident_messages(map(IncidentWriter(load_settings(None, KEY | settings)).describe, found))
    return {key.decode(): json.loads(value) for key, value in messages}


def test_an_incident_is_keyed_by_culprit_and_start():
    [(key, incident)] = incidents({}, "device:ab12").items()
    assert key == incident["incident_id"] == "device:ab12|2027-01-02T10:00:00.000Z"
    assert (incident["type"], incident["clicks"], incident["publishers"]) == ("incident", 10, {"site9": 10})


@pytest.mark.parametrize("setting", ["output.drop_fields", "output.hash_fields"])
@pytest.mark.parametrize("entity", [f"address:{IP}", "subnet:203.0.113.0/24", f"device:~{IP}+a1b2c3"])
@pytest.mark.parametrize(
    ("name", "mapping", "event"),
    [
        ("ip", {}, {"IP Address": IP}),
        ("IP Address", {}, {"ip_address": IP}),
        ("ip", {"input.map.ip": "from.host"}, {"from": {"host": IP}}),
        ("from", {"input.map.ip": "from.host"}, {"from": {"host": IP}}),
        ("context.ip", {"input.preset": "segment"}, {"context.ip": IP}),
        ("ip", {}, {"ip": IP, "hops": [{"via": f"{IP}, 10.0.0.1"}], "url": f"/c?from={IP}", "seen": {IP: 1}}),
    ],
)
def test_a_hidden_address_shows_nowhere(setting, entity, name, mapping, event):
    settings = {setting: name, **mapping}
    published = [flag(settings, entity=entity, event=event, click_id=f"{IP}-1"), incidents(settings, entity)]
    assert "203.0.113" not in json.dumps(published)


def test_a_device_joined_from_a_hidden_field_is_hidden_too():
    click = {"ip": "19", "device_id": "19+1+13", "entity": "device:19+1+13", "event": {"ip": 19, "app": 19}}
    shown = flag({"output.drop_fields": "ip", "input.preset": "talkingdata"}, **click)
    assert (shown["device_id"], shown["culprit"], shown["click"]) == (None, "device:(hidden)", {"app": 19})


def test_one_value_has_one_hash_everywhere_and_another_under_another_key():
    settings = {"output.hash_fields": "ip"}
    shown = flag(settings, event={"ip": IP})
    [incident] = incidents(settings, f"address:{IP}").values()
    assert shown["ip"] == shown["click"]["ip"]
    assert shown["reasons"][0]["entity"] == incident["culprit"] == f"address:{shown['ip']}"
    assert flag({**settings, "output.hash_key": "another secret, as long"})["ip"] != shown["ip"]


def test_other_fields_are_kept_as_they_were_sent():
    event = {"user": {"email": "a@b.example", "tier": 1.5}, "items": [{"email": "x", "id": 2**70}]}
    shown = flag({"output.drop_fields": "email"}, event=event)
    assert (shown["ip"], shown["click"]) == (IP, {"user": {"tier": 1.5}, "items": [{"id": 2**70}]})


def test_the_flag_id_tells_nothing_of_a_dropped_value():
    ids = {flag({"output.drop_fields": "ip"}, ip=ip)["flag_id"] for ip in (IP, "192.0.2.1")}
    assert len(ids) == 1


def test_incidents_with_dropped_culprits_keep_separate_keys():
    assert len(incidents({"output.drop_fields": "ip"}, "address:192.0.2.1", "address:192.0.2.2")) == 2


def test_a_hidden_publisher_is_hidden_in_keys():
    settings = {"output.hash_fields": "publisher_id"}
    assert "site9" not in json.dumps([flag(settings), incidents(settings, "publisher:site9")])


def test_hashing_without_a_key_is_refused():
    with pytest.raises(UsageError, match="DETECTOR_OUTPUT__HASH_KEY"):
        load_settings(None, {"output.hash_fields": "ip"})


@pytest.mark.parametrize("text", ["ip, email", '["ip", "email"]'])
def test_the_environment_can_list_fields(monkeypatch, text):
    monkeypatch.setenv("DETECTOR_OUTPUT__DROP_FIELDS", text)
    assert load_settings().output.drop_fields == ("ip", "email")
