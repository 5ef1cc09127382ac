"""The clients and topics that outlive a rebalance, and are built anew after any error."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from detector.errors import UsageError
from detector.kafka.group import Group
from detector.kafka.topics import Offsets, Topic, Topics
from detector.service.outbox import HEADROOM, SizeLimits
from detector.service.ownership import Ownership
from detector.settings import Settings

_UNCOMPACTED = {"cleanup.policy": "delete"}


@dataclass(frozen=True, slots=True)
class Cluster:
    topics: Topics
    topic: Topic
    """The input, as it was when the clients connected."""
    limits: SizeLimits
    group: Group
    ownership: Ownership
    unchecked_outputs: list[str]
    """Output topics whose settings may not be read, until a trial has shown that they are not compacted."""

    def has_committed(self, ends: Offsets, except_for: frozenset[int] = frozenset()) -> bool:
        """Whether the group as a whole has reached `ends`."""
        if not (others := [partition for partition in ends if partition not in except_for]):
            return True
        reached = self.topics.starts(self.topic)
        for partition, commit in self.topics.committed(self.topic).items():
            reached[partition] = max(commit.offset, reached.get(partition, 0))
        return all(reached[partition] >= ends[partition] for partition in others)


def compaction_refusal(topic: str) -> UsageError:
    return UsageError(
        f"{topic}: the topic is compacted, which would delete all but the last message of each key. "
        "Set its cleanup.policy to delete, or name another --output-topic"
    )


@contextmanager
def connected(settings: Settings, first_time: bool = False) -> Iterator[Cluster]:
    """Creates the output topics where they are missing. Leaving the block leaves the group."""
    kafka, service = settings.kafka, settings.service
    with Topics(kafka) as topics:
        topic = topics.require(kafka.input_topic)
        if kafka.conversions_topic and first_time:
            topics.require(kafka.conversions_topic)
        topics.ensure(kafka.output_topic, configs=_UNCOMPACTED)
        # A dead letter is the whole record and some headers.
        roomy = {"max.message.bytes": str(topics.message_bytes(topic.name) + 2 * HEADROOM)}
        topics.ensure(kafka.dead_letter_topic, configs=_UNCOMPACTED | roomy)
        outputs = (kafka.output_topic, kafka.dead_letter_topic)
        policies = {name: topics.config(name, "cleanup.policy") for name in outputs}
        for name in outputs:
            if "compact" in (policies[name] or ""):
                raise compaction_refusal(name)
        ownership = Ownership(settings, topics, topic)
        ownership.admit()
        limits = SizeLimits(
            topics.message_bytes(kafka.output_topic), topics.message_bytes(kafka.dead_letter_topic)
        )
        with closing(Group(kafka, topic, service.share_partitions, service.session_seconds)) as group:
            yield Cluster(
                topics, topic, limits, group, ownership, [name for name in outputs if not policies[name]]
            )
