"""A finding can be checked against the clicks that it charges."""

import polars as pl
import pytest

from detector.review.conversions import INSTANT_SECONDS
from tests.review.market import DATA_CENTRE, HOUR, START_US, eventful_day
from tests.review.passes import Passes, main_finding

EVENING_US = START_US + 18 * HOUR * 10**6
MICROS = (pl.col("cost") * 1e6).round().cast(pl.Int64).sum()


def test_findings_add_up_to_the_clicks_that_they_charge(clicks, outcome):
    charged = clicks.drop_nulls("finding")
    parts = charged.group_by("finding", "publisher_id").agg(pl.len(), MICROS)
    assert sorted(parts.rows()) == sorted(
        (finding.finding_id, publisher, part.clicks, part.cost)
        for finding in outcome.findings
        for publisher, part in finding.publishers.items()
    )
    assert set(charged["category"]) == {"sivt"}


def test_findings_span_their_clicks_and_the_costliest_is_first(clicks, outcome):
    spans = clicks.drop_nulls("finding").group_by("finding")
    spans = spans.agg(MICROS, start=pl.min("timestamp"), end=pl.max("timestamp"))
    assert spans.sort("cost", descending=True).rows() == [
        (each.finding_id, each.cost, each.start_us, each.end_us) for each in outcome.findings
    ]


def test_a_publisher_is_blamed_for_the_sum_of_its_findings(outcome):
    amounts = outcome.publishers.select("publisher_id", "blamed_clicks", "blamed_cost")
    for publisher, count, cost in amounts.iter_rows():
        parts = [each.publishers[publisher] for each in outcome.findings if publisher in each.publishers]
        parts = [part for part in parts if part.blamed]
        assert (count, cost) == (sum(part.clicks for part in parts), sum(part.cost for part in parts))


def test_shared_values_can_be_counted_in_the_charged_clicks(clicks, outcome):
    claims = [(finding.finding_id, each) for finding in outcome.findings for each in finding.shared]
    assert claims
    for finding, each in claims:
        assert len(clicks.filter(pl.col(each.field) == each.value, finding=finding)) == each.clicks


def test_evidence_can_be_counted_in_the_charged_clicks(day, clicks, outcome):
    won = day.conversions.select("click_id", converted_at="timestamp")
    lag = pl.col("converted_at") - pl.col("timestamp")
    marks = {
        "no_conversions": lag.is_not_null(),
        "few_conversions": lag.is_not_null(),
        "too_many_conversions": lag.is_not_null(),
        "instant_conversions": lag <= INSTANT_SECONDS * 10**6,
        "one_click_devices": pl.len().over("device_id") == 1,
        "no_impression": pl.col("impression_time").is_null(),
        "few_networks": pl.col("ip").str.starts_with(DATA_CENTRE),
        "ring_devices": pl.col("label") == "ring",
        "timer_rhythm": pl.col("label") == "roaming bot",
        "campaign_hounded": pl.col("label") == "rival",
    }
    marked = clicks.join(won, on="click_id", how="left").select("finding", **marks)
    claims = [(one, each) for one in outcome.findings for each in one.evidence if each.code in marks]
    assert len({each.code for _, each in claims}) >= 5
    for finding, each in claims:
        assert each.observed == marked.filter(finding=finding.finding_id)[each.code].sum(), each
        if each.code != "instant_conversions":
            assert f" {finding.clicks:,} clicks" in each.text


def test_the_conversions_expected_are_about_those_of_honest_clicks(day, clicks, outcome):
    rate = clicks.filter(label="honest")["click_id"].is_in(day.conversions["click_id"].implode()).mean()
    finding = main_finding(outcome, clicks, "bad placement")
    (barren,) = (each for each in finding.evidence if each.code in ("no_conversions", "few_conversions"))
    assert barren.expected == pytest.approx(rate * finding.clicks, rel=0.4)


def test_evidence_holds_no_id(outcome):
    texts = " ".join(each.text for finding in outcome.findings for each in finding.evidence)
    assert texts
    for part_of_an_id in ("device-", "site-", "ring-", "campaign-", DATA_CENTRE):
        assert part_of_an_id not in texts


def test_ids_stay_the_same_as_more_data_comes(tmp_path, clicks, outcome):
    so_far = Passes(tmp_path, *(each.filter(pl.col("timestamp") < EVENING_US) for each in eventful_day()))
    earlier = so_far.outcome()
    for label in ("ring", "data centre", "bad placement", "roaming bot"):
        before = main_finding(earlier, so_far.clicks(earlier), label)
        assert (
            before.subject == {each.finding_id: each.subject for each in outcome.findings}[before.finding_id]
        )
    assert len({each.finding_id for each in outcome.findings}) == len(outcome.findings)


def test_a_period_is_judged_as_the_whole_is_and_the_rest_is_left_alone(day, clicks):
    # Both bounds fall on a charged click: the first is inside and the last is not.
    start, end = clicks.filter(pl.col("finding").is_not_null(), label="data centre")["timestamp"][[200, 300]]
    outcome = day.outcome(start_us=start, end_us=end)
    billed, inside = day.clicks(outcome), pl.col("timestamp").is_between(start, end, closed="left")
    assert billed["category"].equals(
        clicks.select(pl.when(inside).then("category").otherwise("live")).to_series()
    )
    charged = clicks.filter(inside).drop_nulls("finding")
    assert sum(each.cost for each in outcome.findings) == charged.select(MICROS).item()
    assert outcome.publishers["blamed_clicks"].sum() <= len(charged)


def test_every_conversion_is_accounted_for(day, outcome):
    joined = outcome.conversions
    assert joined.read == joined.joined == len(day.conversions)
    assert joined.duplicates == joined.orphans == 0
