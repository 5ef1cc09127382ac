"""The `finding` message: clicks that the review charges together, and the evidence against them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import astuple
from numpy.typing import NDArray

from detector.events.batch import ClickBatch
from detector.messages.flags import Flag
from detector.messages.privacy import Privacy
from detector.messages.wire import SCHEMA, clipped, iso_times
from detector.review.exhibits import Evidence, Shared
from detector.settings import Settings
from detector.units import MICROS

if TYPE_CHECKING:
    from detector.review.findings import Finding

NO_PUBLISHER = ""
OPEN, WITHDRAWN, OVERTURNED = "open", "withdrawn", "overturned"


class ReviewedFlag(Flag, tag="flag", gc=False):
    finding: str | None = None


class Part(msgspec.Struct, gc=False):
    """One publisher's part in a finding."""

    clicks: int
    cost: float
    cost_micros: int
    blamed: bool


class FindingMessage(msgspec.Struct, tag_field="type", tag="finding", omit_defaults=True, gc=False):
    schema: int
    finding_id: str
    kind: str
    status: str
    subject: str
    start: str
    end: str
    clicks: int
    cost: float
    cost_micros: int
    publishers: dict[str, Part]
    partners: list[str]
    shared: list[Shared]
    evidence: list[Evidence]
    replaced_by: str | None = None

    @property
    def blamed(self) -> bool:
        return any(part.blamed for part in self.publishers.values())


def reviewed_flags(flags: Sequence[Flag], findings: Iterable[str | None]) -> list[ReviewedFlag]:
    """Each flag with its finding, whose subject takes the place of the live incident's culprit."""
    named = [ReviewedFlag(*astuple(flag)) for flag in flags]
    for flag, finding in zip(named, findings, strict=True):
        flag.finding, flag.culprit = finding, flag.reasons[0].entity if finding else None
    return named


def parts_shown(parts: Iterable[tuple[str | None, int, int, bool]], privacy: Privacy) -> dict[str, Part]:
    """From each one's publisher, clicks, cost and blame. Publishers whose ids are dropped become one."""
    shown: dict[str, Part] = {}
    for publisher, clicks, cost, blamed in parts:
        part = shown.setdefault(
            privacy.value("publisher_id", publisher) or NO_PUBLISHER, Part(0, 0.0, 0, blamed)
        )
        part.clicks += clicks
        part.cost_micros += cost
        part.cost = part.cost_micros / MICROS
    return shown


class FindingWriter:
    """Turns findings into messages, with the fields that the settings name dropped or hashed.

    A subject or a shared value may spell a hidden value of its clicks. So where anything is hidden, each
    is shown only once `screen` has searched a click that has it.
    """

    def __init__(self, settings: Settings, findings: Sequence["Finding"]) -> None:
        self._privacy, self._findings = Privacy(settings), {each.finding_id: each for each in findings}
        self._subjects: dict[str, str] = {}
        self._values: dict[tuple[str, str, str], str] = {}

    def screen(self, batch: ClickBatch, findings: pl.Series) -> None:
        """`findings` has the id that each row is charged to, or null."""
        if not self._privacy.hides_anything:
            return
        charged = pl.DataFrame({"id": findings}).with_row_index().drop_nulls()
        for finding_id, indices in charged.group_by("id").agg("index").iter_rows():
            finding, rows = self._findings[finding_id], np.array(indices, np.int64)
            if finding_id not in self._subjects:
                self._subjects[finding_id] = self._screened(finding.subject, batch, rows)
            for each in finding.shared:
                key = finding_id, each.field, each.value
                if key not in self._values and len(having := _having(batch, rows, each.field, each.value)):
                    self._values[key] = self._screened(f":{each.value}", batch, having).removeprefix(":")

    def messages(self) -> list[FindingMessage]:
        return [self._message(finding) for finding in self._findings.values()]

    def _screened(self, entity: str, batch: ClickBatch, rows: NDArray[np.int64]) -> str:
        return self._privacy.entities([entity], batch.frame[rows[:1]], batch.events(rows[:1]))[0]

    def _message(self, finding: "Finding") -> FindingMessage:
        privacy, finding_id = self._privacy, finding.finding_id
        start, end = iso_times([finding.start_us, finding.end_us])
        parts = ((name, own.clicks, own.cost, own.blamed) for name, own in finding.publishers.items())
        return FindingMessage(
            schema=SCHEMA,
            finding_id=finding_id,
            kind=finding.kind,
            status=OPEN,
            subject=clipped(self._subjects[finding_id] if privacy.hides_anything else finding.subject),
            start=start,
            end=end,
            clicks=finding.clicks,
            cost=finding.cost / MICROS,
            cost_micros=finding.cost,
            publishers=parts_shown(parts, privacy),
            partners=[shown for each in finding.partners if (shown := privacy.value("publisher_id", each))],
            shared=[
                Shared(each.field, clipped(value), each.clicks)
                for each in finding.shared
                if (value := self._value(finding_id, each.field, each.value))
            ],
            evidence=finding.evidence,
        )

    def _value(self, finding_id: str, field: str, value: str) -> str | None:
        if self._privacy.hides(field):
            return self._privacy.named(field, value)
        return self._values.get((finding_id, field, value)) if self._privacy.hides_anything else value


def _having(batch: ClickBatch, rows: NDArray[np.int64], field: str, value: str) -> NDArray[np.int64]:
    """Those of `rows` with this value; all of them for a field that is not the event's, such as `asn`."""
    for column in (f"kept.{field}", field):
        if column in batch.frame.columns:
            return rows.compress(batch.frame[column].gather(rows).eq_missing(value).to_numpy())
    return rows
