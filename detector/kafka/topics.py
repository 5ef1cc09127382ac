"""What the cluster says about topics, and creating them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import TracebackType
from typing import Any, NamedTuple, Self, TypeVar

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.consumer import IsolationLevel, OffsetSpec

from detector.errors import DetectorError, UsageError
from detector.kafka.clients import connect, disconnect
from detector.settings.service import KafkaSettings

DEFAULT_MESSAGE_BYTES = 1_000_000
FAILOVER_SECONDS = 20
"""A cluster takes 9 s by default to give up on a broker, and some more if that was its controller too."""

_TIMEOUT_MS = 10_000
_RETRY_SECONDS = 0.25

Result = TypeVar("Result")

Offsets = dict[int, int]
"""An offset for each of a topic's partitions."""


class MissingTopic(UsageError):
    """The topic does not exist."""


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    id: str
    """Changes when the topic is deleted and created again. Empty on brokers before 2.8."""
    partitions: int


class Commit(NamedTuple):
    offset: int
    note: str


class Topics:
    """An admin client. Calls wait out a failover, and raise when the cluster is lost."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._admin = connect(KafkaAdminClient, settings)
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._closed = True
        disconnect(self._admin)

    def find(self, name: str) -> Topic | None:
        (found,) = self._ask(lambda admin: admin.describe_topics([name]))
        error = errors.for_code(found["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            return None
        if error is not errors.NoError:
            raise error(name)
        return Topic(name, str(found.get("topic_id") or ""), len(found["partitions"]))

    def require(self, name: str) -> Topic:
        if topic := self.find(name):
            return topic
        raise MissingTopic(
            f"{self._settings.bootstrap_servers}: there is no topic `{name}`. Create it, or name another"
        )

    def ensure(self, name: str, partitions: int = -1, configs: Mapping[str, str] | None = None) -> Topic:
        """Create a topic unless it exists: at the default replication, and with `configs` if allowed."""
        if topic := self.find(name):
            return topic
        try:
            layout = {"num_partitions": partitions, "configs": dict(configs or {})}
            self._ask(lambda admin: admin.create_topics({name: layout}))
        except errors.TopicAlreadyExistsError:
            pass
        except errors.BrokerResponseError as error:
            if isinstance(error, errors.RetriableError):
                raise
            if configs:
                return self.ensure(name, partitions)
            raise DetectorError(
                f"{self._settings.bootstrap_servers}: cannot create the topic `{name}` "
                f"({type(error).__name__}). Have it created, or name another"
            ) from None
        self._admin.wait_for_topics([name])
        return self.require(name)

    def message_bytes(self, name: str) -> int:
        """The largest record batch that the topic takes; Kafka's default where that may not be read."""
        return int(self.config(name, "max.message.bytes") or DEFAULT_MESSAGE_BYTES)

    def config(self, name: str, key: str) -> str | None:
        """None where it may not be read."""
        resource = ConfigResource(ConfigResourceType.TOPIC, name, [key])
        try:
            found = self._ask(lambda admin: admin.describe_configs([resource], config_filter="all"))
            return str(found["topic"][name][key]["value"])
        except (errors.AuthorizationError, KeyError):
            return None

    def starts(self, topic: Topic) -> Offsets:
        return self._offsets(topic, OffsetSpec.EARLIEST, IsolationLevel.READ_COMMITTED)

    def ends(self, topic: Topic) -> Offsets:
        """Where a read_committed reader stops for now: before the first open transaction."""
        return self._offsets(topic, OffsetSpec.LATEST, IsolationLevel.READ_COMMITTED)

    def written(self, topic: Topic) -> Offsets:
        """The end of everything written, open transactions included."""
        return self._offsets(topic, OffsetSpec.LATEST, IsolationLevel.READ_UNCOMMITTED)

    def first_at(self, topic: Topic, time_ms: int) -> Offsets:
        """The first offsets stamped `time_ms` or later, for the partitions that have one."""
        found = self._offsets(topic, time_ms, IsolationLevel.READ_UNCOMMITTED)
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    def committed(self, topic: Topic, group: str | None = None) -> dict[int, Commit]:
        """A group's offsets on all partitions, without waiting for transactions that are under way."""
        found = self.all_committed(group or self._settings.group_id)
        return {partition: commit for (name, partition), commit in found.items() if name == topic.name}

    def all_committed(self, group: str) -> dict[tuple[str, int], Commit]:
        """By topic and partition."""
        offsets = self._ask(lambda admin: admin.list_group_offsets(group))[group]
        return {
            place: Commit(found.offset, found.metadata or "")
            for place, found in offsets.items()
            if found.offset >= 0
        }

    def set_committed(self, topic: Topic, commits: Mapping[int, Commit]) -> None:
        """Set our group's offsets. The broker leaves them as they are while the group has members."""
        offsets = {
            TopicPartition(topic.name, partition): OffsetAndMetadata(commit.offset, commit.note)
            for partition, commit in commits.items()
        }
        results = self._ask(lambda admin: admin.alter_group_offsets(self._settings.group_id, offsets))
        for error in results.values():
            if error not in (errors.NoError, errors.UnknownMemberIdError, errors.RebalanceInProgressError):
                raise error(self._settings.group_id)

    def groups(self) -> list[str]:
        """Those that we may see."""
        return [group["group_id"] for group in self._ask(lambda admin: admin.list_groups())]

    def members(self, group: str) -> int:
        """0 too where the group is unknown, or may not be seen."""
        return len(self._ask(lambda admin: admin.describe_groups([group]))[group]["members"])

    def _offsets(self, topic: Topic, which: int, isolation: int) -> Offsets:
        wanted = {TopicPartition(topic.name, partition): which for partition in range(topic.partitions)}
        found = self._ask(lambda admin: admin.list_partition_offsets(wanted, isolation, _TIMEOUT_MS))
        return {place.partition: result.offset for place, result in sorted(found.items())}

    def _ask(self, question: Callable[[Any], Result]) -> Result:
        """Each retry has a new client, since the library's never forgets a coordinator."""
        deadline = time.monotonic() + FAILOVER_SECONDS
        while True:
            try:
                return question(self._admin)
            except errors.RetriableError as error:
                missing = isinstance(error, errors.UnknownTopicOrPartitionError)
                if missing or self._closed or time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_SECONDS)
            stale, self._admin = self._admin, connect(KafkaAdminClient, self._settings)
            disconnect(stale)
            if self._closed:  # by another thread, meanwhile
                disconnect(self._admin)
