"""What a review means for the findings of earlier ones. A click is charged to one open finding at a time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl
from msgspec.structs import replace

from detector.archive.decisions import Decision
from detector.archive.reading import Archive
from detector.archive.register import Entry, Register, keep_register, overturn_of, read_register
from detector.archive.reviewed import scan_reviewed
from detector.archive.statements import Statement
from detector.archive.store import Store
from detector.messages.findings import OPEN, OVERTURNED, WITHDRAWN, FindingMessage, parts_shown
from detector.messages.privacy import Privacy
from detector.messages.wire import iso_times
from detector.review.outcome import Outcome
from detector.settings import Settings
from detector.units import MICROS


def enter_findings(
    archive: Archive,
    settings: Settings,
    statement: Statement,
    outcome: Outcome,
    messages: Sequence[FindingMessage],
    decisions: Sequence[Decision],
) -> None:
    """Enter a review's findings, once its verdicts are kept."""
    register = read_register(archive.store)
    expired_us = archive.cut.expired_before_us or 0
    entries = {key: each for key, each in register.findings.items() if each.clicks_us[1] >= expired_us}
    by_subject = defaultdict(list)
    for entry in entries.values():
        by_subject[entry.subject_key].append(entry)

    raised = {}
    for finding, message in zip(outcome.findings, messages, strict=True):
        span = finding.start_us, finding.end_us
        same = entries.pop(finding.finding_id, None)
        forebears = [each for each in by_subject[finding.subject_key] if each is same or each.overlaps(*span)]
        raised[finding.finding_id] = Entry(
            message,
            statement.statement_id,
            finding.subject_key,
            list(finding.grounds),
            span,
            published=same.published if same else {},
            notified=sorted({key for each in forebears for key in each.notified}),
        )

    touched = [
        each
        for each in entries.values()
        if each.standing.status != WITHDRAWN and each.overlaps(statement.start_us, statement.end_us)
    ]
    left, privacy = _clicks_left(archive.store, touched), Privacy(settings)
    for entry in touched:
        heirs = (key for key, each in raised.items() if each.is_same_as(entry))
        amended = _cut_down(entry.raised, left[entry.raised.finding_id], privacy)
        if amended != entry.raised:
            gone = OVERTURNED if overturn_of(entry, decisions) else WITHDRAWN
            entry.amended = replace(
                amended, status=OPEN if amended.clicks else gone, replaced_by=next(heirs, None)
            )
    keep_register(archive.store, Register(findings=entries | raised))


def _clicks_left(store: Store, entries: list[Entry]) -> defaultdict[str, list[dict[str, Any]]]:
    left = defaultdict[str, list[dict[str, Any]]](list)
    if entries:
        rows = scan_reviewed(
            store, min(each.clicks_us[0] for each in entries), max(each.clicks_us[1] for each in entries)
        )
        theirs = rows.filter(pl.col("finding").is_in([each.raised.finding_id for each in entries]))
        time = pl.col("timestamp").cast(pl.Int64)
        sums = theirs.group_by("finding", "publisher_id").agg(
            pl.sum("cost_micros"), clicks=pl.len(), first=time.min(), last=time.max()
        )
        for row in (
            sums.sort("clicks", "publisher_id", descending=True).collect(engine="streaming").to_dicts()
        ):
            left[row["finding"]].append(row)
    return left


def _cut_down(finding: FindingMessage, left: list[dict[str, Any]], privacy: Privacy) -> FindingMessage:
    cost = sum(row["cost_micros"] for row in left)
    if left:
        start, end = iso_times([min(row["first"] for row in left), max(row["last"] for row in left)])
        finding = replace(finding, start=start, end=end)
    return replace(
        finding,
        clicks=sum(row["clicks"] for row in left),
        cost=cost / MICROS,
        cost_micros=cost,
        publishers=parts_shown(
            ((row["publisher_id"], row["clicks"], row["cost_micros"], finding.blamed) for row in left),
            privacy,
        ),
    )
