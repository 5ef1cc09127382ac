import json

import pytest

from detector.messages.flags import FlagWriter
from detector.settings import Settings
from tests.judged import START_US, judged

SOURCE = {"topic": "clicks", "partition": 3, "offset": 90211}
CLICK = {
    "timestamp": START_US + 120_000,
    "click_id": "k1",
    "device_id": "ab12",
    "publisher_id": "p1",
    "cost": 0.25,
    "verdict": "suspicious",
    "score": 0.81,
    "event": {"id": "k1", "extra": {"kept": [1, 2]}},
}


def write(click, source=SOURCE, **options):
    [(key, value)] = FlagWriter(Settings()).write(*judged([{}, click, {}]), [source], **options)
    return key, value


def flag_id(click, source):
    return json.loads(write(click, source)[1])["flag_id"]


def test_a_flag_says_what_why_and_where():
    key, value = write(CLICK)
    flag = json.loads(value)
    assert key == b"p1"
    assert len(flag.pop("flag_id")) == 32
    assert flag == {
        "type": "flag",
        "schema": 1,
        "click_id": "k1",
        "timestamp": "2027-01-02T10:00:00.120Z",
        "verdict": "suspicious",
        "unbillable": False,
        "category": "sivt",
        "score": 0.81,
        "model": "m1",
        "reasons": [
            {
                "code": "device_rate",
                "entity": "device:ab12",
                "observed": 212,
                "typical": 1,
                "text": "212 clicks; 1 is typical",
            }
        ],
        "culprit": "device:ab12",
        "publisher_id": "p1",
        "campaign_id": None,
        "ip": None,
        "device_id": "ab12",
        "cost": 0.25,
        "currency": None,
        "source": SOURCE,
        "shortened": False,
        "click": CLICK["event"],
    }


def test_a_repeat_is_marked_unbillable_and_may_have_no_score_or_publisher():
    key, value = write({"verdict": "unbillable"})
    flag = json.loads(value)
    assert (key, flag["verdict"], flag["unbillable"], flag["score"]) == (None, "invalid", True, None)


def test_a_batch_without_flags_gives_no_messages():
    assert FlagWriter(Settings()).write(*judged([{}]), []) == []


def test_the_id_follows_position_and_content_but_not_the_verdict():
    same = flag_id(CLICK, SOURCE)
    assert flag_id({**CLICK, "verdict": "invalid", "score": 0.2}, SOURCE) == same
    assert flag_id(CLICK, {**SOURCE, "offset": 1}) != same
    assert flag_id({**CLICK, "event": {"id": "k2"}}, SOURCE) != same


def test_the_id_of_a_line_in_a_file_ignores_its_folder():
    same = flag_id(CLICK, {"file": "a.csv", "line": 7, "row": 5})
    assert flag_id(CLICK, {"file": "/logs/a.csv", "line": 7, "row": 905}) == same
    assert flag_id(CLICK, {"file": "b.csv", "line": 7, "row": 5}) != same


@pytest.mark.parametrize("limit", [1500, 10_000, 100_000])
@pytest.mark.parametrize("field", ["event", "click_id", "device_id", "publisher_id"])
def test_an_oversized_flag_is_shortened_and_keeps_its_id(field, limit):
    huge = "é" * 200_000
    click = {**CLICK, field: {"padding": huge} if field == "event" else huge}
    key, value = write(click, max_bytes=limit)
    flag = json.loads(value)
    assert len(key) + len(value) <= limit
    assert (flag["shortened"], flag["source"], flag["flag_id"]) == (True, SOURCE, flag_id(click, SOURCE))
    assert flag["reasons"][0]["code"] == "device_rate"
    assert (flag["verdict"], flag["unbillable"], flag["score"]) == ("suspicious", False, 0.81)


def test_a_flag_that_fits_is_left_alone():
    assert write(CLICK, max_bytes=10_000) == write(CLICK)
