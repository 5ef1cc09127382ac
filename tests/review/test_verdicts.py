"""Who is charged, who is blamed and who is spared, on one eventful day."""

import polars as pl
import pytest

from tests.review.market import GUILTY, LOOKALIKES, PASSING
from tests.review.passes import FRAUD, blamed, main_finding

BARREN = {"no_conversions", "few_conversions", "ring_conversions"}
TELLING_CODES = {
    "ring": [BARREN, {"ring_devices", "shared_devices"}],
    "data centre": [BARREN, {"few_networks", "few_addresses"}],
    "bad placement": [BARREN],
    "bad sub id": [BARREN],
    "injection": [{"instant_conversions", "quick_conversions"}],
    "flooding": [{"slow_conversions", "few_conversions"}],
    "rival": [{"campaign_hounded", "campaign_sought"}],
    "roaming bot": [{"inhuman_rate", "timer_rhythm"}],
}
"""The evidence must have a code from each set."""


@pytest.mark.parametrize("label", [*GUILTY, *PASSING])
def test_fraud_is_charged_and_explained(label, clicks, outcome):
    # An injected click that wins no conversion looks like any other.
    least = 0.6 if label == "injection" else 0.8
    assert clicks.filter(label=label)["finding"].is_not_null().mean() >= least
    codes = {each.code for each in main_finding(outcome, clicks, label).evidence}
    assert all(codes & telling for telling in TELLING_CODES[label]), codes


def test_the_guilty_are_blamed_and_nobody_else(outcome):
    guilty = {publisher for publishers in GUILTY.values() for publisher in publishers}
    assert blamed(outcome) == guilty
    assert set(outcome.publishers.filter(pl.col("blamed_clicks") > 0)["publisher_id"]) == guilty


@pytest.mark.parametrize("label", GUILTY)
def test_a_guilty_publisher_is_still_paid_for_its_real_audience(label, clicks):
    audience = clicks.filter(pl.col("publisher_id").is_in(GUILTY[label]), label="honest")
    assert audience.select(FRAUD.mean()).item() < 0.15


def test_a_ring_names_its_other_members(clicks, outcome):
    finding = main_finding(outcome, clicks, "ring")
    assert finding.kind == "ring"
    assert sorted([*finding.publishers, *finding.partners]) == GUILTY["ring"]


@pytest.mark.parametrize(
    ("label", "field", "value"),
    [("bad placement", "placement_id", "hidden"), ("bad sub id", "sub_id", "sub-bought")],
)
def test_a_finding_names_the_part_of_the_publisher_that_is_bad(label, field, value, clicks, outcome):
    shared = main_finding(outcome, clicks, label).shared
    assert (field, value) in [(each.field, each.value) for each in shared]


@pytest.mark.parametrize("label", PASSING)
def test_fraud_that_passes_through_is_deducted_from_many_and_blamed_on_none(label, clicks, outcome):
    parts = main_finding(outcome, clicks, label).publishers.values()
    assert len(parts) > 10
    assert not any(part.blamed for part in parts)


@pytest.mark.parametrize("label", LOOKALIKES)
def test_honest_oddities_are_paid(label, clicks):
    assert clicks.filter(label=label).select(FRAUD.mean()).item() < 0.02


def test_bystanders_lose_none_of_their_own_clicks(clicks):
    theirs = clicks.filter(pl.col("publisher_id").str.starts_with("site-"), label="honest")
    assert theirs.select(FRAUD.mean()).item() < 0.002


@pytest.mark.parametrize("label", ["wifi", "late impressions"])
def test_wrong_live_flags_are_lifted(label, clicks, outcome):
    flagged = clicks.filter(pl.col("live").is_in(["givt", "sivt"]), label=label)
    paid = flagged["category"].null_count()
    assert len(flagged) > 100, "the live pass no longer falls for this, so the market needs a harder case"
    assert 0.95 * len(flagged) <= paid <= outcome.lifted


def test_the_guilty_rank_as_stranger_than_ordinary_publishers(outcome):
    ranks = outcome.publishers
    ordinary = ranks.filter(pl.col("publisher_id").str.starts_with("site-"))
    assert ranks.filter(pl.col("blamed_clicks") > 0)["rank"].median() < ordinary["rank"].min()
