"""Reasons and incidents."""

import numpy as np
import polars as pl
import pytest

from detector.engine.verdicts import THRESHOLD, Verdict
from detector.signals.catalogue import REASONS
from tests.traffic import bots, crowd, engine, mixed, names

HOUR = 3600


def test_every_reason_has_a_code_of_its_own_and_a_sentence():
    assert len({signal.code for signal in REASONS}) == len(REASONS)
    assert all("{" not in signal.text.format(observed=12.0, typical=1.0, detail=3.0) for signal in REASONS)


def test_a_quoted_count_can_be_checked_against_the_log():
    frame = mixed(crowd(10_000, 3 * HOUR), bots(1, 500, HOUR, 3 * HOUR))
    verdicts, times = engine().process(frame), frame.filter(label="bot")["timestamp"].to_numpy()
    np.testing.assert_array_equal(verdicts.score[verdicts.verdict == Verdict.SUSPICIOUS] >= THRESHOLD, True)
    checked = 0
    for row, reasons in zip(verdicts.flags.rows, verdicts.flags.reasons, strict=True):
        for reason in (reason for reason in reasons if reason.code == "device_rate"):
            now = frame["timestamp"][int(row)]
            last_hour, last_45_minutes = (
                ((times <= now) & (times >= now - s * 10**6)).sum() for s in (3600, 2700)
            )
            assert last_45_minutes <= reason.observed <= last_hour
            assert (reason.entity, reason.typical) == ("device:bot0", 1)
            assert (
                reason.text == f"At least {reason.observed:.0f} clicks in 1 h from this device; 1 is typical"
            )
            checked += 1
    assert checked > 400


rng = np.random.default_rng(0)
CULPRITS = {
    "device:bot0": bots(1, 500, HOUR, 2 * HOUR),
    "address:9.9.9.9": bots(2000, 1, HOUR, 2 * HOUR, ip="9.9.9.9", device_id=names("new", range(2000))),
    "publisher:p40": bots(200, 50, HOUR, 2 * HOUR),
    "campaign:c30": bots(
        50, 30, HOUR, 2 * HOUR, campaign_id="c30", publisher_id=names("p", rng.integers(60, size=1500))
    ),
    "network:": bots(
        100, 150, HOUR, 2 * HOUR, campaign_id=None, publisher_id=names("p", rng.integers(60, size=15_000))
    ),
}


@pytest.mark.parametrize("culprit", CULPRITS)
def test_an_attack_is_one_incident_that_opens_grows_and_closes(culprit):
    frame = mixed(crowd(60_000, 5 * HOUR), CULPRITS[culprit])
    verdicts = engine().process(frame)
    flagged = ((verdicts.verdict > 0) & ~verdicts.unbillable).sum()
    closed = [incident for incident in verdicts.incidents if incident.status == "closed"]
    main = max(closed, key=lambda incident: incident.clicks)
    assert main.culprit.startswith(culprit)
    assert 0.9 * flagged <= main.clicks <= sum(incident.clicks for incident in closed) <= flagged
    assert len(closed) <= 4
    assert main.cost == pytest.approx(0.1 * main.clicks)
    assert sum(main.reasons.values()) == main.clicks
    statuses = [incident.status for incident in verdicts.incidents if incident.serial == main.serial]
    assert statuses == ["opened", *["updated"] * (len(statuses) - 2), "closed"]
    assert len(statuses) > 5


def test_unbillable_clicks_open_no_incident():
    frame = crowd(500, 60).with_columns(click_id=pl.lit("same"), publisher_id=pl.lit("p1"))
    verdicts = engine().process(frame)
    assert verdicts.unbillable.sum() == 499
    assert verdicts.incidents == []
