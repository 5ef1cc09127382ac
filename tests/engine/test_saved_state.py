"""`state-N.snapshot` is what an engine of state version N saved after the first `CUT` clicks of `stream()`.

Version 1 is that of release 0.1.0.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from detector.service.snapshot_file import read_snapshot
from tests.traffic import bots, crowd, engine, judged, mixed, share_flagged

SETTINGS = {"state__memory_mb": 0.25, "training__window_rows": 256, "forest__trees": 20}
CUT = 2600


def stream():
    frame = mixed(crowd(3000, 3600), bots(1, 300, 1500, 3600))
    row = pl.int_range(pl.len())
    return frame.with_columns(click_id=pl.format("{}{}", pl.lit("k" * 30).str.head(row % 30), row))


def snapshot(version):
    return read_snapshot(Path(__file__).with_name(f"state-{version}.snapshot"))


def restored(version):
    judge, saved = engine(**SETTINGS), snapshot(version)
    assert judge.fits(saved.origin.fingerprint)
    judge.restore_state(saved.arrays)
    assert (judge.status().clicks, judge.status().clock_us) == (CUT, saved.origin.clock_us)
    return judge


def unbroken(**settings):
    judge = engine(**SETTINGS | settings)
    judge.process(stream()[:CUT])
    return judge


def hourly_counts(verdicts):
    return [
        why.observed for reasons in verdicts.flags.reasons for why in reasons if why.code == "device_rate"
    ]


@pytest.mark.parametrize("version", [1, 2])
def test_a_known_bot_is_flagged_from_its_next_click_with_its_true_count(version):
    found, rest = restored(version).process(stream()[CUT:]), stream()[CUT:]
    assert (found.category > 1).tolist() == (rest["label"] == "bot").to_list()
    assert hourly_counts(found) == hourly_counts(unbroken().process(rest))
    assert hourly_counts(found)[0] == (stream()[:CUT]["label"] == "bot").sum() + 1


@pytest.mark.parametrize("version", [1, 2])
def test_an_open_incident_goes_on(version):
    [before] = restored(version).close_incidents()
    judge = restored(version)
    flagged = judged(stream()[CUT:], judge)["fraud"].sum()
    [after] = judge.close_incidents()
    assert (after.culprit, after.start_us) == ("device:bot0", before.start_us)
    assert after.clicks == before.clicks + flagged == 200


def repeats(version):
    return judged(stream()[:CUT], restored(version))["codes"].list.contains("repeated_click_id")


def test_every_id_that_it_held_is_still_known():
    # Version 1's ring of 4,096 words had wrapped. An id took its own words, and two more.
    words = (stream()[:CUT]["click_id"].str.len_bytes() + 7) // 8 + 2
    held = words.cum_sum(reverse=True) <= 4096
    assert repeats(1).to_list() == held.to_list()
    assert 800 < held.sum() < CUT
    assert repeats(2)[1:].all()  # the first id is "0", a placeholder


def test_other_counts_and_later_releases_are_refused():
    assert not engine(**SETTINGS, state__placeholder_ids="x").fits(snapshot(1).origin.fingerprint)
    with pytest.raises(ValueError, match="has version 99"):
        engine().restore_state(engine().export_state() | {"version": np.array(99)})


def carried_on(before, **settings):
    judge = engine(**SETTINGS | settings)
    assert judge.fits(before.fingerprint)
    judge.restore_state(before.export_state())
    return judge


@pytest.mark.parametrize(
    "change",
    [
        {"forest__sensitivity": 1.5},
        {"forest__trees": 50, "forest__subsample_size": 64, "forest__seed": 1},
        {"forest__threshold": "fixed", "forest__fixed_score": 0.35},
        {"forest__sensitivity": 1.5, "training__frozen": True},
    ],
)
def test_other_forest_settings_keep_the_counts_and_retrain_at_once(change):
    judge = carried_on(before := unbroken(), **change)
    assert judge.status().model.endswith(f"-{CUT}")
    assert hourly_counts(judge.process(stream()[CUT:])) == hourly_counts(before.process(stream()[CUT:])) != []


def test_a_new_sensitivity_holds_from_the_first_click():
    slow = bots(1, 20, 2900, 3600, device_id="slow", publisher_id=None, ip="9.9.9.9")
    shares = [
        share_flagged(judged(slow, carried_on(unbroken(), forest__sensitivity=s)), "bot") for s in (1, 4)
    ]
    assert shares[0] == 0 < shares[1]


def test_the_forest_can_be_switched_off_and_on_again():
    off = carried_on(unbroken(), forest__enabled=False)
    assert not judged(stream()[CUT:3000], off)["fraud"].any()
    for before in (off, unbroken(forest__enabled=False)):
        assert share_flagged(judged(stream()[3000:], carried_on(before))[1:], "bot") == 1
