import logging

import pytest

from tests.pipeline import Pipeline, traffic


@pytest.fixture(scope="session")
def clicks():
    """A little over an hour of traffic: a warm-up and several retrains."""
    return traffic(20_000)


@pytest.fixture
def pipeline(broker, tmp_path, caplog):
    """Makes pipelines on the shared broker, and ends their processes."""
    caplog.set_level(logging.INFO, "detector")
    caplog.set_level(logging.CRITICAL + 1, "kafka")
    caplog.handler.setLevel(logging.INFO)
    made = []

    def make(partitions=1, configs=None, on=broker):
        made.append(Pipeline(on, tmp_path, partitions, configs))
        return made[-1]

    yield make
    for each in made:
        each.close()
