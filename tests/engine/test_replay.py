"""The same clicks get the same verdicts, however they are cut and wherever the engine is restarted."""

import itertools
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.engine.backfill import judge_all
from detector.engine.verdicts import Verdict
from detector.events.batch import ClickBatch
from detector.simulation import as_batch, simulate
from tests.traffic import bots, crowd, engine, mixed

CLICKS = 6000
QUICK = {"training__warm_up_clicks": 500, "training__window_rows": 512, "training__retrain_seconds": 300}


@cache
def stream():
    """With late, misdated, rejected and skipped rows among the simulated ones."""
    frame = as_batch(pl.concat(simulate(seed=3, clicks=CLICKS, rate=1, attacks="all", fraud_share=0.5))).frame
    row = pl.int_range(pl.len())
    return frame.with_columns(
        pl.col("timestamp") - (row % 97 == 5) * 900_000_000 + (row % 1009 == 0) * 10**15,
        rejection=pl.when(row % 101 == 7).then(pl.lit("unreadable")),
        skipped=row % 103 == 9,
    )


def outcome(cuts, memory_mb, restarts=()):
    judge, rows, flags, incidents = engine(state__memory_mb=memory_mb, **QUICK), [], [], []
    for start, stop in itertools.pairwise(sorted({0, CLICKS, *cuts, *restarts})):
        if start in restarts:
            saved = judge.export_state()
            assert all(isinstance(array, np.ndarray) and array.dtype != object for array in saved.values())
            judge = engine(state__memory_mb=memory_mb, **QUICK)
            judge.restore_state(saved)
        verdicts = judge.process(stream()[start:stop])
        rows += zip(verdicts.verdict, np.nan_to_num(verdicts.score, nan=-1), verdicts.unbillable, strict=True)
        found = verdicts.flags
        flags += zip(found.rows + start, found.reasons, found.models, found.culprits, strict=True)
        incidents += verdicts.incidents
    return rows, flags, incidents + judge.close_incidents(), judge.status()


uncut = cache(lambda memory_mb: outcome((), memory_mb))
positions = st.integers(1, CLICKS - 1)


@settings(max_examples=15)
@given(
    st.lists(positions, max_size=25),
    positions,
    st.lists(positions, max_size=3),
    st.sampled_from([0.01, 0.1, 8]),
)
def test_verdicts_depend_on_neither_cuts_nor_restarts(cuts, singles_from, restarts, memory_mb):
    singles = range(singles_from, min(CLICKS, singles_from + 30))
    assert outcome([*cuts, *singles], memory_mb, restarts) == uncut(memory_mb)


def test_that_stream_exercises_everything():
    rows, _, incidents, status = uncut(0.1)
    assert {verdict for verdict, _, _ in rows} == set(Verdict)
    assert {incident.status for incident in incidents} == {"opened", "updated", "closed"}
    assert min(status.evictions, status.late_clicks, status.retrains) > 20


def test_state_from_other_settings_is_refused():
    small, large = engine(state__memory_mb=1), engine(state__memory_mb=2)
    assert small.fingerprint != large.fingerprint
    assert small.fingerprint == engine(state__memory_mb=1, training__frozen=True).fingerprint
    with pytest.raises(ValueError, match="does not fit"):
        engine(state__memory_mb=1, training__window_rows=512).restore_state(small.export_state())


def scanned(frame, size):
    batches = (ClickBatch(part, None) for part in frame.iter_slices(size))
    return np.concatenate([verdicts.score for _, verdicts in judge_all(engine(), batches)])


def test_in_a_file_the_warm_up_is_scored_too_and_the_rest_is_unchanged():
    frame = mixed(crowd(4000, 3600), bots(1, 300, 0, 3600))
    scores, live = scanned(frame, 700), engine().process(frame).score
    assert np.isnan(live[:2000]).all()
    assert (scores[:2000] >= 0.7).sum() > 100
    np.testing.assert_array_equal(scores[2000:], live[2000:])
    np.testing.assert_array_equal(scores, scanned(frame, 5000))


@pytest.mark.parametrize("honest", [1, 300])
def test_a_file_shorter_than_the_warm_up_trains_on_what_it_has(honest):
    frame = mixed(crowd(honest, 600, clicks_each=1), bots(1, 100, 0, 600))
    flagged = scanned(frame, 64) >= 0.7
    assert flagged[frame["label"] == "bot"].mean() > 0.7
    assert not flagged[frame["label"] == "honest"].any()


def test_records_that_are_no_clicks_are_not_held_without_end():
    others, read = crowd(10).sample(2**16, with_replacement=True).with_columns(skipped=True), []
    frames = [*[others] * 6, crowd(300, 600), *[others] * 20]
    judged = judge_all(engine(), (read.append(frame) or ClickBatch(frame, None) for frame in frames))
    for number, (_, verdicts) in enumerate(judged):
        assert len(read) <= number + 5
        assert np.isnan(verdicts.score).all() == (number != 6)
