import pytest

from detector.messages.privacy import Privacy
from detector.monitoring.publishers import TopPublishers
from detector.settings import load_settings


def top(settings, *publishers):
    tally = TopPublishers(settings, lambda: 0)
    tally.add((publisher, 0.5) for publisher in publishers)
    return tally.top(10)


@pytest.mark.parametrize("name", ["publisher_id", "Site ID"])
def test_a_hidden_publisher_is_labelled_as_in_its_totals(name):
    hashing = load_settings(None, {"output.hash_fields": name, "output.hash_key": "k" * 16})
    [(label, _, _)] = top(hashing, "site9")
    assert "site9" != label == Privacy(hashing).value("publisher_id", "site9")
    dropping = load_settings(None, {"output.drop_fields": name})
    assert top(dropping, "site9", "site8", None) == [("(hidden)", 2, 1.0), ("(none)", 1, 0.5)]


def test_long_ids_that_begin_alike_stay_two():
    assert len(top(load_settings(), "p" * 200 + "1", "p" * 200 + "2")) == 2
