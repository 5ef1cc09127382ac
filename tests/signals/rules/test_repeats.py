import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.events.spans import text_spans
from detector.settings import Settings
from detector.state import click_ids
from detector.state.arrays import State
from detector.state.siphash import digest_texts
from tests.traffic import START, clicks, engine, names

DAY = 86_400


def stream(first, count, rate=700):
    numbers = np.arange(first, first + count)
    return clicks(numbers / rate, click_id=names("k", numbers), ip="9.9.9.9")


def rules(**settings):
    return engine(state__memory_mb=1, forest__enabled=False, **settings)


def repeated(judge, frame):
    return judge.process(frame).unbillable


def look_up(ids, digests, timestamps_us):
    """With digests chosen by the test."""
    found = np.zeros(len(digests), bool)
    memory = ids._progress, ids._marks, ids._index, ids._digests, ids._stamps
    click_ids._find(*memory, digests, timestamps_us, DAY, found, np.zeros(len(digests), np.float32))
    return found


@pytest.mark.skipif(sys.hash_info.algorithm != "siphash13", reason="this Python hashes otherwise")
def test_the_digest_is_siphash_as_python_computes_it():
    texts = [("aé" * 40)[:length] for length in range(1, 50)]
    code = f"print(*(hash(text.encode()) for text in {texts!a}))"
    expected = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "0"})
    unkeyed, keyed = np.empty((2, len(texts)), np.int64)
    with text_spans(pl.Series(texts)) as spans:
        digest_texts(np.array([0, 0]), *spans, unkeyed)
        digest_texts(np.array([0, 1]), *spans, keyed)
    assert unkeyed.tolist() == list(map(int, expected.split()))
    assert not (keyed == unkeyed).any()


def test_each_state_has_a_key_of_its_own():
    first, second = rules(), rules()
    assert not repeated(first, stream(0, 1)).any() | repeated(second, stream(0, 1)).any()
    assert (first.export_state()["click_ids.digests"] != second.export_state()["click_ids.digests"]).any()


def test_five_million_ids_are_remembered_by_default():
    ids, count = click_ids.ClickIds(State(), Settings().state.id_capacity, DAY), 5_000_000
    digests = np.random.default_rng(0).integers(-(2**63), 2**63, 6_000_000)
    times = START * 10**6 + np.arange(len(digests)) * 1400
    assert not look_up(ids, digests, times).any()
    assert look_up(ids, digests, times)[-count:].all()


@given(st.lists(st.integers(1, 120), min_size=1, max_size=400), st.integers(1, 70), st.booleans())
def test_it_remembers_exactly_the_latest_ids_even_if_all_share_a_bucket(numbers, capacity, crowded):
    digests = np.array(numbers) * (1 if crowded else 0x2545F4914F6CDD1D)
    latest, expected = [], []
    for number in numbers:
        expected.append(number in latest)
        latest = latest if expected[-1] else [*latest, number][-capacity:]
    times = (START + np.arange(len(numbers))) * 10**6
    assert look_up(click_ids.ClickIds(State(), capacity, DAY), digests, times).tolist() == expected


@pytest.mark.parametrize("rate", [0.5, 700])
def test_copies_of_forgotten_clicks_do_not_push_out_the_rest(rate):
    judge, once = rules(state__click_ids=3000), stream(0, 10_000, rate)
    assert not repeated(judge, once).any()
    for _ in range(2):
        assert repeated(judge, once).tolist() == [False] * 7000 + [True] * 3000
    assert judge.status().repeat_horizon_seconds == pytest.approx(3000 / rate, abs=0.2)
    later = stream(10_000, 2000, rate)
    assert repeated(judge, pl.concat([later, later])).tolist() == [False] * 2000 + [True] * 2000


@pytest.mark.parametrize("ahead", [500, 72 * 365 * DAY])
def test_a_fast_clock_does_not_stop_ids_being_remembered(ahead):
    row = pl.int_range(pl.len())
    skew = (row % 300 >= 270).cast(pl.Int64) * ahead * 10**6 - (row % 7 == 3) * 20 * 10**6
    judge, once = rules(state__click_ids=3000), stream(0, 10_000, 5).with_columns(pl.col("timestamp") + skew)
    judge.process(once)
    assert repeated(judge, once[-3000:]).all()


def test_only_ids_lost_within_the_horizon_are_counted():
    for horizon, forgotten, left in ((100, 0, 100), (DAY, 700, 300)):
        judge = rules(state__click_ids=300, rules__repeat_seconds=horizon)
        judge.process(stream(0, 1000, rate=1))
        assert (judge.status().forgotten_ids, judge.status().repeat_horizon_seconds) == (forgotten, left)


def test_an_earlier_use_of_an_id_does_not_replace_the_later():
    frame = clicks([0, 2 * DAY, 0, 2 * DAY], click_id="k", ip="9.9.9.9")
    filler = clicks([2 * DAY] * 5, click_id=names("f", range(5)), ip="9.9.9.9")
    assert repeated(rules(), pl.concat([frame[:1], filler, frame[1:]]))[-1]


@pytest.mark.parametrize(("capacity", "kept"), [(200, 200), (500, 500), (5000, 500)])
def test_a_restart_keeps_the_latest_ids_whatever_the_new_size(capacity, kept):
    before, after = rules(state__click_ids=500), rules(state__click_ids=capacity, rules__repeat_seconds=9999)
    before.process(stream(0, 1234, rate=1))
    assert after.fits(before.fingerprint)
    after.restore_state(before.export_state())
    assert repeated(after, stream(0, 1234, rate=1)).tolist() == [False] * (1234 - kept) + [True] * kept
