"""Three brokers with replication 3, and what the loss of one costs a worker and a librdkafka producer."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise

import confluent_kafka
from kafka import KafkaAdminClient, errors

from detector.simulation import json_values
from tests.broker import Broker, LocalBroker, free_port, require
from tests.pipeline import Pipeline, until

ROLES = ("leader", "group coordinator", "transaction coordinator")
FAULTS = ("kill", "freeze")
NODES = (1, 2, 3)
SEND_SECONDS = 0.1
SETTLED_SECONDS = 2
PATIENCE_SECONDS = 180


class Cluster(Broker):
    """Each node is a controller too. Node 1 coordinates every group, and node 2 every transaction."""

    HOLDERS = {"group coordinator": 1, "transaction coordinator": 2, "leader": 3}  # noqa: RUF012

    def __init__(self, folder, properties):
        controllers = ["--controller-ports", *(str(free_port()) for _ in NODES)]
        self.nodes = {
            node: LocalBroker(folder / f"node-{node}", properties, options=[*controllers, f"--node={node}"])
            for node in NODES
        }
        super().__init__(",".join(node.address for node in self.nodes.values()))

    def start(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(LocalBroker.start, self.nodes.values()))
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            compacted = {"cleanup.policy": "compact"}
            for name, role in (("__consumer_offsets", ROLES[1]), ("__transaction_state", ROLES[2])):
                admin.create_topics({name: {"assignments": self._led_by(role), "configs": compacted}})

    def topic(self, partitions=1, configs=None, name=None):
        """A topic that the holder of the role `leader` leads."""
        name, configs = name or self.name("clicks"), {"retention.ms": "-1", **(configs or {})}
        layout = {"assignments": self._led_by("leader", partitions), "configs": configs}
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            admin.create_topics({name: layout}, wait_for_metadata=True)
        return name

    def restore_roles(self):
        """Wait until every replica is in sync, and every node has its own role again."""

        def restored():
            time.sleep(0.5)
            # A client goes on using the brokers that it first found, so each try has its own.
            with (
                suppress(errors.KafkaError),
                closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin,
            ):
                partitions = [each for topic in admin.describe_topics() for each in topic["partitions"]]
                if all(len(each["isr_nodes"]) == len(NODES) for each in partitions):
                    admin.elect_leaders(0)
                    return all(each["leader_id"] == each["replica_nodes"][0] for each in partitions)
            return False

        until(restored, PATIENCE_SECONDS)

    @contextmanager
    def without(self, role, fault):
        node = self.nodes[self.HOLDERS[role]]
        getattr(node, fault)()
        try:
            yield
        finally:
            node.thaw() if fault == "freeze" else node.start()

    def _led_by(self, role, partitions=1):
        replicas = sorted(NODES, key=lambda node: node != self.HOLDERS[role])
        return dict.fromkeys(range(partitions), replicas)


@contextmanager
def three_brokers(folder, properties=None):
    require("java"), require("mvn")
    cluster = Cluster(folder, properties or {})
    try:
        cluster.start()
        yield cluster
    finally:
        for node in cluster.nodes.values():
            node.kill()
            shutil.rmtree(node.folder / "data", ignore_errors=True)


class Peer:
    """A transactional librdkafka producer that commits a message and a group's offset, as a worker does."""

    def __init__(self, cluster):
        self.commit_times = []
        self._topic = cluster.topic()
        common = {"bootstrap.servers": cluster.address, "log_level": 0}
        with closing(confluent_kafka.Consumer({**common, "group.id": cluster.name("peer")})) as consumer:
            self._group = consumer.consumer_group_metadata()
        self._options = {**common, "transactional.id": cluster.name("peer")}

    def run(self, stop):
        """After an error it starts over with a new producer, as a worker does."""
        while not stop.is_set():
            with suppress(confluent_kafka.KafkaException):
                self._commit_until(stop)

    def _commit_until(self, stop):
        producer = confluent_kafka.Producer(self._options)
        producer.init_transactions(PATIENCE_SECONDS)
        while not stop.wait(SEND_SECONDS):
            producer.begin_transaction()
            producer.produce(self._topic, b"flag")
            offset = confluent_kafka.TopicPartition(self._topic, 0, len(self.commit_times))
            producer.send_offsets_to_transaction([offset], self._group, PATIENCE_SECONDS)
            producer.commit_transaction(PATIENCE_SECONDS)
            self.commit_times.append(time.monotonic())


@dataclass
class Trial:
    worker_stall: float
    """The longest time, in seconds, without a commit of clicks."""
    peer_stall: float
    peer_recovered: bool
    """Whether it committed again while the broker was still lost."""
    recoveries: int
    """Times that the worker dropped its state."""
    log: str


def _judged(worker, metric="detector_clicks_total"):
    lines = worker.get("/metrics")[1].splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(metric))


def trial(cluster, folder, clicks, role, fault, peer_seconds):
    """Lose a broker while clicks flow, until the worker and its peer both commit again. Audits the output.

    The peer is given `peer_seconds` longer than the worker. Then the broker returns, which ends its stall.
    """
    cluster.restore_roles()
    run = Pipeline(cluster, folder, settings={"state.memory_mb": 8})
    for name in (run.output_topic, f"{run.output_topic}.dead"):
        cluster.topic(name=name)
    values = json_values(clicks.drop("label"), "epoch")
    # Quick to give up on a broker, so that the worker has clicks as soon as it can read them.
    impatient = {"socket.timeout.ms": 2000, "request.timeout.ms": 1000, "log_level": 0}
    source = confluent_kafka.Producer(
        {"bootstrap.servers": cluster.address, "enable.idempotence": True, **impatient}
        | {"topic.metadata.refresh.interval.ms": 500, "metadata.max.age.ms": 900_000}
    )
    stop, peer, commit_times, sent = threading.Event(), Peer(cluster), [], 0

    def send_and_watch():
        nonlocal sent
        judged = 0
        while not stop.wait(SEND_SECONDS):
            for value in values[sent : sent + 5]:
                source.produce(run.input, value)
                sent += 1
            if judged < (judged := _judged(worker)):
                commit_times.append(time.monotonic())

    def wait_for_commits(since, *series):
        for times in series:
            until(lambda times=times: sum(moment > since for moment in times) >= 10, PATIENCE_SECONDS)

    with closing(run), ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(stop.set)
        worker = run.spawn()
        until(lambda: worker.is_in("active"), PATIENCE_SECONDS)
        sending, peer_running = pool.submit(send_and_watch), pool.submit(peer.run, stop)
        wait_for_commits(0, commit_times, peer.commit_times)
        firsts = len(commit_times) - 1, len(peer.commit_times) - 1
        with cluster.without(role, fault):
            lost = time.monotonic() + SETTLED_SECONDS
            wait_for_commits(lost, commit_times)
            deadline = time.monotonic() + peer_seconds
            until(lambda: peer.commit_times[-1] > lost or time.monotonic() > deadline, PATIENCE_SECONDS)
            stop.set()
            sending.result()
            assert source.flush(PATIENCE_SECONDS) == 0
            run.settle()
            recoveries = round(_judged(worker, "detector_recoveries_total")) - 1
            worker.stop()
            peer_recovered = peer.commit_times[-1] > lost
        peer_running.result()
        if not peer_recovered:
            peer.commit_times.append(time.monotonic())
        cluster.restore_roles()
    assert "Traceback" not in worker.log
    output = run.output()
    assert output.verdicts() == run.undisturbed(clicks[:sent])
    output.audit(clicks[:sent])
    stalls = (
        max(later - earlier for earlier, later in pairwise(times[first:]))
        for times, first in zip((commit_times, peer.commit_times), firsts, strict=True)
    )
    return Trial(*stalls, peer_recovered, recoveries, worker.log)
