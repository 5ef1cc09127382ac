"""Floors for detection, on simulated traffic and on real clicks."""

import polars as pl
import pytest

from detector import Detector
from detector.simulation import ATTACKS, HONEST, as_batch, simulate
from tests.traffic import bots, engine, judged, mixed, share_flagged


def run(**scenario):
    frame = pl.concat(simulate(**scenario))
    return judged(as_batch(frame).frame.with_columns(frame["label"]), engine(state__memory_mb=128))


def test_attacks_are_caught_and_the_honest_spared():
    result = run(seed=101, hours=8, rate=10)
    recalls = [(result.filter(label=attack)["verdict"] > 0).mean() for attack in ATTACKS]
    assert sum(recalls) / len(recalls) > 0.88
    assert min(recalls) > 0.5
    honest = result.filter(pl.col("label").is_in(HONEST))
    assert honest["fraud"].mean() < 0.001
    assert honest.group_by("label").agg(pl.mean("fraud"))["fraud"].max() < 0.01


def test_two_clean_days_stay_clean():
    result = run(seed=102, hours=48, rate=2, attacks="none")
    assert max(quarter["fraud"].mean() for quarter in result.iter_slices(result.height // 4 + 1)) < 0.001


def test_an_attack_already_running_is_caught():
    result = run(seed=103, hours=3, rate=10, attacks="none", from_start=["flood", "reset_farm"])[2000:]
    assert share_flagged(result, "flood") > 0.9
    assert share_flagged(result, "reset_farm") > 0.8


@pytest.fixture(scope="module")
def talkingdata(real_data):
    column = pl.col
    return pl.read_csv(real_data / "talkingdata.csv.gz", infer_schema=False).select(
        "ip",
        timestamp=column("click_time").str.to_datetime().dt.epoch("us"),
        device_id=pl.concat_str("ip", "device", "os", separator="+"),
        publisher_id="channel",
        campaign_id="app",
        installed=column("is_attributed") == "1",
    )


def test_suspicious_real_clicks_seldom_install(talkingdata):
    verdict = Detector().process(talkingdata.drop("installed"))["verdict"]
    suspicious, valid = (talkingdata["installed"].filter(verdict == name) for name in ("suspicious", "valid"))
    assert 0.01 < len(suspicious) / len(verdict) < 0.4
    assert suspicious.mean() <= valid.mean() / 4


def test_bots_among_real_clicks_are_found(talkingdata):
    real = talkingdata.drop("installed").with_columns(label=pl.lit("real"))
    planted = bots(5, 200, 0, 180, publisher_id="280").select(real.columns)
    shift = real["timestamp"].max() - planted["timestamp"].max()
    frame = mixed(real, planted.with_columns((pl.col("timestamp") + shift) // 10**6 * 10**6))
    verdict = Detector().process(frame.drop("label"))["verdict"]
    assert (verdict.filter(frame["label"] == "bot") != "valid").mean() > 0.85
