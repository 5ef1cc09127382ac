import numpy as np
import polars as pl

from detector import Detector
from detector.engine.verdicts import Verdict
from tests.traffic import bots, clicks, crowd, engine, judged, mixed, names


def flood():
    frame = mixed(crowd(4000, 3600), bots(1, 1500, 2400, 3600, campaign_id="c1"))
    return frame.with_columns(click_id=np.array(names("k", range(frame.height))))


def test_each_kind_of_click_has_its_category():
    click = {"timestamp": "2027-01-02T10:00:00.5Z", "click_id": "k1", "device_id": "d"}
    crawler = {**click, "click_id": "k2", "user_agent": "curl/8"}
    found = Detector().process([click, click, crawler, crawler, {"click_id": "k3"}])
    assert found["category"].to_list() == [None, "unbillable", "givt", "unbillable", None]


def test_a_suspicious_double_click_has_broken_no_rule():
    doubles = judged(flood()).filter(
        pl.col("codes").list.contains("double_click"), pl.col("score").is_between(0.7, 1)
    )
    assert doubles.height > 1000
    assert doubles.select("verdict", "category").unique().rows() == [(Verdict.SUSPICIOUS, "sivt")]
    assert (doubles["codes"].list.last() == "double_click").all()


def test_a_copy_is_never_fraud_again_even_with_a_new_time():
    judge, once = engine(), flood()
    assert judged(once, judge)["fraud"].sum() > 1400
    for later_us in (0, 1_500_000):
        again = judged(once.with_columns(pl.col("timestamp", "impression_time") + later_us), judge)
        assert set(again["category"]) == {"unbillable"}
        assert set(again["codes"].explode()) <= {"repeated_click_id", "double_click"}


def test_an_allow_entry_lifts_fraud_only(tmp_path):
    (lists := tmp_path / "lists.toml").write_text('[[allow]]\ndevices = ["bot0", "d"]')
    found = judged(flood(), engine(rules__lists=lists)).filter(label="bot")
    assert {(category, *codes) for category, codes in found.select("category", "codes").rows()} == {
        ("valid",),
        ("unbillable", "double_click"),
    }
    frame = clicks(
        [0.5, 9.5, 20.5, 30.5],
        click_id=list("aabc"),
        device_id=list("ddde"),
        delay=[5, 5, 0.1, 5],
        user_agent="curl/8",
    )
    verdicts = engine(rules__lists=lists).process(frame)
    assert verdicts.category.tolist() == [0, 1, 1, 2]
    assert verdicts.allowed.tolist() == [True, True, True, False]
    taps = clicks(np.arange(9) * 60 + 0.5, device_id="d", delay=0.1)
    assert judged(taps, engine(rules__lists=lists))["codes"].to_list() == [["accidental_tap"]] * 9
