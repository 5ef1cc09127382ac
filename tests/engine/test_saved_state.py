"""`state-1.snapshot` is what release 0.1.0 saved after the first `CUT` clicks of `stream()`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from detector.service.snapshot_file import read_snapshot
from tests.traffic import bots, crowd, engine, judged, mixed

SETTINGS = {"state__memory_mb": 0.25, "training__window_rows": 256, "forest__trees": 20}
CUT = 2600


def stream():
    frame = mixed(crowd(3000, 3600), bots(1, 300, 1500, 3600))
    row = pl.int_range(pl.len())
    return frame.with_columns(click_id=pl.format("{}{}", pl.lit("k" * 30).str.head(row % 30), row))


@pytest.fixture(scope="module")
def saved():
    return read_snapshot(Path(__file__).with_name("state-1.snapshot"))


def restored(saved):
    judge = engine(**SETTINGS)
    assert judge.fits(saved.origin.fingerprint)
    judge.restore_state(saved.arrays)
    return judge


def test_it_carries_on_as_if_it_had_never_stopped(saved):
    judge, unbroken = restored(saved), engine(**SETTINGS)
    unbroken.process(stream()[:CUT])
    assert (judge.status().clicks, judge.status().clock_us) == (CUT, saved.origin.clock_us)
    assert judge.status().model == unbroken.status().model
    found, expected = judge.process(stream()[CUT:]), unbroken.process(stream()[CUT:])
    np.testing.assert_array_equal(found.score, expected.score)
    assert found.flags.reasons == expected.flags.reasons
    assert len(found.flags.rows) > 50
    assert judge.close_incidents() == unbroken.close_incidents() != []


def test_every_id_that_it_held_is_still_known(saved):
    # Its ring of 4,096 words had wrapped. An id took its own words, and two more.
    words = (stream()[:CUT]["click_id"].str.len_bytes() + 7) // 8 + 2
    held = words.cum_sum(reverse=True) <= 4096
    codes = judged(stream()[:CUT], restored(saved))["codes"]
    assert codes.list.contains("repeated_click_id").to_list() == held.to_list()
    assert 800 < held.sum() < CUT


def test_other_settings_and_later_releases_are_still_refused(saved):
    assert not engine(**SETTINGS, forest__seed=1).fits(saved.origin.fingerprint)
    with pytest.raises(ValueError, match="has version 99"):
        engine().restore_state(engine().export_state() | {"version": np.array(99)})
