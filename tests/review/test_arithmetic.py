"""The weighing of evidence, on cases worked out on paper."""

from math import exp, log
from types import SimpleNamespace

import numpy as np
import pytest

from detector.review.conviction import CONVERSIONS, Fact, weight_of
from detector.review.lags import lag_facts
from detector.review.quality import Quality, apart
from detector.review.statistics import discovery_threshold
from detector.review.traits import Rarity


@pytest.mark.parametrize(
    ("odds", "tested", "needed"),
    [
        # Of 10 tested at 5%, the strongest needs odds of 200, the second 100, the third 66.7, the fourth 50.
        ([250, 10], 10, 200),
        ([250, 120, 10], 10, 100),
        # Neither of the first two passes at its own place, but the third does and carries them.
        ([70, 90, 80], 10, 200 / 3),
        ([190, 90, 60, 40], 10, 200),
        ([], 10, 200),
        ([250, 120], 1000, 20_000),
    ],
)
def test_discovery_threshold(odds, tested, needed):
    assert discovery_threshold(np.log(np.array(odds, float)), tested, 0.05) == pytest.approx(log(needed))


def weight(**strengths):
    families = {"no_conversions": CONVERSIONS, "few_conversions": CONVERSIONS}
    return weight_of(
        [Fact(code, families.get(code, code), each, 0, 0, 0) for code, each in strengths.items()]
    )


def test_unrelated_facts_add_up():
    assert weight(timer_rhythm=4, few_networks=3, no_conversions=2) == 9


def test_conversions_that_speak_for_a_cohort_come_off():
    assert weight(timer_rhythm=4, few_networks=3, few_conversions=-5) == 2


def test_oddities_of_one_innocent_cause_count_once():
    office = {"few_networks": 3, "outdated_browsers": 2.5, "no_device_id": 1}
    assert weight(**office, no_conversions=4) == 3 + 4
    assert weight(**office) == weight(few_networks=3)


@pytest.mark.parametrize("code", ["timer_rhythm", "no_conversions"])
def test_one_fact_alone_is_no_more_than_unusual(code):
    assert weight(**{code: 9}) == Rarity.UNUSUAL


def test_a_trifle_does_not_let_one_strong_fact_convict():
    assert weight(no_conversions=9, no_device_id=1) < 5 < weight(no_conversions=9, at_night=2)


def test_what_no_person_can_do_stands_alone():
    assert weight(inhuman_rate=Rarity.INHUMAN.value) == Rarity.INHUMAN


def test_no_facts_weigh_nothing():
    assert weight() == 0


def test_nothing_due_says_nothing():
    assert Quality(0.6).shortfall(apart(0, 0)) == pytest.approx(0, abs=0.01)


def test_a_small_shortfall_is_the_poisson_odds():
    # People miss the one conversion due with a chance of about 1/e, and fraud, of which a tenth is people,
    # with 1/e**0.1. The spread of honest quality makes a miss a little less surprising.
    assert 0.7 * log(exp(-0.1) / exp(-1)) < Quality(0.2).shortfall(apart(0, 1)) < 1


def test_no_conversions_at_all_may_be_broken_tracking():
    # Even if 1 publisher in 10,000 lost its click ids, the odds could not pass 10,000 to 1.
    assert 3 < Quality(0.6).shortfall(apart(0, 1000)) < log(10_000)


def test_the_publishers_other_clicks_set_the_standard():
    quality = Quality(0.6)
    good, unknown, as_poor = (
        quality.shortfall(apart(2, 40, *rest)) for rest in ((100, 100), (0, 0), (20, 100))
    )
    assert good > unknown
    assert good > as_poor + 1


def test_each_conversion_counts_for_the_cohort_until_it_is_cleared():
    odds = [Quality(0.6).shortfall(apart(won, 20, 50, 50)) for won in (0, 2, 5, 10, 20)]
    assert odds == sorted(odds, reverse=True)
    assert odds[0] > 4
    assert odds[-1] < -2


def test_a_shortfall_says_less_where_honest_publishers_differ_more():
    assert Quality(0.4).shortfall(apart(1, 20)) > Quality(1.2).shortfall(apart(1, 20)) + 1


@pytest.mark.parametrize("won", [700, 1000, 5000])
def test_conversions_may_be_faked_so_they_clear_a_cohort_only_so_far(won):
    assert -3.5 < Quality(0.6).shortfall(apart(won, 1000, 1000, 1000)) < 0


def test_a_barren_publisher_is_no_evidence_against_a_few_of_its_clicks():
    assert Quality(0.6).shortfall(apart(0, 0.1, 0, 100)) < 0.2


def test_a_cohort_that_is_only_half_of_some_clicks_shows_in_their_conversions():
    # 400 are due of clicks that are half the cohort's, and 200 of the others.
    def odds(won):
        return Quality(0.6).shortfall(np.array([[200, won], [200, 400], [0, 200]], float))

    assert odds(200) > 2
    assert odds(400) < -1


@pytest.mark.parametrize(("in_tail", "strong"), [(0, True), (3, False)])
def test_a_missing_tail_of_conversions_counts_and_a_thin_one_does_not(in_tail, strong):
    # The slowest 35% are 7 of the 20 bins.
    ranks = np.array([10] * 13 + [in_tail] * 7, float)
    best = max(
        fact.strength for fact in lag_facts(SimpleNamespace(won=ranks.sum(), lag_ranks=ranks, instant=0))
    )
    assert best == Rarity.RARE if strong else best < 1
