"""Each signal catches what it is for, and spares the honest traffic that resembles it."""

import numpy as np
import polars as pl
import pytest

from detector.signals.catalogue import SIGNALS
from tests.traffic import addresses, bots, clicks, crowd, engine, judged, mixed, names, share_flagged

HOUR = 3600
rng = np.random.default_rng(5)


@pytest.fixture(scope="module")
def background():
    return crowd(40_000, 5 * HOUR)


def like(template, label="bot", **fields):
    return template.with_columns(
        label=pl.lit(label),
        **{k: pl.Series(v) if np.ndim(v) else pl.lit(v, pl.String) for k, v in fields.items()},
    )


def strangers(count, begin, end, seed=3):
    return like(
        crowd(count, end - begin, begin=begin, seed=seed),
        device_id=names("new", range(count)),
        ip=addresses(np.arange(count) + 5_000_000),
    )


def anywhere(count):
    return names("p", rng.integers(60, size=count))


ATTACKS = {
    "device_burst": bots(10, 40, 2 * HOUR, 2 * HOUR + 40, publisher_id=None, campaign_id=None),
    "device_rate": bots(2, 300, 2 * HOUR, 4 * HOUR),
    "device_persistence": bots(1, 1000, 0, 45 * HOUR, publisher_id=None),
    "device_cadence": clicks(2 * HOUR + 400.0 * np.arange(27), "bot", device_id="timer", ip="9.9.9.9"),
    "device_volley": like(bots(1, 7, 2 * HOUR, 2 * HOUR + 0.2), campaign_id=names("c", range(7))),
    "device_disguise": bots(
        1, 50, 2 * HOUR, 5 * HOUR, ip=addresses(np.arange(50) + 7_000_000), publisher_id=anywhere(50)
    ),
    "device_campaign": bots(1, 55, 2 * HOUR, 5 * HOUR, campaign_id="c30"),
    "device_pursuit": bots(1, 15, 2 * HOUR, 5 * HOUR, campaign_id="c30", publisher_id=anywhere(15)),
    "address_repetition": bots(5, 40, 0, 5 * HOUR, ip="9.9.9.9"),
    "address_churn": like(strangers(300, 2 * HOUR, 3 * HOUR), ip="2001:db8::1", publisher_id="p40"),
    "subnet_campaign": like(
        strangers(250, 2 * HOUR, 3 * HOUR), ip=names("9.9.9.", range(250)), campaign_id="c30"
    ),
    "subnet_ring": like(
        strangers(500, 2 * HOUR, 4 * HOUR),
        ip=names("9.9.9.", np.arange(500) % 250),
        publisher_id=names("p", rng.integers(40, 43, 500)),
    ),
    "publisher_repeaters": bots(150, 15, 2 * HOUR, 5 * HOUR),
    "publisher_delay": bots(300, 6, HOUR, 5 * HOUR, delay=rng.uniform(2.8, 3.2, 1800)),
}


@pytest.mark.parametrize("code", [signal.code for signal in SIGNALS])
def test_an_attack_is_caught_for_its_reason_and_bystanders_are_spared(background, code):
    result = judged(mixed(background, ATTACKS[code]))
    assert share_flagged(result, "bot") > 0.6
    assert (result.filter("fraud", label="bot")["codes"].list.first() == code).mean() > 0.5
    assert share_flagged(result, "honest") < 0.005


def test_no_sentence_quotes_a_number_that_looks_harmless(background):
    attacks = [
        attack.with_columns(
            pl.col("device_id") + code, pl.col("timestamp", "impression_time") + number * 10**7
        )
        for number, (code, attack) in enumerate(ATTACKS.items())
    ]
    codes = {signal.code for signal in SIGNALS}
    reasons = [
        why
        for reasons in engine().process(mixed(background, *attacks)).flags.reasons
        for why in reasons
        if why.code in codes
    ]
    assert len(reasons) > 3000
    assert all(why.observed >= max(2, 2 * why.typical) for why in reasons)


def test_a_farm_is_caught_where_there_is_only_one_publisher(background):
    farm = like(strangers(300, 2 * HOUR, 3 * HOUR), ip="9.9.9.9", user_agent="Mozilla/5.0 v1")
    gateway = like(crowd(3000, 3 * HOUR, begin=HOUR, seed=2), "alike", ip="8.8.8.8")
    result = judged(mixed(background, farm, gateway).with_columns(publisher_id=pl.lit("site")))
    assert share_flagged(result, "bot") > 0.9
    assert share_flagged(result, "alike") == share_flagged(result, "honest") == 0


def test_whole_seconds_and_hourly_habits_are_no_timer(background):
    hourly = clicks(np.arange(24) * HOUR, "alike", device_id="reader")
    quick = clicks(2 * HOUR + np.arange(6), "alike", device_id="tapper")
    frame = mixed(background, hourly, quick).with_columns(
        pl.col("timestamp", "impression_time") // 10**6 * 10**6
    )
    assert share_flagged(judged(frame), "alike") == 0


def shoppers():
    shopper = np.repeat(np.arange(30), 15)
    seconds = rng.uniform(0, 4 * HOUR, 30)[shopper] + rng.lognormal(4.3, 0.9, (30, 15)).cumsum(axis=1).ravel()
    return clicks(
        seconds,
        device_id=names("shopper", shopper),
        ip=addresses(shopper + 6_000_000),
        publisher_id=names("p", shopper),
        campaign_id=names("c", rng.integers(40, size=450)),
    )


def hourly_readers():
    reader = np.repeat(np.arange(200), 5)
    seconds = rng.uniform(0, HOUR, 200)[reader] + np.tile(np.arange(5), 200) * HOUR + rng.normal(0, 200, 1000)
    return clicks(
        seconds.clip(0),
        delay=0.5 + rng.lognormal(2, 0.9, 1000),
        device_id=names("reader", reader),
        ip=addresses(reader + 6_000_000),
        publisher_id="p40",
    )


OTHERS = crowd(6000, 5 * HOUR, seed=2)
LOOKALIKES = {
    "gateway": like(OTHERS, ip="9.9.9.9"),
    "gateway without ids": like(OTHERS, ip="9.9.9.9", device_id=None),
    "gateway without ids or agents": like(OTHERS, ip="9.9.9.9", device_id=None, user_agent=None),
    "relay": like(OTHERS, ip=names("9.9.9.", rng.integers(30, size=6000))),
    "flash crowd": like(strangers(5000, 3 * HOUR, 3.5 * HOUR), publisher_id="p40"),
    "lingering crowd": like(crowd(3000, HOUR, begin=3 * HOUR, clicks_each=1.4, seed=2), publisher_id="p40"),
    "new publisher": like(strangers(3000, 2 * HOUR, 5 * HOUR), publisher_id="new"),
    "launch": like(crowd(6000, 2 * HOUR, begin=3 * HOUR, seed=2), campaign_id="new"),
    "video ads": like(OTHERS, publisher_id="video").with_columns(
        impression_time=pl.col("timestamp") - (1e6 * (15 + rng.lognormal(0.9, 0.8, 6000))).astype(np.int64)
    ),
    "town": like(
        OTHERS, ip=names("9.9.9.", pl.Series(OTHERS["device_id"]).hash(0) % 250), publisher_id="news"
    ),
    "a publisher's own server": like(crowd(600, 5 * HOUR, seed=2), ip="9.9.9.9", publisher_id="p40"),
    "a faulty app's one id": like(OTHERS, device_id="5f3a9c0e", publisher_id="p40"),
    "shoppers": shoppers(),
    "rewarded game": bots(100, 10, 2 * HOUR, 4 * HOUR, delay=30 + rng.lognormal(0.6, 0.55, 1000)),
    "hourly readers": hourly_readers(),
    **{
        f"placeholder {word}": like(OTHERS, device_id=word)
        for word in ("empty", "0" * 32, "${IDFA}", "5f3a9c0e")
    },
    "placeholder click id": like(OTHERS, click_id="{click_id}"),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_look_alike_is_spared(background, name):
    result = judged(mixed(background, like(LOOKALIKES[name], "alike")))
    assert (result.filter(label="alike")["verdict"] > 0).mean() < 0.01


def test_a_bot_that_varies_a_little_does_not_pass_for_a_placeholder(background):
    varied = {
        "ip": addresses(np.arange(600) + 7_000_000),
        "publisher_id": names("p", rng.integers(6, size=600)),
        "user_agent": names("Mozilla/5.0 v", rng.integers(2, size=600)),
    }
    assert share_flagged(judged(mixed(background, bots(1, 600, HOUR, 2 * HOUR, **varied))), "bot") > 0.9


def test_a_named_placeholder_counts_as_missing(background):
    odd = like(
        crowd(300, HOUR, begin=2 * HOUR, seed=2), "alike", device_id="x", user_agent=None, publisher_id="p3"
    )
    assert share_flagged(judged(mixed(background, odd)), "alike") > 0.9
    assert share_flagged(judged(mixed(background, odd), engine(state__placeholder_ids="x")), "alike") == 0


OPTIONAL = ["user_agent", "publisher_id", "campaign_id", "impression_time"]


@pytest.mark.parametrize(
    "absent",
    [[field] for field in [*OPTIONAL, "ip", "device_id"]] + [[*OPTIONAL, "ip"], [*OPTIONAL, "device_id"]],
)
def test_any_subset_of_the_fields_will_do(background, absent):
    frame = mixed(background, bots(1, 3000, 3 * HOUR, 4 * HOUR))
    result = judged(frame.with_columns(pl.lit(None, frame.schema[field]).alias(field) for field in absent))
    assert share_flagged(result, "bot") > 0.85
    assert share_flagged(result, "honest") < 0.001


@pytest.mark.parametrize("rate", [1, 100, 100_000])
def test_any_rate_will_do_even_in_whole_seconds(rate):
    seconds = 40_000 / rate
    frame = mixed(crowd(40_000, seconds), bots(1, 400, seconds / 2, seconds * 0.7))
    result = judged(frame.with_columns(pl.col("timestamp", "impression_time") // 10**6 * 10**6))
    assert share_flagged(result, "bot") > 0.9
    assert share_flagged(result, "honest") < 0.001


@pytest.mark.parametrize("agents", [True, False])
def test_an_office_in_a_log_without_ids_or_publishers_is_no_bot(background, agents):
    office = like(crowd(700, 5 * HOUR, seed=2), "office", ip="9.9.9.9").with_columns(
        user_agent=pl.when(pl.int_range(pl.len()) % 4 > 0)
        .then(pl.lit("Mozilla/5.0 v3"))
        .otherwise("user_agent")
    )
    absent = ["device_id", "publisher_id", "campaign_id"] + ([] if agents else ["user_agent"])
    frame = mixed(background, office, bots(1, 100 if agents else 1000, 3 * HOUR, 4 * HOUR))
    result = judged(frame.with_columns(pl.lit(None, pl.String).alias(field) for field in absent))
    assert share_flagged(result, "office") == 0
    assert share_flagged(result, "bot") > 0.7
