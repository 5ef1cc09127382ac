"""Every finding that a review of the archive has raised, how it stands now, and who has been told."""

from collections.abc import Sequence

import msgspec

from detector.archive.decisions import Decision
from detector.archive.records import Record, encoded, read_record
from detector.archive.statements import FOLDER
from detector.archive.store import Store
from detector.messages.findings import FindingMessage

_NAME = f"{FOLDER}/findings.json"


class Entry(msgspec.Struct, omit_defaults=True):
    raised: FindingMessage
    """As the latest review that raised it had it."""
    statement_id: str
    subject_key: str
    grounds: list[str]
    clicks_us: tuple[int, int]
    """The times of its first and last click."""
    amended: FindingMessage | None = None
    """What is left of it, where later reviews have decided some of its clicks anew."""
    published: dict[str, str] = {}
    """By topic, a digest of what was last sent there."""
    notified: list[str] = []
    """The keys of receivers."""

    @property
    def standing(self) -> FindingMessage:
        return self.amended or self.raised

    def overlaps(self, first_us: int, last_us: int) -> bool:
        return self.clicks_us[0] <= last_us and first_us <= self.clicks_us[1]

    def is_same_as(self, other: "Entry") -> bool:
        """Under this id, or that of an overlapping period."""
        return self.subject_key == other.subject_key and self.overlaps(*other.clicks_us)


class Register(Record, kw_only=True):
    findings: dict[str, Entry] = msgspec.field(default_factory=dict)
    """By their ids, the most lately raised last."""


def read_register(store: Store) -> Register:
    return read_record(store, _NAME, Register) or Register()


def keep_register(store: Store, register: Register) -> None:
    store.write(_NAME, encoded(register))


def overturn_of(entry: Entry, decisions: Sequence[Decision]) -> Decision | None:
    """The one of these that overturned the finding, under this id or that of another period."""
    for each in decisions:
        if each.scope and each.scope.subject_key == entry.subject_key:
            first_us, last_us = each.scope.clicks_us
            within = first_us <= entry.clicks_us[0] and entry.clicks_us[1] <= last_us
            if (
                each.id == entry.raised.finding_id
                or within
                or (entry.overlaps(first_us, last_us) and not entry.standing.clicks)
            ):
                return each
    return None
