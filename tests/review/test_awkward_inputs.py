"""Logs and conversion files as they really come."""

import numpy as np
import polars as pl
import pytest

from tests.review.market import DAY, HOUR, MINUTE, START_US, eventful_day, quiet_market, small_day
from tests.review.passes import FRAUD, Passes, blamed

SECOND = 10**6
TIME, ROW = pl.col("timestamp"), pl.int_range(pl.len())


def review(folder, clicks, conversions, **period):
    passes = Passes(folder, clicks, conversions)
    outcome = passes.outcome(**period)
    return outcome, passes.clicks(outcome)


def in_whole_minutes(clicks):
    return clicks.with_columns(pl.col("timestamp", "impression_time") // (MINUTE * SECOND) * MINUTE * SECOND)


@pytest.mark.parametrize(
    ("change", "guilty"),
    [
        pytest.param(lambda clicks: clicks.select("label", "sub_id", TIME, "ip"), set(), id="only addresses"),
        pytest.param(lambda clicks: clicks.drop("publisher_id"), set(), id="no publisher"),
        pytest.param(lambda clicks: clicks.drop("campaign_id", "cost"), {"news"}, id="no campaign or cost"),
        pytest.param(
            lambda clicks: clicks.with_columns(ip="x" + pl.col("ip").str.encode("hex"), sub_id="click_id"),
            {"news"},
            id="opaque addresses and a dimension that never repeats",
        ),
        pytest.param(
            lambda clicks: clicks.with_columns(
                timestamp=pl.when(ROW % 200 == 0).then(TIME - ROW * DAY * SECOND).otherwise(TIME)
            ),
            {"news"},
            id="stray dates",
        ),
    ],
)
def test_a_poor_log_finds_what_it_can_and_wrongs_nobody(change, guilty, tmp_path):
    clicks, conversions = small_day()
    outcome, clicks = review(tmp_path, change(clicks), conversions)
    assert blamed(outcome) == guilty
    assert clicks.filter(label="roaming bot")["finding"].is_not_null().mean() > 0.9
    assert clicks.filter(label="honest").select(FRAUD.mean()).item() < 0.01


def test_one_click_is_paid_and_its_conversions_are_counted(tmp_path):
    click = small_day()[0].head(1)
    ids = [click["click_id"].item()] * 3 + ["nobody's"]
    outcome, click = review(tmp_path, click, pl.DataFrame({"click_id": ids, "timestamp": START_US}))
    assert (outcome.findings, click["category"].item()) == ([], None)
    joined = outcome.conversions
    assert (joined.read, joined.joined, joined.duplicates, joined.orphans) == (4, 1, 2, 1)


@pytest.mark.parametrize(
    "moved",
    [
        pytest.param(pl.when(ROW % 300 == 0).then(TIME + 400 * DAY * SECOND).otherwise(TIME), id="misdated"),
        pytest.param(TIME - 5 * HOUR * SECOND, id="five hours behind"),
        pytest.param(TIME + 8 * HOUR * SECOND, id="eight hours ahead"),
    ],
)
def test_wrong_times_of_conversions_blame_no_innocent(moved, outcome, tmp_path):
    clicks, conversions = eventful_day()
    assert blamed(review(tmp_path, clicks, conversions.with_columns(timestamp=moved))[0]) <= blamed(outcome)


def test_whole_minutes_do_not_make_shoppers_click_at_once(tmp_path):
    market, shoppers, ads = quiet_market(), 150, 5
    times = market.random.integers(500, 1400, (shoppers, 1)) * MINUTE + 11.0 * np.arange(ads)
    market.add(
        "honest", "shop", market.devices(shoppers)[np.arange(shoppers).repeat(ads)], time=times.ravel()
    )
    clicks, conversions = market.frames()
    assert review(tmp_path, in_whole_minutes(clicks), conversions.clear())[0].findings == []


@pytest.fixture(scope="module")
def two_periods(tmp_path_factory):
    passes, cut = Passes(tmp_path_factory.mktemp("periods"), *small_day()), START_US + 2 * HOUR * SECOND
    outcomes = passes.outcome(end_us=cut), passes.outcome(start_us=cut)
    return [next(each for each in one.findings if each.subject == "publisher:news") for one in outcomes]


def test_adjacent_periods_do_not_share_an_id(two_periods):
    first, second = two_periods
    assert first.finding_id != second.finding_id


def test_evidence_of_a_short_period_does_not_pass_off_history_as_its_clicks(two_periods):
    short, _ = two_periods
    about_these = [each.text for each in short.evidence if "of these" in each.text]
    assert any("the whole cohort's" in each.text for each in short.evidence)
    assert all(f"of these {short.clicks} clicks" in text for text in about_these), about_these
