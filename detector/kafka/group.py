"""Membership of the consumer group: who holds which partitions. The records are read by another client."""

import time
from collections.abc import Iterable
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from detector.kafka.clients import connect, disconnect, network_of
from detector.kafka.internals import coordinator
from detector.kafka.topics import Commit, Topic
from detector.settings.service import KafkaSettings

_METADATA_AGE_MS = 3000  # how soon added partitions and a recreated topic are seen
_TIMEOUT_MS = 1000
# While a replica is lost, a coordinator may hold a heartbeat for 5 s. The next must come within the session.
_HEARTBEAT_MS = 300


class AllToOne(AbstractPartitionAssignor):  # type: ignore[misc]
    """Gives every partition to the member that held them last, so that the others stand by."""

    name = "detector-all-to-one"

    def __init__(self) -> None:
        self._held_in_generation = 0

    def metadata(self, topics: Iterable[str]) -> Any:
        return ConsumerProtocolSubscription(0, list(topics), self._held_in_generation.to_bytes(4))

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, Any]:
        owner = max(members, key=lambda member: (member.metadata.user_data, member.member_id))
        everything = [
            (name, sorted(cluster.partitions_for_topic(name) or ())) for name in owner.metadata.topics
        ]
        return {
            member.member_id: ConsumerProtocolAssignment(0, everything if member is owner else [], b"")
            for member in members
        }

    def on_assignment(self, assignment: Any, generation: int) -> None:
        self._held_in_generation = generation if assignment.partitions() else 0


class Group:
    """One thread at a time. Partitions change hands only inside `poll`, so never during a commit."""

    def __init__(self, settings: KafkaSettings, topic: Topic, share: bool, session_seconds: float) -> None:
        self._topic = topic
        self._consumer = connect(
            KafkaConsumer,
            settings,
            group_id=settings.group_id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor if share else AllToOne()],
            session_timeout_ms=round(session_seconds * 1000),
            heartbeat_interval_ms=min(_HEARTBEAT_MS, round(session_seconds * 1000 / 6)),
            metadata_max_age_ms=_METADATA_AGE_MS,
        )
        self._coordinator = coordinator(self._consumer)
        self._consumer.subscribe([topic.name])
        self.partitions: frozenset[int] = frozenset()
        self.identity: Any = None
        """The membership in which `partitions` were given. The broker refuses a commit under a stale one.

        It is kept from `poll`: once expelled, the library reports a blank one, which the broker never fences.
        """
        # A leader that joins before it knows the topic hands out nothing, and rebalances again.
        deadline = time.monotonic() + _TIMEOUT_MS / 1000
        while self.topic_changed() and time.monotonic() < deadline:
            time.sleep(0.005)

    def close(self) -> None:
        disconnect(self._consumer)

    def poll(self) -> bool:
        """Take part in any rebalance. False while it goes on, or while the coordinator is out of reach."""
        if not self._coordinator.poll(timeout_ms=_TIMEOUT_MS):
            return False
        identity = self._consumer.group_metadata()
        if identity.generation_id < 0:
            return False
        self.identity = identity
        self.partitions = frozenset(place.partition for place in self._consumer.assignment())
        return True

    @property
    def connected(self) -> bool:
        return not self._coordinator.coordinator_unknown()

    def topic_changed(self) -> bool:
        """Whether the topic is gone, or is another one of the same name."""
        cluster = network_of(self._consumer).cluster
        exists = cluster.partitions_for_topic(self._topic.name) is not None
        return not exists or str(cluster.topic_id(self._topic.name) or "") != self._topic.id

    def committed(self) -> dict[int, Commit]:
        """The offsets of `partitions`. Times out while a transaction that may change them is open."""
        places = [TopicPartition(self._topic.name, partition) for partition in self.partitions]
        found = self._coordinator.fetch_committed_offsets(places, timeout_ms=_TIMEOUT_MS)
        return {place.partition: Commit(at.offset, at.metadata or "") for place, at in found.items()}
