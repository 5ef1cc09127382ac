import json
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.messages.totals import Ledger
from detector.settings import Settings, load_settings
from tests.judged import HOUR_US, START_US, judged

KINDS = {"valid": "net", "invalid": "invalid", "suspicious": "suspicious", "unbillable": "unbillable"}


def add(ledger, clicks, part=None):
    batch, verdicts = judged(clicks)
    ledger.add(batch.frame, verdicts, part)


def published(ledger, position=""):
    return {key.decode(): json.loads(value) for key, value in ledger.changed(position)}


def test_totals_keep_unbillable_clicks_apart_and_leave_out_what_is_no_click():
    ledger = Ledger(Settings())
    verdicts = ["valid"] * 3 + ["invalid", "suspicious", "suspicious", "unbillable", "rejected", "skipped"]
    scores = {"valid": 0.7, "suspicious": 0.71}
    add(ledger, [{"publisher_id": "p", "cost": 0.1, "verdict": v, "score": scores.get(v)} for v in verdicts])
    [(key, totals)] = published(ledger).items()
    assert key == "p|2027-01-02T10:00:00.000Z"
    assert totals["clicks"] == {"gross": 7, "invalid": 1, "suspicious": 2, "unbillable": 1, "net": 3}
    assert totals["cost"] == {"gross": 0.7, "invalid": 0.1, "suspicious": 0.2, "unbillable": 0.1, "net": 0.3}
    assert totals["scores"] == [0] * 13 + [3, 2] + [0] * 5
    assert published(ledger) == {}


clicks = st.fixed_dictionaries(
    {
        "publisher_id": st.sampled_from(["a", "b", None]),
        "timestamp": st.integers(START_US - HOUR_US, START_US + HOUR_US),
        "cost": st.none() | st.decimals(-5, 10**6, places=6),
        "verdict": st.sampled_from(list(KINDS)),
    }
)


@given(st.lists(st.tuples(st.lists(clicks, max_size=6), st.booleans(), st.booleans()), max_size=8))
def test_totals_are_exact_wherever_batches_publications_and_restarts_fall(steps):
    ledger, topic, expected = Ledger(Settings()), {}, {}
    for batch, publish, restart in steps:
        add(ledger, [{**click, "cost": click["cost"] and float(click["cost"])} for click in batch])
        for click in batch:
            key = (click["publisher_id"], np.datetime64(click["timestamp"], "us").astype("M8[h]"))
            key += (KINDS[click["verdict"]],)
            count, cost = expected.get(key, (0, 0))
            expected[key] = (count + 1, cost + (click["cost"] or Decimal()) * 10**6)
        if publish or restart:
            topic |= published(ledger)
        if restart:
            ledger = Ledger(Settings())
            ledger.load([json.dumps(totals).encode() for totals in topic.values()], [None])
    topic |= published(ledger)
    assert expected == {
        (totals["publisher_id"], np.datetime64(totals["hour"][:13]), kind): (
            count,
            totals["cost_micros"][kind],
        )
        for totals in topic.values()
        for kind, count in totals["clicks"].items()
        if count and kind != "gross"
    }


def test_enormous_costs_do_not_overflow():
    ledger = Ledger(Settings())
    add(ledger, [{"cost": 1e300}] * 20)
    ledger.load([value for _, value in ledger.changed()], [None])
    add(ledger, [{}])
    assert [totals["cost_micros"]["gross"] for totals in published(ledger).values()] == [20 * 10**18]


def test_partitions_are_totalled_under_keys_of_their_own():
    ledger = Ledger(Settings())
    add(ledger, [{"verdict": "rejected"}, {}, {}], "partition-1")
    add(ledger, [{}], "partition-2")
    parts = {totals["part"]: totals["clicks"]["gross"] for totals in published(ledger).values()}
    assert parts == {"partition-1": 2, "partition-2": 1}
    heir = Ledger(Settings())
    heir.load([value for _, value in ledger.changed(everything=True)], ["partition-2"])
    assert (len(heir), heir.changed()) == (1, [])


def test_a_click_for_a_closed_hour_adds_a_part_and_overwrites_nothing():
    ledger = Ledger(Settings())
    add(ledger, [{}] * 5)
    ledger.close_before(START_US + HOUR_US)
    topic = published(ledger)
    for position in ("7", "8"):
        add(ledger, [{}])
        topic |= published(ledger, position)
    assert published(ledger) == {}
    parts = {totals["part"]: totals["clicks"]["gross"] for totals in topic.values()}
    assert parts == {None: 5, "late-7": 1, "late-8": 1}
    assert len(ledger) == 0


def test_dropped_publishers_are_totalled_together():
    ledger = Ledger(load_settings(None, {"output.drop_fields": "publisher_id"}))
    add(ledger, [{"publisher_id": "a"}, {"publisher_id": "b"}])
    assert [(t["publisher_id"], t["clicks"]["gross"]) for t in published(ledger).values()] == [(None, 2)]


@pytest.mark.parametrize(("part", "prefix"), [(None, ""), ("x", "x-")])
def test_each_currency_has_totals_of_its_own_that_outlast_a_restart(part, prefix):
    batch, verdicts = judged([{"publisher_id": "p", "cost": cost} for cost in (1.0, 150.0, 2.0, 0.5)])
    frame = batch.frame.with_columns(currency=pl.Series(["$", "¥", "$", None]))
    first, second = Ledger(Settings()), Ledger(Settings())
    first.add(frame, verdicts, part)
    second.load([value for _, value in first.changed()], {part})
    second.add(frame, verdicts, part)
    assert {
        each["part"]: (each["currency"], each["cost"]["gross"]) for each in published(second).values()
    } == {
        f"{prefix}in-$": ("$", 6),
        f"{prefix}in-¥": ("¥", 300),
        part: (None, 1),
    }
