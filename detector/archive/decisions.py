"""The log of what people have overturned. An entry is a numbered file that is never changed or deleted."""

import io
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Literal

import msgspec
import polars as pl
from msgspec.structs import replace

from detector.archive.layout import ORDER
from detector.archive.records import Record, encoded, read_record
from detector.archive.store import Store
from detector.errors import DetectorError
from detector.messages.privacy import Privacy
from detector.review.scope import Scope

Target = Literal["finding", "click"]

_FOLDER = "decisions"


class Decision(Record, kw_only=True):
    number: int
    """From 1."""
    made_us: int
    action: Literal["overturn", "undo"]
    target: Target
    id: str
    """A click's is as the archive holds it."""
    by: str
    reason: str
    subject: str | None = None
    clicks: int = 0
    cost_micros: int = 0
    records: str | None = None
    """The file that lists its clicks."""
    scope: Scope | None = None
    blocked: list[dict[str, Any]] = msgspec.field(default_factory=list)
    """What the finding had put on the block list. The clicks that this has denied are paid too."""
    undoes: int | None = None

    def shown(self, privacy: Privacy) -> "Decision":
        """Less what today's settings hide. A click's id that they drop is empty."""
        name = (privacy.value("click_id", self.id) or "") if self.target == "click" else self.id
        return replace(self, id=name, subject=self.subject and privacy.entity(self.subject))


def read_log(store: Store, count: int | None = None) -> list[Decision]:
    """All entries, or the first `count`."""
    held = sum(name.removesuffix(".json").isdecimal() for name in store.names_in(_FOLDER))
    log = []
    for number in range(1, 1 + (held if count is None else count)):
        if not (decision := read_record(store, _name(number), Decision)):
            raise DetectorError(f"{store.location(_name(number))} is gone. Restore it from a backup")
        log.append(decision)
    return log


def in_force(log: Sequence[Decision]) -> list[Decision]:
    undone = {each.undoes for each in log}
    return [each for each in log if each.action == "overturn" and each.number not in undone]


def append(store: Store, decision: Decision) -> bool:
    """False if another has taken its number meanwhile."""
    return store.create(_name(decision.number), encoded(decision))


def keep_records(store: Store, clicks: pl.DataFrame) -> str:
    """List the clicks of a decision to come, by what identifies them, and give the list's name."""
    content = io.BytesIO()
    clicks.select(ORDER).write_parquet(content)
    name = f"{_FOLDER}/clicks-{sha256(content.getvalue()).hexdigest()[:16]}.pq"
    store.create(name, content.getvalue())
    return name


def records_of(store: Store, decision: Decision) -> pl.DataFrame:
    try:
        return pl.read_parquet(store.read(decision.records or ""))
    except (OSError, pl.exceptions.ComputeError):
        raise DetectorError(
            f"{store.location(decision.records or '')}: cannot read the clicks of decision "
            f"{decision.number}. Restore the file from a backup"
        ) from None


def _name(number: int) -> str:
    return f"{_FOLDER}/{number:06}.json"
