import pytest

from tests.review.market import eventful_day
from tests.review.passes import Passes


@pytest.fixture(scope="session")
def day(tmp_path_factory):
    return Passes(tmp_path_factory.mktemp("day"), *eventful_day())


@pytest.fixture(scope="session")
def outcome(day):
    return day.outcome()


@pytest.fixture(scope="session")
def clicks(day, outcome):
    return day.clicks(outcome)
