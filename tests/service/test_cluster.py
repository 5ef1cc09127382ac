"""One of three brokers is lost. `scripts/chaos_cluster.py` makes the close comparison with librdkafka."""

from contextlib import closing

import pytest

from detector.kafka.reader import read_to_end
from tests.cluster import FAULTS, ROLES, three_brokers, trial
from tests.pipeline import Pipeline

pytestmark = [pytest.mark.cluster, pytest.mark.broker]

# The cluster itself takes about 10 s. These leave room for a busy machine.
LONGEST_STALL_SECONDS = 60
SLACK_SECONDS = 30


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with three_brokers(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_lost_broker_loses_and_doubles_nothing_and_is_soon_replaced(cluster, tmp_path, clicks, role, fault):
    cost = trial(cluster, tmp_path, clicks, role, fault, peer_seconds=0)
    assert cost.worker_stall < min(LONGEST_STALL_SECONDS, 2 * cost.peer_stall + SLACK_SECONDS), cost.log


def test_a_worker_starts_while_a_broker_hangs(cluster, tmp_path, clicks):
    cluster.restore_roles()
    run = Pipeline(cluster, tmp_path, 3, settings={"state.memory_mb": 8})
    for name in (run.output_topic, f"{run.output_topic}.dead"):
        cluster.topic(name=name)
    run.send(clicks[:3000])
    with closing(run), cluster.without("leader", "freeze"):
        worker = run.spawn("--exit-at-end")
        assert sum(map(len, read_to_end(run.settings().kafka, run.input))) == 3000
        assert worker.process.wait(120) == 0, worker.log
    cluster.restore_roles()
    run.output().audit(clicks[:3000])
