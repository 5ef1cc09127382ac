"""The `finding` message, and what it hides."""

import json

from detector.messages.privacy import Privacy
from detector.messages.wire import encode
from detector.settings import load_settings

EMAIL = "ann.lee@example.org"
CLICK = {"ip": "203.0.113.77", "device_id": EMAIL, "placement_id": f"u={EMAIL}", "country": "DE", "cost": 0.1}


def messages(review, clicks, **options):
    return json.loads(encode(review(clicks, **options).views.findings))


def test_a_finding_has_its_published_shape(review):
    clicks = [{**CLICK, "publisher_id": name, "finding": "address:203.0.113.77"} for name in ("a", "a", None)]
    assert messages(review, clicks, shared=["country"]) == [
        {
            "type": "finding",
            "schema": 1,
            "finding_id": "f0",
            "kind": "address",
            "status": "open",
            "subject": "address:203.0.113.77",
            **dict.fromkeys(("start", "end"), "2027-01-02T10:00:00.000Z"),
            "clicks": 3,
            "cost": 0.3,
            "cost_micros": 300_000,
            "publishers": {
                "a": {"clicks": 2, "cost": 0.2, "cost_micros": 200_000, "blamed": False},
                "": {"clicks": 1, "cost": 0.1, "cost_micros": 100_000, "blamed": False},
            },
            "partners": [],
            "shared": [{"field": "country", "value": "DE", "clicks": 3}],
            "evidence": [
                {
                    "code": "no_conversions",
                    "observed": 0,
                    "expected": 44.3,
                    "text": "None of these clicks converted; 44 would be usual",
                }
            ],
        }
    ]


def test_hidden_values_are_in_no_subject_partner_or_shared_value(review):
    subjects = [f"device:{EMAIL}", "address:203.0.113.77", "publisher:farm", "publisher:partner"]
    clicks = [
        {**CLICK, "publisher_id": name, "finding": subject, "event": {"user": {"email": EMAIL}}}
        for subject, name in zip(subjects, ("farm", "farm", "farm", "partner"), strict=True)
    ]
    settings = {"output.drop_fields": "user.email,ip", "output.hash_fields": "publisher_id,country"}
    settings["output.hash_key"] = "k" * 16
    found = messages(review, clicks, settings=settings, shared=["placement_id", "country", "ip"])
    assert not [
        value for value in ("ann.lee", "113.77", "farm", '"partner"', "DE") if value in json.dumps(found)
    ]
    privacy = Privacy(load_settings(None, settings))
    assert [each["value"] for each in found[0]["shared"]] == ["u=(hidden)", privacy.value("country", "DE")]
    assert found[2]["partners"] == list(found[3]["publishers"]) == [privacy.value("publisher_id", "partner")]
