import json

import pytest
from msgspec.structs import replace

from detector.engine.verdicts import Incident
from detector.errors import UsageError
from detector.messages.flags import FlagWriter
from detector.messages.incidents import IncidentWriter, incident_messages
from detector.messages.privacy import Privacy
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


EMAIL = "Ann.Lee@example.org"


@pytest.mark.parametrize("setting", ["output.drop_fields", "output.hash_fields"])
@pytest.mark.parametrize("name", ["user.email", "user"])
def test_a_hidden_field_of_the_event_shows_nowhere(setting, name):
    event = {
        "url": "/r?to=%2Fp%253Fu%253Dann.lee%2540example.org",
        "user": {"email": EMAIL},
        "payload": json.dumps({"to": EMAIL}).replace("@", "\\u0040"),
        "seen": {EMAIL.upper(): [EMAIL]},
    }
    ids = {"click_id": "ann.lee_example.org-1", "device_id": EMAIL.lower(), "campaign_id": f"for {EMAIL}"}
    shown = flag({setting: name}, event=event, entity=f"device:{EMAIL.lower()}", **ids)
    assert "lee" not in json.dumps(shown).lower()
    stand_in = Privacy(load_settings(None, KEY | {setting: name})).named("user.email", EMAIL) or "(hidden)"
    assert (shown["click_id"], shown["culprit"]) == (f"{stand_in}-1", f"device:{stand_in}")


@pytest.mark.parametrize("hidden", [4815162300, "4815162300", 4.8151623e9])
def test_a_hidden_number_is_found_as_text_and_as_a_number(hidden):
    event = {"account": hidden, "copies": [4815162300, 4815162300.0, "u4815162300"], "n": [4815, 1.5, True]}
    shown = flag({"output.drop_fields": "account"}, event=event)
    assert shown["click"] == {"copies": ["(hidden)", "(hidden)", "u(hidden)"], "n": [4815, 1.5, True]}


def test_the_id_of_a_repeated_click_does_not_give_its_address_away():
    shown = flag({"output.drop_fields": "ip"}, verdict="unbillable", entity="click:203_0_113_77-1")
    assert shown["reasons"][0]["entity"] == "click:(hidden)-1"


def test_a_hidden_word_does_not_rename_a_clicks_field():
    event = {"role": "publisher", "publisher_id": "site9"}
    assert flag({"output.drop_fields": "role"}, event=event)["click"] == {"publisher_id": "site9"}


def test_an_event_too_costly_to_search_is_withheld():
    event = {"contacts": [f"person{n}@example.org" for n in range(2000)]}
    shown = flag({"output.drop_fields": "contacts"}, event=event, click_id="person7@example.org/1")
    assert (shown["click"], shown["click_id"]) == (None, "(hidden)/1")


def test_a_culprit_that_spells_a_hidden_value_keeps_one_name_through_a_restart():
    settings, aliases = load_settings(None, {"output.drop_fields": "email"}), {}
    opened = Incident(f"device:{EMAIL}", "opened", START_US, START_US, 10, 1.0, {}, "", {}, 0)
    keys = []
    for incident, click in [
        (opened, {"verdict": "invalid", "device_id": EMAIL, "event": {"email": EMAIL}}),
        (replace(opened, status="closed"), {}),
    ]:
        batch, verdicts = judged([click])
        verdicts.incidents.append(incident)
        keys += [case.incident_id for case in IncidentWriter(settings, aliases).cases(batch, verdicts)]
    assert keys == ["device:(hidden)|2027-01-02T10:00:00.000Z|0"] * 2
    assert aliases == {}


@pytest.mark.parametrize(
    ("cause", "shown"),
    [
        (f"timestamp is not a time: '{IP}'. Set it", "timestamp is not a time: (hidden). Set it"),
        (f'cost is not an amount: "o\'x. {IP}"', "cost is not an amount: (hidden)"),
        (f"no ip or device_id: ip is too long: '{IP}'", "no ip or device_id"),
        (f"not valid Avro: bad symbol {IP}", "not valid Avro"),
        ("no timestamp", "no timestamp"),
    ],
)
def test_a_cause_keeps_its_mend_and_loses_its_value(cause, shown):
    assert Privacy(load_settings(None, {"output.drop_fields": "ip"})).cause(cause) == shown
    assert Privacy(load_settings()).cause(cause) == cause


def test_a_field_can_be_asked_about_by_any_of_its_names():
    names = {"output.drop_fields": "user,placement_id", "output.hash_fields": "ip"}
    privacy = Privacy(load_settings(None, KEY | names))
    assert privacy.named("User.Plan", "gold") is privacy.value("placement_id", "z1") is None
    assert privacy.entity("placement:z1") == "placement:(hidden)"
    assert privacy.named("client_ip", IP) == privacy.named("ip", IP) == privacy.value("ip", IP) != IP
    assert (privacy.named("os", "ios"), privacy.hides("os"), privacy.hides("user.plan")) == (
        "ios",
        False,
        True,
    )
