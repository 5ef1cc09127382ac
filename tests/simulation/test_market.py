"""The market scenario: each kind is what it says, the guilty are known, and the feed is imperfect."""

import crawleruseragents
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from detector.errors import UsageError
from detector.simulation import (
    FRAUD,
    HONEST,
    MARKET_ATTACKS,
    MARKET_LOOKALIKES,
    NEUTRAL,
    labels,
    simulate,
    simulate_market,
)
from detector.simulation.market import attacks, passing
from detector.simulation.market.stream import KINDS
from detector.simulation.people import COUNTRIES, UTC_OFFSET_H

col = pl.col
ZEROS = "00000000-0000-0000-0000-000000000000"
IS_FRAUD = col("label").is_in(FRAUD)
CLICKS = pl.len()
ADDRESSES, AGENTS = col("ip").n_unique(), col("user_agent").n_unique()
PUBLISHERS, CAMPAIGNS = col("publisher_id").n_unique(), col("campaign_id").n_unique()
CLICKS_A_DEVICE = col("device").count() / col("device").drop_nulls().n_unique()
DEVICES_AN_ADDRESS = col("device").n_unique() / ADDRESSES
CONVERTED = col("lag").is_not_null().mean()
AT_NIGHT = col("local_hour").is_between(1, 6).mean()
ON_DESKTOPS = col("user_agent").str.contains("Windows|Macintosh|X11").mean()
MINUTES = (col("second") // 60).n_unique()
SPREAD = (col("second") // 300).n_unique() * 300 / (col("second").max() - col("second").min())
BEGINS_H = col("second").min() / 3600
OF_ITS_PUBLISHERS = CLICKS / col("publisher_clicks").filter(col("publisher_id").is_first_distinct()).sum()
PUBLISHERS_A_DEVICE = col("publisher_id").n_unique().over("device").filter(col("device").is_not_null()).mean()


def top_share(column, values=1):
    return col(column).unique_counts().top_k(values).sum() / CLICKS


@pytest.fixture(scope="module")
def run():
    return simulate_market(seed=1, hours=96, rate=1.5)


@pytest.fixture(scope="module")
def market(run):
    first = run.conversions.group_by("click_id").agg(converted=col("timestamp").min())
    offset_h = col("country").replace_strict(COUNTRIES, list(UTC_OFFSET_H))
    return run.clicks.join(first, on="click_id", how="left", maintain_order="left").with_columns(
        second=(col("timestamp") - col("timestamp").min()) / 1e6,
        local_hour=(col("timestamp") / 3.6e9 + offset_h) % 24,
        delay=(col("timestamp") - col("impression_time")) / 1e6,
        lag=(col("converted") - col("timestamp")) / 1e6,
        device=col("device_id").replace(ZEROS, None),
        publisher_clicks=CLICKS.over("publisher_id"),
    )


BEHAVIOURS = [
    ("honest", AT_NIGHT, 0.02, 0.1),
    ("honest", CONVERTED, 0.008, 0.05),
    ("honest", col("device_id").is_null().mean(), 0.1, 0.3),
    ("honest", (col("device_id") == ZEROS).mean(), 0.02, 0.2),
    ("honest", CLICKS_A_DEVICE, 1.5, 3),
    ("honest", AGENTS, 800, 2000),
    ("honest", col("user_agent").str.contains("; wv\\)").mean(), 0.1, 0.5),
    ("honest", (col("delay") < 1).mean(), 0.02, 0.12),
    ("honest", col("placement_id").is_null().mean(), 0.15, 0.6),
    ("honest", col("placement_id").n_unique().over("publisher_id").max(), 80, 400),
    ("carrier_nat", DEVICES_AN_ADDRESS, 20, np.inf),
    ("campus", ADDRESSES, 2, 60),
    ("corporate_vpn", ADDRESSES, 1, 8),
    ("corporate_vpn", col("local_hour").is_between(8.4, 17.7).mean(), 0.8, 1),
    ("privacy_relay", col("user_agent").str.contains("iPhone|iPad").mean(), 1, 1),
    ("consumer_vpn", top_share("publisher_id", 2), 0.25, 0.45),
    ("stadium", DEVICES_AN_ADDRESS, 15, np.inf),
    ("tv_spot", top_share("campaign_id", 6), 1, 1),
    ("tv_spot", MINUTES, 6, 120),
    ("campaign_launch", CAMPAIGNS, 2, 2),
    ("comparison_shopper", CLICKS_A_DEVICE, 6, 16),
    ("id_reset", CLICKS_A_DEVICE, 1, 1.7),
    ("proxy_browser", col("country").n_unique(), 1, 2),
    ("very_active", CLICKS_A_DEVICE, 50, np.inf),
    ("push_send", SPREAD, 0, 0.25),
    ("newsletter", top_share("hour", 6), 0.75, 1),
    ("viral_article", col("user_agent").str.contains("FBAV").mean(), 0.2, 0.8),
    ("live_stream", CLICKS / MINUTES, 8, np.inf),
    ("new_publisher", OF_ITS_PUBLISHERS, 0.6, 1),
    ("new_publisher", BEGINS_H, 14, 96),
    ("new_placement", col("placement_id").n_unique(), 2, 2),
    ("promotion", OF_ITS_PUBLISHERS, 0.05, 0.65),
    ("rewarded_game", col("delay").median(), 30, 35),
    ("toddler_game", (col("delay") < 1.5).mean(), 0.4, 0.8),
    ("local_news", top_share("campaign_id", 10), 0.55, 0.9),
    ("sister_sites", PUBLISHERS_A_DEVICE, 2, 8),
    ("night_audience", AT_NIGHT, 0.3, 0.6),
    ("round_the_clock", AT_NIGHT, 0.17, 0.25),
    ("trade_journal", ON_DESKTOPS, 1, 1),
    ("poor_converter", CONVERTED, 0.0005, 0.007),
    ("coupon_site", CONVERTED, 0.06, 0.5),
    ("preinstalled_app", AGENTS, 1, 16),
    ("server_side_clicks", ADDRESSES, 2, 12),
    ("faulty_release", col("device_id").n_unique(), 1, 1),
    ("loyal_audience", CLICKS_A_DEVICE, 15, 100),
    ("crude_script", ADDRESSES, 1, 3),
    ("self_click", CLICKS_A_DEVICE, 15, np.inf),
    ("device_farm", AGENTS, 1, 24),
    ("device_farm", CLICKS_A_DEVICE, 1.5, 2.5),
    ("residential_proxy", ADDRESSES / CLICKS, 0.9, 1),
    ("low_rate_botnet", CLICKS_A_DEVICE, 1.5, 15),
    ("low_rate_botnet", col("guilty").mean(), 0.7, 0.98),
    ("bot_waves", CLICKS / MINUTES, 5, np.inf),
    ("publisher_ring", PUBLISHERS_A_DEVICE, 2, 16),
    ("data_centre", col("ip").str.extract(r"^(\d+\.\d+)").n_unique(), 1, 1),
    ("bought_traffic", OF_ITS_PUBLISHERS, 0.05, 0.55),
    ("bought_traffic", BEGINS_H, 14, 96),
    ("bought_placement", col("placement_id").n_unique(), 1, 1),
    ("bought_placement", OF_ITS_PUBLISHERS, 0.03, 0.4),
    ("no_daily_cycle", AT_NIGHT, 0.16, 0.26),
    ("narrow_agents", AGENTS, 1, 4),
    ("paid_to_click", col("country").is_in(["BR", "IN", "MX", "ID"]).mean(), 1, 1),
    ("click_flooding", col("lag").median(), 3 * 3600, np.inf),
    ("click_injection", CONVERTED, 0.25, 0.9),
    ("click_injection", col("lag").median(), 2, 15),
    ("faked_conversions", CONVERTED, 0.008, 0.16),
    ("short_lived_bots", (col("second").max() - col("second").min()).over("device").median(), 30, 3600),
    ("rival", CAMPAIGNS, 1, 1),
    ("crawler", AGENTS, 1, 4),
    ("link_preview", PUBLISHERS, 3, 8),
    ("mail_scanner", SPREAD, 0, 0.03),
    ("roaming_bot", PUBLISHERS, 40, np.inf),
]


@pytest.mark.parametrize(("label", "measure", "low", "high"), BEHAVIOURS)
def test_a_kind_behaves_as_named(market, label, measure, low, high):
    clicks = market.filter(label=label).with_columns(hour=col("second") // 3600 % 24)
    assert low <= clicks.select(measure).item() <= high


def test_every_kind_appears_and_has_its_behaviour_checked(market):
    assert set(market["label"]) == {"honest", *MARKET_LOOKALIKES, *MARKET_ATTACKS}
    assert set(market["label"]) == {*NEUTRAL, *(label for label, *_ in BEHAVIOURS)}


def test_labels_are_on_the_right_side_in_both_scenarios():
    assert set(KINDS) & set(FRAUD) == {*attacks.KINDS, *passing.KINDS}
    assert set(KINDS) <= {*HONEST, *NEUTRAL, *FRAUD}
    assert all(KINDS[name].role is labels.KINDS[name].role for name in KINDS.keys() & labels.KINDS.keys())


def test_the_rate_the_length_and_the_order_hold(market):
    assert market["timestamp"].is_sorted()
    assert market["second"].max() == pytest.approx(96 * 3600, abs=60)
    assert market["label"].is_in(HONEST).sum() == pytest.approx(1.5 * 96 * 3600, rel=0.04)
    assert 0.07 < market.select(IS_FRAUD.mean()).item() < 0.15


def test_only_fraud_that_a_publisher_is_behind_is_guilty(market):
    guilty = market.filter("guilty")
    assert set(guilty["label"]) == set(attacks.KINDS)
    bystanders = market.filter(col("label").is_in(["rival", "link_preview", "mail_scanner"]))
    assert set(bystanders["publisher_id"]).isdisjoint(guilty["publisher_id"])


def test_guilty_publishers_are_shells_mixed_or_new_and_most_newcomers_are_honest(market):
    publishers = market.group_by("publisher_id").agg(share=col("guilty").mean(), begins_h=BEGINS_H, n=CLICKS)
    guilty, new = col("share") > 0, (col("begins_h") > 12) & (col("n") > 50)
    assert publishers.filter(col("share") > 0.8, ~new).height >= 3
    assert publishers.filter(guilty, col("share") < 0.5).height >= 10
    assert 2 <= publishers.filter(guilty, new).height < publishers.filter(~guilty, new).height


@pytest.mark.parametrize("column", ["device_id", "click_id", "publisher_id", "placement_id", "campaign_id"])
def test_fraud_writes_no_field_in_a_form_of_its_own(market, column):
    forms = market.select(col(column).str.replace_all("[0-9a-fA-F]", "x"), fraud=IS_FRAUD).unique()
    assert set(forms.filter("fraud")[column]) <= set(forms.filter(fraud=False)[column])


def test_fraud_is_redelivered_like_any_click(market):
    again = market.select(fraud=IS_FRAUD.first().over("click_id"), again=col("label") == "redelivery")
    shares = dict(again.group_by("fraud").mean().rows())
    assert shares[True] == pytest.approx(shares[False], rel=0.4)


def test_only_crawlers_previews_and_scripts_declare_themselves(market):
    declared = [a for a in market["user_agent"].unique() if crawleruseragents.is_crawler(a)]
    found = market.filter(col("user_agent").is_in(declared), ~col("user_agent").str.starts_with("okhttp"))
    assert {"crawler", "link_preview"} <= set(found["label"])
    assert set(found["label"]) <= {"crawler", "link_preview", "crude_script", "redelivery"}


def test_campaigns_and_publishers_convert_differently(market):
    ordinary = market.filter(label="honest")
    campaigns, publishers = (
        ordinary.group_by(by).agg(n=CLICKS, rate=CONVERTED, lag=col("lag").median()).filter(col("n") > 1500)
        for by in ("campaign_id", "publisher_id")
    )
    assert 0.03 < (campaigns["rate"] == 0).mean() < 0.3
    assert campaigns["lag"].quantile(0.9) > 4 * campaigns["lag"].quantile(0.1)
    assert publishers["rate"].quantile(0.9) > 3 * publishers["rate"].quantile(0.1)


def test_the_feed_has_duplicates_orphans_late_ones_and_an_outage(run, market):
    conversions = run.conversions
    times = conversions["timestamp"]
    assert 0.01 < 1 - conversions["click_id"].n_unique() / conversions.height < 0.03
    assert 0.01 < 1 - conversions["click_id"].is_in(market["click_id"].implode()).mean() < 0.15
    assert 0.01 < (times < times.cum_max() - 3.6e9).mean() < 0.3
    assert times.sort().diff().max() > 1.5 * 3.6e9
    assert market.filter(col("label") != "redelivery")["lag"].min() > 0
    assert times.max() < market["timestamp"].max() + 60e6


def test_countries_have_weekends():
    clicks = pl.concat(simulate(scenario="market", hours=28 * 24, rate=0.1, attacks="none"))
    day = pl.from_epoch("timestamp", "us").dt.weekday()
    at_work = dict(clicks.filter(label="corporate_vpn").group_by(day).len().rows())
    assert at_work[3] > 4 * at_work.get(7, 0)
    ordinary = clicks.filter(label="honest").group_by("country").agg(n=CLICKS, off=(day >= 6).mean() * 3.5)
    weekends = ordinary.filter(col("n") > 5000)["off"]
    assert weekends.max() - weekends.min() > 0.1


def test_without_attacks_the_honest_clicks_and_their_conversions_are_the_same():
    attacked, clean = (simulate_market(seed=2, hours=3, rate=2, attacks=which) for which in ("all", "none"))
    assert not clean.clicks.select((IS_FRAUD | col("guilty")).any()).item()
    assert_frame_equal(*(run.clicks.filter(col("label").is_in(HONEST)) for run in (attacked, clean)))
    fraud = attacked.clicks.filter(IS_FRAUD)
    assert_frame_equal(
        attacked.conversions.join(fraud, "click_id", "anti", maintain_order="left"), clean.conversions
    )


def test_a_fast_month_comes_in_small_frames():
    assert next(simulate(scenario="market", hours=31 * 24, rate=50)).height < 200_000


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"scenario": "bazaar"}, "no scenario is called `bazaar`"),
        ({"on_conversions": print}, "only the market scenario has conversions"),
        ({"scenario": "market", "clicks": 5}, "leave out .*--clicks"),
        ({"scenario": "market", "attacks": "flood"}, "no attack in the market is called `flood`"),
        ({"scenario": "market", "hours": 0}, "length"),
        ({"scenario": "market", "rate": 0}, "rate"),
    ],
)
def test_bad_options_are_refused_before_any_click(options, complaint):
    with pytest.raises(UsageError, match=complaint):
        simulate(**options)
