"""What `detector check` shows: how a sample of records was read, and what detection will lack."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl
from rich.console import Console
from rich.text import Text

from detector.errors import UsageError
from detector.events.batch import IS_READABLE, REVIEW_FIELDS
from detector.events.names import USUAL_NAMES
from detector.messages.privacy import Privacy
from detector.messages.wire import iso_time
from detector.report.summary import plain_table
from detector.report.wording import counted, escaped, percent, period, short
from detector.signals.catalogue import REASONS

HIDDEN = "(hidden)"

_CAUSES = 8


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    which: str
    """Which of the records were taken: `first` or `latest`."""
    frame: pl.DataFrame
    """A batch's columns, and `place`, which says where each record is."""
    sources: dict[str, str]
    notes: list[str]


def print_check(console: Console, sample: Sample, privacy: Privacy) -> None:
    """Raises UsageError, after printing, if the sample has records and no click among them."""
    frame, name = sample.frame, escaped(sample.name)
    if frame.is_empty():
        console.print(f"{name} can be read, but holds no records yet.")
        return
    clicks = frame.filter(IS_READABLE)
    rejected, skipped = frame["rejection"].count(), int(frame["skipped"].sum())
    counts = f"{counted(clicks.height, 'click')}, {rejected:,} rejected, {skipped:,} skipped by the filter"
    console.print(Text(f"{name}, the {sample.which} {counted(frame.height, 'record')}: {counts}", "bold"))
    if clicks.height:
        times = clicks["timestamp"].to_numpy()
        console.print(period(int(times.min()), int(times.max())))
        shown = [field for field in USUAL_NAMES if field not in REVIEW_FIELDS or field in sample.sources]
        print_fields(console, clicks, shown, sample.sources, privacy)
        _print_signals(console, {field for field in USUAL_NAMES if clicks[field].count()})
    print_causes(console, frame, "rejection", "Rejected", privacy)
    print_causes(console, frame, "unread", "Scored without a field", privacy)
    for note in sample.notes:
        console.print(f"\n{escaped(privacy.sentence(note))}", soft_wrap=True)
    console.print()
    if not clicks.height:
        mend = "the causes are above" if rejected else "input.filter skips them all"
        raise UsageError(f"{name}: none of the sampled records is a click; {mend}")


def print_fields(
    console: Console, events: pl.DataFrame, fields: Iterable[str], sources: dict[str, str], privacy: Privacy
) -> None:
    table = plain_table("field", "read from", ">present", ">distinct", "example")
    for field in fields:
        values = events[field].drop_nulls()
        if values.is_empty():
            table.add_row(field, Text(short(sources.get(field, "not found"))), style="dim")
            continue
        example = iso_time(values[0]) if values.dtype == pl.Int64 else str(values[0])
        example = privacy.value(field, example) or HIDDEN
        counts = percent(len(values), events.height), f"{values.n_unique():,}"
        table.add_row(field, Text(short(sources[field], 120)), *counts, Text(short(example, 48)))
    console.print("", table, sep="")


def _print_signals(console: Console, present: set[str]) -> None:
    off: dict[str, list[str]] = {}
    for reason in REASONS:
        if lacking := [field for field in reason.needs if field not in present]:
            off.setdefault(" and ".join(lacking), []).append(reason.code)
    count = sum(map(len, off.values()))
    if not count:
        console.print(f"\nAll {len(REASONS)} signals have the fields they need.")
        return
    console.print(Text(f"\n{count} of {len(REASONS)} signals will be off", "bold"))
    table = plain_table("for want of", "signals")
    for fields, codes in off.items():
        table.add_row(fields, ", ".join(codes))
    console.print(table)
    if "device_id" not in present:
        console.print("Without device_id, an address with its user agent stands in, as weaker evidence.")


def print_causes(console: Console, frame: pl.DataFrame, column: str, title: str, privacy: Privacy) -> None:
    problems = frame.drop_nulls(column)
    if problems.is_empty():
        return
    cause = pl.col(column).str.split(": ").list.first().alias("cause")
    groups = problems.group_by(cause, maintain_order=True).agg(pl.len(), pl.first("place", column))
    table = plain_table(">records", "first at", "cause")
    for _, count, place, text in (
        groups.sort("len", descending=True, maintain_order=True).head(_CAUSES).rows()
    ):
        table.add_row(f"{count:,}", place, Text(escaped(privacy.cause(text))))
    console.print(Text(f"\n{title}", "bold"))
    console.print(table)
