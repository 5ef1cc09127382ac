"""What is committed beside each partition's offset, so that any worker can carry on from it."""

import msgspec

from detector.errors import UsageError
from detector.kafka.topics import Commit

VERSION = 1


class TotalsMark(msgspec.Struct, frozen=True, array_like=True):
    """Where to find a partition's totals in the output topic."""

    shared: bool
    part: str | None
    """The part of the hourly totals that this partition's clicks count toward."""
    counted: int
    """The published totals include the clicks before this offset."""
    open_from_us: int
    checkpoint: str
    """Every open total was published under this name, which all later totals and flags carry too."""
    checkpoint_ms: int
    messages: int
    """How many messages carry the name, so that the loss of any is noticed."""


class CommitMetadata(msgspec.Struct, frozen=True, array_like=True):
    version: int
    offset: int
    """A tool that moves the group's offset leaves this behind, or drops the whole metadata."""
    topic_id: str
    first_partitions: int
    """How many partitions the topic had when the group began. Later ones are read from their start."""
    proven: bool
    """Whether the group has ever been able to read its clicks."""
    clock_us: int | None
    totals: TotalsMark
    hidden_names: str = ""
    """Stands for the names to hide that the group's clicks were seen to have."""

    def commit(self) -> Commit:
        return Commit(self.offset, msgspec.json.encode(self).decode())


def read_metadata(commit: Commit) -> CommitMetadata | None:
    """None where something other than the detector committed the offset."""
    try:
        return (
            msgspec.json.decode(commit.note, type=CommitMetadata)
            if _version(commit.note) == VERSION
            else None
        )
    except msgspec.DecodeError:
        return None


def _version(note: str) -> int | None:
    match msgspec.json.decode(note):
        case [int(version), int(), str(), *_] if version > VERSION:
            raise UsageError(
                "the group's offsets were committed by a newer release. Upgrade, or use another group"
            )
        case [int(version), *_]:
            return version
    return None
