"""Each kind behaves as its name says, and nothing but its behaviour tells it from the others."""

import ipaddress

import crawleruseragents
import numpy as np
import polars as pl
import pytest

from detector.simulation import FRAUD, HONEST, json_values

CLICKS = pl.len()
DEVICES = pl.col("device_id").n_unique()
ADDRESSES = pl.col("ip").n_unique()
PUBLISHERS = pl.col("publisher_id").n_unique()
CAMPAIGNS = pl.col("campaign_id").n_unique()
GAP = pl.col("second").diff().over("device_id")
IRREGULARITY = (GAP.std() / GAP.mean()).over("device_id").median()
MINUTES = (pl.col("second").max() - pl.col("second").min()) / 60


def top_share(column):
    return pl.col(column).unique_counts().max() / CLICKS


@pytest.mark.parametrize(
    ("label", "measure", "low", "high"),
    [
        ("honest", CLICKS / DEVICES, 1.2, 2),
        ("honest", DEVICES / ADDRESSES, 1.02, 1.3),
        ("honest", top_share("publisher_id") * PUBLISHERS, 10, 60),
        ("honest", pl.col("device_id").unique_counts().max(), 10, 60),
        ("honest", pl.col("ip").n_unique().over("device_id").max(), 3, 20),
        ("honest", pl.col("ip").str.contains(":").mean(), 0.2, 0.4),
        ("honest", pl.col("user_agent").str.starts_with("okhttp").mean(), 0.05, 0.4),
        ("carrier_nat", DEVICES / ADDRESSES, 300, np.inf),
        ("office", DEVICES / pl.col("ip").str.slice(0, 19).n_unique(), 30, np.inf),
        ("privacy_relay", DEVICES / ADDRESSES, 5, np.inf),
        ("flash_crowd", PUBLISHERS, 1, 1),
        ("campaign_launch", CAMPAIGNS, 1, 1),
        ("new_publisher", PUBLISHERS, 1, 1),
        ("niche_audience", top_share("publisher_id"), 0.35, 0.9),
        ("loyal_audience", GAP.median(), 2700, 3900),
        ("very_active", CLICKS / DEVICES, 25, 80),
        ("steady_bot", IRREGULARITY, 0, 0.1),
        ("human_paced_bot", IRREGULARITY, 0.5, 1.2),
        ("reset_farm", CLICKS / DEVICES, 1, 4.5),
        ("slow_botnet", GAP.mean(), 350, 1300),
        ("campaign_drain", CAMPAIGNS, 1, 2),
        ("click_spam", GAP.median(), 0.1, 7),
        ("proxy_rotation", ADDRESSES / CLICKS, 0.97, 1),
        ("flood", MINUTES, 59, 60),
        ("click_injection", pl.col("delay").max(), 0, 0.29),
        ("human_botnet", GAP.mean(), 350, 1300),
        ("spread_farm", PUBLISHERS, 60, np.inf),
        ("fresh_identities", DEVICES / CLICKS, 1, 1),
        ("loyal_bot", GAP.median(), 1700, 3700),
        ("active_bot", GAP.mean(), 100, 260),
    ],
)
def test_a_kind_behaves_as_named(traffic, label, measure, low, high):
    assert low <= traffic.filter("own_id", label=label).select(measure).item() <= high


def test_the_flood_is_a_third_of_its_hour(traffic):
    flood = traffic.filter(label="flood")["second"]
    during = traffic.filter(pl.col("second").is_between(flood.min(), flood.max()))
    assert len(flood) / during.filter(pl.col("label").is_in([*HONEST, "flood"])).height == pytest.approx(
        1 / 3, abs=0.04
    )


def test_the_ramp_grows(traffic):
    quarters, _ = np.histogram(traffic.filter(label="slow_ramp")["second"], 4)
    assert list(quarters) == sorted(quarters)
    assert quarters[-1] > 8 * quarters[0]


def test_only_copies_repeat_a_click_id(traffic):
    copies = traffic["label"].is_in(["redelivery", "replayed_id"])
    assert (~traffic["click_id"].is_first_distinct()).equals(copies, check_names=False)


def test_a_double_click_follows_its_first_within_two_seconds(traffic):
    gaps = traffic.with_columns(gap=pl.col("second").diff().over("ip", "campaign_id"))
    assert gaps.filter(label="double_click")["gap"].fill_null(np.inf).max() < 2


def test_no_honest_click_is_impossibly_quick(traffic):
    assert traffic.filter(pl.col("label").is_in(HONEST))["delay"].min() > 0.3


def test_only_the_crawler_declares_itself(traffic):
    for agent, label in traffic.select("user_agent", pl.col("label") == "crawler").unique().rows():
        assert label == (crawleruseragents.is_crawler(agent) and not agent.startswith("okhttp")), agent


def test_addresses_are_public_and_well_formed(traffic):
    assert all(ipaddress.ip_address(text).is_global for text in traffic["ip"].sample(3000, seed=0))


@pytest.mark.parametrize("column", ["device_id", "click_id", "publisher_id", "campaign_id", "user_agent"])
def test_fraud_writes_no_field_in_a_form_of_its_own(traffic, column):
    forms = traffic.filter(pl.col("label") != "crawler").select(
        pl.col(column).str.replace_all("[0-9a-fA-F]", "x"), fraud=pl.col("label").is_in(FRAUD)
    )
    assert set(forms.filter("fraud")[column]) <= set(forms.filter(fraud=False)[column])


@pytest.mark.parametrize("column", ["device_id", "click_id", "ip"])
def test_the_order_of_ids_says_nothing_of_the_label(traffic, column):
    ids = traffic.filter("own_id").unique(column, keep="first")
    ranks = ids.select((pl.col(column).rank() / CLICKS).filter(pl.col("label").is_in(FRAUD)))
    assert ranks.to_series().mean() == pytest.approx(0.5, abs=0.05)


def test_a_click_is_about_350_bytes_of_json(traffic):
    sample = traffic.drop("second", "delay", "own_id").sample(2000, seed=0)
    assert 320 < np.mean([len(value) for value in json_values(sample)]) < 390
