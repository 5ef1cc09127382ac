import json

import polars as pl
import pytest

from detector.archive.reading import Archive
from detector.errors import UsageError
from detector.messages.privacy import Privacy
from detector.review.records import ClickRows, conversion_rows
from detector.settings import load_settings
from tests.archived import add_files, write_events

KEY = {"output.hash_key": "sixteen or more letters"}
START = 1_798_884_000
CLICKS = [
    {
        "timestamp": START + number,
        "ip": (
            ip := f"2001:db8:{number % 4}:7::{number}" if number % 2 else f"203.0.{number % 4}.{number % 9}"
        ),
        "device_id": "00000000-0000-0000-0000-000000000000"
        if number % 5 == 0
        else f"phone-number-{number % 7}",
        "click_id": f"{ip}/{number}",
        "user_agent": "python-requests/2.31" if number % 6 == 0 else "Mozilla/5.0 (X11) Firefox/130.0",
        "referrer": f"https://example.org/?to=ann{number}%40example.org",
        "sub_id": f"ANN{number}@example.org",
        "email": f"ann{number}@example.org",
        "cost": 0.37,
    }
    for number in range(60)
]


def archived(root, tmp_path, **overrides):
    sales = [{"click_id": CLICKS[8]["click_id"], "timestamp": START + 99}]
    files = [write_events(tmp_path / name, rows) for name, rows in (("a.jsonl", CLICKS), ("b.jsonl", sales))]
    return add_files(root, files[:1], files[1:], **{"review.dimensions": "sub_id", **overrides})[1][0]


def everything_in(root):
    files = (path for path in root.rglob("*") if path.is_file())
    texts = (
        pl.read_parquet(each).write_ndjson() if each.suffix == ".parquet" else each.read_text()
        for each in files
    )
    return "".join(texts).lower()


@pytest.mark.parametrize("how", ["drop", "hash"])
def test_no_hidden_value_is_on_disk(root, tmp_path, how):
    telling = ["203.0.", "2001:db8", "phone-number", "ann1", "firefox", "0.37"]
    archived(tmp_path / "plain", tmp_path)
    assert all(text in everything_in(tmp_path / "plain") for text in telling)
    archived(root, tmp_path, **KEY, **{f"output.{how}_fields": "ip,device_id,email,user_agent,cost"})
    assert [text for text in [*telling, "sixteen"] if text in everything_in(root)] == []
    assert Archive(root).hidden.fields["ip"] == {"drop": "dropped", "hash": "hashed"}[how]


def test_hashed_fields_group_and_join_as_the_plain_ones_do(root, tmp_path):
    hiding = {**KEY, "output.hash_fields": "ip,device_id,user_agent"}
    sent, live = archived(root, tmp_path, **hiding)
    [(batch, verdicts)], [sales] = Archive(root).batches(), Archive(root).conversions()
    plain, hidden = (
        ClickRows(load_settings())(*each) for each in ((sent.frame, live), (batch.frame, verdicts))
    )

    for key in ("click", "device", "address", "subnet", "block", "agent"):
        pairs = set(zip(plain[key], hidden[key], strict=True))
        assert len(pairs) == plain[key].n_unique() == hidden[key].n_unique() > 1, key
        assert all((one == 0) == (other == 0) for one, other in pairs), key
    assert hidden["scripts"].equals(plain["scripts"]) and plain["scripts"].any()
    assert conversion_rows(sales)["click"].to_list() == [hidden["click"][8]]
    assert batch.frame["ip"][3] == Privacy(load_settings(None, hiding)).value("ip", CLICKS[3]["ip"])
    assert "203.0" not in json.dumps([reason.entity for why in verdicts.flags.reasons for reason in why])


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        ({}, r"made with output.drop_fields = \[\] and output.hash_fields = \['ip'\]"),
        (
            {"output.hash_fields": "ip", "output.hash_key": "another sixteen letters"},
            "another output.hash_key",
        ),
    ],
)
def test_a_writer_that_would_hide_otherwise_is_refused(root, tmp_path, overrides, complaint):
    archived(root, tmp_path, **KEY, **{"output.hash_fields": "ip"})
    with pytest.raises(UsageError, match=complaint):
        archived(root, tmp_path, **overrides)
