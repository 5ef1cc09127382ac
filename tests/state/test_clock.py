import numpy as np
import polars as pl
import pytest

from detector.simulation import HONEST, as_batch, simulate
from tests.traffic import START, bots, clicks, crowd, engine, judged, mixed, share_flagged

DAY = 86_400
WILD = {"2099": 72 * 365 * DAY, "1970": -START, "9999": 7972 * 365 * DAY}


@pytest.fixture(scope="module")
def stream():
    return mixed(crowd(8000, 3600), bots(1, 400, 1500, 3600))


@pytest.mark.parametrize("year", WILD)
@pytest.mark.parametrize("position", [0, 5000])
def test_one_wild_date_neither_moves_the_clock_nor_blinds_the_detector(stream, year, position):
    wild = clicks([WILD[year]], "wild", device_id="bot0", ip="9.9.9.9", publisher_id="p40", campaign_id="c1")
    judge = engine()
    result = judged(pl.concat([stream[:position], wild, stream[position:]]), judge)
    assert judge.status().clock_us == stream["timestamp"].max()
    assert (result.filter(pl.col("label") != "wild")["verdict"] != judged(stream)["verdict"]).mean() < 0.002
    assert share_flagged(result, "bot") > 0.9


def test_a_gap_of_days_moves_the_windows(stream):
    judge = engine()
    judge.process(stream)
    later = mixed(crowd(500, 600, begin=3 * DAY), bots(1, 2, 3 * DAY + 100, 3 * DAY + 600))
    assert not judged(later, judge)["fraud"].any()
    assert judge.status().clock_us == later["timestamp"].max()
    assert judge.status().open_incidents == 0


def test_a_run_of_wild_dates_is_recovered_from(stream):
    judge = engine()
    result = judged(
        pl.concat([stream[:5000], crowd(40, 1, begin=WILD["2099"], seed=2), stream[5000:]]), judge
    )
    assert judge.status().clock_us == stream["timestamp"].max()
    assert share_flagged(result, "bot") > 0.9


def test_late_clicks_are_scored_and_counted_at_their_own_times(stream):
    judge = engine()
    judge.process(stream)
    # A phone that was offline delivers eight hours of clicks at once: that is no burst.
    hours = np.sort(np.random.default_rng(0).uniform(-8, 0, 14))
    result = judged(clicks(hours * 3600, device_id="phone", ip="9.9.9.9"), judge)
    assert judge.status().late_clicks == 14
    assert result["score"].is_not_nan().all()
    assert not result["fraud"].any()


def in_runs(count, share):
    """Which clicks come from one server, which sends 20 to 50 at a time."""
    rng, chosen, at = np.random.default_rng(0), np.zeros(count, bool), 0
    while (at := at + int(rng.exponential(35 * (1 - share) / share))) < count:
        chosen[at : (at := at + rng.integers(20, 51))] = True
    return pl.Series(chosen)


def shifted(frame, which, seconds):
    return frame.with_columns(pl.col("timestamp", "impression_time") + which.cast(pl.Int64) * seconds * 10**6)


@pytest.fixture(scope="module")
def simulated():
    raw = pl.concat(simulate(seed=1, hours=4, rate=4))
    return judged(as_batch(raw).frame.with_columns(honest=raw["label"].is_in(HONEST)))


def false_flags_and_recall(result):
    return result.filter("honest")["fraud"].sum(), (result.filter(~pl.col("honest"))["verdict"] > 0).mean()


@pytest.mark.parametrize(
    ("share", "seconds"),
    [(0.1, 10_800), (0.1, DAY), (0.1, WILD["2099"]), (0.1, -10_800), (0.1, -2 * DAY), (0.3, DAY)],
)
def test_a_minority_with_a_wrong_clock_wrongs_nobody_and_is_counted(simulated, share, seconds):
    wrong, judge = in_runs(simulated.height, share), engine()
    result = judged(shifted(simulated, wrong, seconds), judge)
    false_flags, recall = false_flags_and_recall(result.filter(~wrong))
    usual_false_flags, usual_recall = false_flags_and_recall(simulated.filter(~wrong))
    assert false_flags <= 2 * usual_false_flags
    assert recall >= usual_recall - 0.05 > 0.7
    status = judge.status()
    assert status.clock_us == simulated.filter(~wrong)["timestamp"].max()
    assert status.misdated_clicks == pytest.approx(wrong.sum(), rel=0.02)
    assert status.misdated_by_seconds == pytest.approx(seconds, abs=300)


def test_one_run_dated_2099_changes_next_to_nothing(simulated):
    wrong = pl.Series(np.arange(simulated.height) // 20 == 1500)
    result = judged(shifted(simulated, wrong, WILD["2099"]))
    assert (result["verdict"] != simulated["verdict"]).filter(~wrong).sum() <= 2


def test_a_wrong_run_at_the_very_start_is_overruled_and_counted(stream):
    judge = engine()
    judge.process(shifted(stream, pl.Series(np.arange(stream.height) < 50), DAY))
    assert (judge.status().clock_us, judge.status().misdated_clicks) == (stream["timestamp"].max(), 50)


@pytest.mark.parametrize("gap", [600, DAY, 400 * DAY])
def test_a_real_gap_passes_amid_a_wrong_clock(gap):
    frame, judge = pl.concat([crowd(3000, 3600), crowd(1000, 1200, begin=3600 + gap)]), engine()
    wrong = in_runs(frame.height, 0.1)
    judge.process(shifted(frame, wrong, 3 * DAY))
    assert judge.status().clock_us == frame.filter(~wrong)["timestamp"].max()


@pytest.mark.parametrize("interval", [200, 7200])
def test_the_clock_keeps_up_with_a_quiet_stream(interval):
    frame, judge = crowd(1000, 1000 * interval), engine()
    behind = []
    for part in frame.iter_slices(10):
        judge.process(part)
        behind.append((part["timestamp"].max() - judge.status().clock_us) / 1e6)
    assert np.mean(behind[50:]) < 3 * interval
    assert judge.status().misdated_clicks == 0


def test_yesterday_sent_again_does_not_turn_the_clock_back():
    frame, judge = crowd(6000, 2 * DAY).with_columns(click_id=pl.int_range(pl.len()).cast(str)), engine()
    judge.process(pl.concat([frame, frame[:3000]]))
    assert judge.status().clock_us == frame["timestamp"].max()
