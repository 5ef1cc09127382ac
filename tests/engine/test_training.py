import numpy as np
import polars as pl
import pytest

from detector.engine.training import Trainer
from detector.engine.window import Sample
from detector.errors import UsageError
from detector.settings.detection import ForestSettings
from detector.signals.catalogue import SIGNALS
from detector.signals.device_rate import device_rate
from tests.traffic import addresses, bots, clicks, crowd, engine, judged, mixed, names, share_flagged

HOUR = 3600


def test_the_warm_up_is_counted_in_clicks():
    judge, frame = engine(training__warm_up_clicks=300), crowd(400, 60)
    assert np.isnan(judge.process(frame[:299]).score).all()
    assert (judge.status().warm_up_left, judge.status().model) == (1, None)
    assert np.isnan(judge.process(frame[299:]).score).tolist() == [True] + [False] * 100
    assert judge.status().warm_up_left == 0


def test_without_the_forest_there_is_no_score():
    result = judged(mixed(crowd(3000), bots(1, 200, 5000, 7000)), engine(forest__enabled=False))
    assert result["score"].is_nan().all()
    assert not result["fraud"].any()


def test_a_flood_is_caught_to_its_end():
    flood = bots(100, 150, 2 * HOUR, 3 * HOUR, publisher_id=None)
    caught = judged(mixed(crowd(90_000, 3 * HOUR), flood)).filter(label="bot")["fraud"]
    assert caught[-len(caught) // 4 :].mean() >= caught[len(caught) // 4 : len(caught) // 2].mean() > 0.95


def test_a_slow_ramp_does_not_become_normal():
    rng = np.random.default_rng(0)
    bot = rng.integers(40, size=20_000)
    seconds = np.sort(12 * HOUR * rng.random(20_000) ** 0.4)
    ramp = clicks(seconds, "bot", device_id=names("bot", bot), ip=addresses(bot + 9_000_000))
    result = judged(mixed(crowd(60_000, 12 * HOUR), ramp))
    assert result.filter(label="bot")["fraud"][-10_000:].all()


def test_honest_drift_is_followed():
    # Over twelve hours the same people all come to click twenty times an hour.
    rates = [min(20, 1.3**hour) for hour in range(16)]
    frame = pl.concat(crowd(int(500 * n), HOUR, begin=h * HOUR, clicks_each=n) for h, n in enumerate(rates))
    judge = engine()
    assert judged(frame, judge)["fraud"].mean() < 0.001
    assert judge.learner.model.scaling.median[SIGNALS.index(device_rate)] > 3


def test_a_frozen_model_stays():
    judge = engine(training__frozen=True)
    judge.process(crowd(20_000))
    assert (judge.status().retrains, judge.status().model.split("-")[1]) == (1, "2000")


def test_a_known_good_file_replaces_the_warm_up(tmp_path):
    crowd(5000).select("timestamp", "ip", "device_id").write_csv(tmp_path / "good.csv")
    judge = engine(training__known_good=tmp_path / "good.csv", training__window_seconds=HOUR)
    first = judge.status().model
    assert share_flagged(judged(bots(1, 200, 0, 600), judge), "bot") > 0.85
    judge.process(crowd(5000, 3000, begin=600))
    assert judge.status().model == first
    judge.process(crowd(5000, 3000, begin=3600))
    assert judge.status().model != first
    with pytest.raises(UsageError, match=r"absent\.csv"):
        engine(training__known_good=tmp_path / "absent.csv")


def test_sensitivity_moves_the_line():
    frame = mixed(crowd(6000), bots(2, 80, 3600, 7200, publisher_id=None))
    caught = [share_flagged(judged(frame, engine(forest__sensitivity=s)), "bot") for s in (0.5, 1, 2)]
    assert caught[0] + 0.05 < caught[1] < caught[2] - 0.05


@pytest.mark.parametrize("threshold", ["two-means", "fixed"])
def test_other_thresholds(threshold):
    frame = mixed(crowd(6000), bots(1, 1000, 3600, 7200))
    result = judged(frame, engine(forest__threshold=threshold))
    assert share_flagged(result, "bot") > 0.8
    assert share_flagged(result, "honest") < 0.01
    assert (result["fraud"] != judged(frame)["fraud"]).any() or threshold == "two-means"


def window(strength):
    rng = np.random.default_rng(0)
    columns = [rng.exponential(strength * signal.limit / 4, 1000).astype(np.float32) for signal in SIGNALS]
    return Sample(columns, np.ones(1000, np.float32))


def test_a_suddenly_blind_model_is_refused_until_the_change_has_lasted():
    trainer = Trainer(ForestSettings())
    ruling = trainer.train(window(0.1), 1, 0.0, None, refusals=0)
    assert trainer.train(window(0.12), 2, 0.0, ruling, refusals=0)
    assert trainer.train(window(1.0), 2, 0.0, ruling, refusals=0) is None
    assert trainer.train(window(1.0), 2, 0.0, ruling, refusals=20)


def test_a_suddenly_harsh_model_is_refused():
    ruling = Trainer(ForestSettings()).train(window(1.0), 1, 0.0, None, refusals=0)
    harsh = Trainer(ForestSettings(threshold="fixed", fixed_score=0.01))
    assert harsh.train(window(1.0), 2, 0.0, ruling, refusals=0) is None


def test_a_bot_is_caught_amid_far_more_devices_than_the_tables_hold():
    judge = engine(state__memory_mb=1)
    result = judged(mixed(crowd(100_000, HOUR, clicks_each=0.1), bots(1, 300, 1200, HOUR)), judge)
    assert judge.status().evictions > 500_000
    assert share_flagged(result, "bot") > 0.85
    assert share_flagged(result, "honest") < 0.001
