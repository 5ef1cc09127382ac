"""What a topic's partitions are called in the archive, and how far it has come in each."""

from collections.abc import Collection
from itertools import count

from detector.archive.cut import Source, Table
from detector.archive.reading import Archive
from detector.archive.store import Store
from detector.kafka.topics import Topic, Topics


def sources_of(
    store: Store, topics: Topics, topic: Topic, partitions: Collection[int], table: Table
) -> dict[int, Source]:
    """As the archive holds them now; without spans if it does not.

    A partition that ends before what is archived of it has begun again, or lost records. Its offsets will be
    used twice, so it goes on as another source.
    """
    held = Archive(store.root).cut.sources
    ends, sources = topics.written(topic), {}
    for partition in partitions:
        first = f"{topic.name}/{partition}" + (f"@{topic.id}" if topic.id else "")
        source = None
        for number in count(1):
            name = first if number == 1 else f"{first}#{number}"
            if name not in held:
                break
            source = held[name]
        if source is None or source.spans[-1].end > ends[partition]:
            source = Source(name, table, topic.name, partition)
        sources[partition] = source
    return sources
