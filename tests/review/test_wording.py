import re
from types import SimpleNamespace

import polars as pl
import pytest

from detector.review.conviction import Fact
from detector.review.devices import Limits
from detector.review.records import HOUR
from detector.review.traits import CROWD
from detector.review.wording import MEANINGS, sentence
from tests.review.market import START_US

FEATURES = SimpleNamespace(
    limits=Limits(6), slot_width=HOUR, peers=SimpleNamespace(slots=pl.Series(range(24)) + START_US // HOUR)
)


def worded(code, observed, expected, among):
    return sentence(Fact(code, CROWD, 3.0, observed, expected, among, (2, 5)), FEATURES)


@pytest.mark.parametrize("code", MEANINGS)
def test_every_code_has_a_summary_and_a_sentence(code):
    text = worded(code, 1200.4, 33.333, 1500.2)
    assert "1,500" in text
    for each in (text, MEANINGS[code], worded(code, 0, 0, 0)):
        assert re.fullmatch(r"([A-Z\d]|under )[\w ,;:.%'()-]+[\w%)]", each), each
        assert not re.search(r"\b(nan|inf)\b|_|  |\.\d{3}|%s", each), each


@pytest.mark.parametrize(
    ("code", "figures", "words"),
    [
        ("no_conversions", (0, 44.3, 3094), ["None of these 3,094 clicks", "44 would be usual"]),
        ("few_conversions", (2, 7.46, 90), ["2 of these 90 clicks", "7.5 would be usual"]),
        ("timer_rhythm", (999, 0.4, 1000), ["99% of these 1,000 clicks", "under 0.1%"]),
        ("surge", (900, 50, 900), ["2027-01-02 02:00 to 2027-01-02 05:00 UTC", "900 clicks"]),
    ],
)
def test_a_sentence_gives_its_figures(code, figures, words):
    text = worded(code, *figures)
    assert all(each in text for each in words), text
