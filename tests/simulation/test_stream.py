from datetime import UTC, datetime
from itertools import islice

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from detector.errors import UsageError
from detector.events.batch import FIELDS
from detector.simulation import ATTACKS, CLOSE_CALLS, FRAUD, LOOKALIKES, simulate
from detector.simulation.pace import live
from detector.simulation.people import Span


def run(**options):
    return pl.concat(simulate(**options))


def seconds(frame):
    return (frame["timestamp"][-1] - frame["timestamp"][0]) / 1e6


def test_a_seed_gives_the_same_clicks_and_another_seed_others():
    first = run(seed=5, clicks=3000)
    assert_frame_equal(first, run(seed=5, clicks=3000))
    assert set(first["click_id"]).isdisjoint(run(seed=6, clicks=3000)["click_id"])


def test_a_run_at_another_time_repeats_no_click_id():
    later = run(clicks=2000, start=datetime(2026, 3, 3, 9, tzinfo=UTC))
    assert set(later["click_id"]).isdisjoint(run(clicks=2000)["click_id"])


def test_every_kind_appears_in_time_order_with_all_fields(traffic):
    assert set(traffic["label"]) == {"honest", *LOOKALIKES, *ATTACKS, *CLOSE_CALLS}
    assert traffic["timestamp"].is_sorted()
    assert traffic.select(*FIELDS).schema == FIELDS
    assert traffic.select("timestamp", "ip", "click_id", "cost").null_count().sum_horizontal().item() == 0


@pytest.mark.parametrize(("rate", "hours"), [(1, 48), (100, 0.25), (100_000, 1 / 3600)])
def test_clean_traffic_keeps_the_rate_and_the_length(rate, hours):
    frame = run(rate=rate, hours=hours, attacks="none")
    assert not frame["label"].is_in(FRAUD).any()
    assert seconds(frame) == pytest.approx(hours * 3600, rel=0.01)
    assert frame.height / seconds(frame) == pytest.approx(rate, rel=0.06)


def test_days_have_a_cycle():
    frame = run(rate=0.5, hours=48, attacks="none", lookalikes="none")
    first, second = np.bincount((frame["timestamp"] - frame["timestamp"][0]) // 3_600_000_000).reshape(2, 24)
    assert first.max() > 1.8 * first.min()
    assert np.corrcoef(first, second)[0, 1] > 0.95


@pytest.mark.parametrize("share", [0.03, 0.3])
def test_a_fraud_share_holds_throughout(share):
    frame = run(clicks=60_000, rate=200, fraud_share=share, attacks="blatant")
    assert frame.height == 60_000
    assert frame.height / seconds(frame) == pytest.approx(200, rel=0.1)
    for half in frame.iter_slices(30_000):
        assert half["label"].is_in(FRAUD).mean() == pytest.approx(share, rel=0.15)


def test_only_attacks_named_so_run_from_the_start():
    frame = run(hours=1, rate=5, attacks="reset_farm", from_start="flood", lookalikes="none")
    starts = dict(frame.group_by("label").agg(pl.col("timestamp").min() - frame["timestamp"][0]).rows())
    assert starts.keys() == {"honest", "flood", "reset_farm"}
    assert starts["flood"] < 5e6
    assert starts["reset_farm"] > 500e6


def test_an_endless_run_goes_on_with_new_attackers():
    rounds = list(islice(simulate(hours=0.1, rate=5, attacks="steady_bot", endless=True), 4))
    assert pl.concat(rounds)["timestamp"].is_sorted()
    casts = [set(frame.filter(label="steady_bot")["ip"]) for frame in rounds]
    assert all(casts)
    assert len(set().union(*casts)) == sum(map(len, casts))


def test_a_long_fast_run_comes_in_small_frames():
    frames = islice(simulate(hours=48, rate=100_000, attacks="all", from_start="all"), 2)
    assert [20_000 < frame.height < 150_000 for frame in frames] == [True, True]


def test_ticks_do_not_depend_on_where_slices_are_cut():
    rng = np.random.default_rng(0)
    whole, _ = Span(1000, 2000, rng).ticks(7, actors=5, period_s=20, jitter=1.5)
    parts = [Span(a, b, rng).ticks(7, 5, 20, 1.5)[0] for a, b in ((1000, 1003), (1003, 1500), (1500, 2000))]
    assert len(whole) == pytest.approx(250, abs=8)
    assert sorted(whole) == sorted(np.concatenate(parts))


def test_live_hands_out_each_click_when_it_happens():
    now = [1_800_000_000.0]

    def sleep(span):
        now[0] += span

    frames = list(simulate(clicks=300, rate=50))
    sent = [(now[0], part) for part in live(iter(frames), lambda: now[0], sleep)]
    assert pl.concat(part for _, part in sent)["click_id"].equals(pl.concat(frames)["click_id"])
    waits = np.concatenate([at - part["timestamp"].to_numpy() / 1e6 for at, part in sent])
    assert 0 <= waits.min() <= waits.max() < 0.01
    assert now[0] - 1_800_000_000 == pytest.approx(seconds(pl.concat(frames)), abs=0.01)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"attacks": "flod"}, "no attack is called `flod`.*flood"),
        ({"lookalikes": ["flood"]}, "no look-alike is called `flood`"),
        ({"rate": 0}, "rate"),
        ({"rate": float("nan")}, "rate"),
        ({"hours": -1}, "hours"),
        ({"seed": -1}, "seed"),
        ({"clicks": 0}, "clicks"),
        ({"fraud_share": 30}, "fraud share"),
        ({"fraud_share": 0.1, "attacks": "none"}, "at least one attack"),
        ({"clicks": 5, "endless": True}, "endless"),
    ],
)
def test_bad_options_are_refused_before_any_click(options, complaint):
    with pytest.raises(UsageError, match=complaint):
        simulate(**options)
