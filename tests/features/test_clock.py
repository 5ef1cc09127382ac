import numpy as np
import polars as pl
import pytest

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
