"""Fraud that takes days to show, or that converts, beside the honest traffic that is most like it."""

import numpy as np
import polars as pl
import pytest

from tests.review.market import CAMPAIGNS, CONVERSION_RATE, DAY, HOUR, MINUTE, Market
from tests.review.passes import FRAUD, Passes, blamed, main_finding

GUILTY = {
    "forged installs": {"alike_conversions", "one_click_devices"},
    "overlay": {"few_conversions", "lasting_rise"},
    "bought traffic": {"few_conversions", "lasting_rise", "mixed_with_people"},
    "stacked ads": {"same_moment"},
    "own clicks": {"dominant_devices", "dear_campaigns"},
}
"""Each is a label and its publisher, with evidence that its finding must have."""
PASSING = {
    "adware": {"few_conversions"},
    "warming": {"convicted_devices"},
    "crawler": {"busy_devices"},
    "flood": {"inhuman_rate"},
}
HONEST = ["small buttons", "viral link", "launch", "forum", "promotion", "poor placement"]
SITES = [f"site-{number}" for number in range(30)]


def _add_guilty(market):
    random = market.random

    def add(label, people, rows, **columns):
        market.add(f"audience of {label}", label, market.people(people))
        market.add(label, label, rows, **columns)

    lags, delays = random.uniform(10 * MINUTE, 15 * MINUTE, 1500), random.uniform(20, 30, 1500)
    add("forged installs", 200, market.devices(1500), lag=lags, delay=delays)
    sudden = random.uniform(1.2, 2.5, 1400)
    add("overlay", 1200, market.people(1500)[:1400], rate=0.004, delay=sudden, time=market.times(1400, 3))
    add("bought traffic", 4000, market.devices(3600), rate=0, time=market.times(3600, 3))

    taps, times = market.devices(400), market.times(400)
    add("stacked ads", 500, taps, rate=0, time=times + 0.1, campaign_id=random.choice(CAMPAIGNS[::2], 400))
    market.add(
        "audience of stacked ads",
        "stacked ads",
        taps,
        time=times,
        campaign_id=random.choice(CAMPAIGNS[1::2], 400),
    )

    household, dear = market.drawn(market.devices(4), 160), random.choice(CAMPAIGNS[-4:], 160)
    add("own clicks", 150, household, rate=0, campaign_id=dear, delay=random.uniform(2, 5, 160))

    bots = market.devices(150)
    market.add("ring", "bot home", market.drawn(bots, 900), rate=0, delay=random.uniform(40, 60, 900))
    market.add("audience of ring", "bot home", market.people(400))
    market.add("warming", random.choice(SITES, 300), market.drawn(bots, 300), rate=0)


def _add_passing(market):
    random = market.random
    infected = market.drawn(market.devices(60), 600)
    market.add("adware", random.choice(SITES, 600), infected, rate=0, delay=random.uniform(1.1, 1.6, 600))
    # A bot at home makes nearly all the clicks of its subnet.
    street = market.devices(6, "198.51.100")
    market.add(
        "flood",
        random.choice(SITES, 900),
        market.drawn(street[:1], 900),
        rate=0,
        time=DAY + random.uniform(0, HOUR, 900),
    )
    market.add("neighbours", random.choice(SITES, 10), market.drawn(street[1:], 10))
    # Each machine reads one site, so that only the subnet shows them to be one crawler.
    machines = market.devices(len(SITES), "203.0.113")[np.repeat(np.arange(len(SITES)), 30)]
    times = np.repeat(random.uniform(0, 5 * DAY, len(SITES)), 30) + random.uniform(0, 3 * HOUR, len(machines))
    market.add("crawler", np.repeat(SITES, 30), machines, rate=0, time=times)


def _add_honest(market):
    random, rate = market.random, CONVERSION_RATE
    for label in ("small buttons", "viral link", "forum", "promotion"):
        market.add(label, label, market.people(700))
    market.add(
        "small buttons",
        "small buttons",
        market.people(600)[:600],
        rate=rate / 8,
        delay=random.uniform(1.2, 2.5, 600),
    )
    spike = 2 * DAY + 12 * HOUR + random.gamma(2, HOUR, 2000)
    market.add("viral link", "viral link", market.devices(2000), rate=rate / 3, time=spike)
    market.add("launch", "launch", market.people(1000)[:1000], time=market.times(1000, 4))
    market.add(
        "promotion", "promotion", market.people(1500)[:1500], rate=rate / 4, time=market.times(1500, 3)
    )
    market.add("poor placement", "poor placement", market.people(2000), rate=2.5 * rate)
    market.add("poor placement", "poor placement", market.people(2000), rate=rate / 2, placement_id="feed")
    market.add("forum", "forum", market.drawn(market.devices(8), 300), rate=rate / 2)


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    market = Market(days=6)
    market.add_honest_publishers(len(SITES), 500)
    for add in (_add_guilty, _add_passing, _add_honest):
        add(market)
    passes = Passes(tmp_path_factory.mktemp("week"), *market.frames())
    outcome = passes.outcome()
    return outcome, passes.clicks(outcome)


@pytest.mark.parametrize(("label", "codes"), (GUILTY | PASSING).items())
def test_fraud_is_charged_and_explained(label, codes, week):
    outcome, clicks = week
    # Of the bought clicks' number 60% are charged, and those are about half people's.
    least = 0.25 if label == "bought traffic" else 0.7
    assert clicks.filter(label=label).select(FRAUD.mean()).item() >= least
    found = {
        each.code.replace("no_conv", "few_conv") for each in main_finding(outcome, clicks, label).evidence
    }
    assert codes <= found


def test_the_guilty_are_blamed_and_nobody_else(week):
    assert blamed(week[0]) == {*GUILTY, "bot home"}


def test_fraud_that_hides_among_people_costs_no_more_clicks_than_it_made(week):
    theirs = week[1].filter(publisher_id="bought traffic")
    charged = theirs.filter(FRAUD)
    assert len(charged) <= 1.05 * len(theirs.filter(label="bought traffic"))
    assert (charged["label"] == "bought traffic").mean() > 0.5


@pytest.mark.parametrize("label", [*HONEST, "honest", "neighbours", "audience of stacked ads"])
def test_people_are_paid_for(label, week):
    assert week[1].filter(pl.col("label") == label).select(FRAUD.mean()).item() < 0.02
