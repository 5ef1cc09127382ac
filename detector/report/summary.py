"""The answer in the terminal. Users' text goes in as `Text`, which Rich never reads as markup."""

from collections.abc import Iterator, Mapping, Sequence
from io import TextIOWrapper
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from detector.billing.statement import sum_of
from detector.messages.findings import FindingMessage
from detector.outputs.opening import is_standard_output, is_stream
from detector.report.publishers import lead_sentence, reasons_by_publisher, reasons_overall
from detector.report.wording import (
    UNREVIEWED,
    counted,
    duration,
    escaped,
    lasted,
    meaning,
    money,
    percent,
    period,
    publisher_name,
    short,
)
from detector.results.data import ReportData
from detector.results.origin import Origin
from detector.results.rejections import Rejections
from detector.signals.rules.repeated_click_id import repeated_click_id
from detector.units import MICROS

_STYLES = {"invalid": "magenta", "suspicious": "red", "unbillable": "yellow", "net": "green"}
_PUBLISHERS = 10
_NAMES = 5
_REASONS = 6
_INCIDENTS = 5
_FINDINGS = 5
_SENTENCES = 2
_SHARED = 3
_REJECTIONS = 20
_MANY_REPEATS, _SOME_REPEATS = 0.25, 20


def console_beside(targets: Mapping[str, Path | None]) -> Console:
    """On standard output, unless one of the output files goes there."""
    return new_console(stderr=any(map(is_standard_output, targets.values())))


def new_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if isinstance(console.file, TextIOWrapper):
        console.file.reconfigure(errors="backslashreplace")
    if not console.is_terminal:
        console.width = 120
    return console


def plain_table(*headers: str) -> Table:
    """A header that starts with `>` belongs to a column of numbers."""
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for header in headers:
        if header.startswith(">"):
            table.add_column(header[1:], justify="right", no_wrap=True)
        else:
            table.add_column(header, overflow="fold")
    return table


def print_summary(console: Console, data: ReportData, warnings: Sequence[str] = ()) -> None:
    """The answer, then the amounts, then the evidence."""
    table = data.statement()
    total = sum_of(table)
    priced = bool(total["gross_cost"])
    warnings = [*warnings] if data.reviewed else [UNREVIEWED, *warnings]
    warnings += _mostly_repeats(data, total["gross_clicks"])
    print_sections(console, _publishers(data, table, priced), _verdicts(data, total, priced))
    print_sections(console, *(iter([Text(short(warning, 800), "yellow")]) for warning in warnings))
    print_sections(
        console,
        _adjustments(data, total, priced),
        _findings(data, priced),
        _reasons(data),
        _incidents(data, priced),
    )
    print_rejections(console, data.rejections, "record")


def _mostly_repeats(data: ReportData, clicks: int) -> Iterator[str]:
    repeats = data.reasons().filter(pl.col("code") == repeated_click_id.code)["clicks"].sum()
    if repeats >= max(_MANY_REPEATS * clicks, _SOME_REPEATS):
        yield (
            f"{percent(float(repeats), clicks)} of the clicks repeat an earlier click id, and are not "
            "paid for. If that field does not name one click each, switch it off with --map click_id="
        )


def print_rejections(console: Console, rejections: Rejections, noun: str) -> None:
    print_sections(console, _rejections(rejections, noun))


def print_sections(console: Console, *sections: Iterator[RenderableType]) -> None:
    for section in sections:
        if parts := list(section):
            console.print()
            for part in parts:
                console.print(part, soft_wrap=isinstance(part, Text))


def print_origin(console: Console, origin: Origin) -> None:
    """The mapping is written as `--map` takes it."""
    console.print(Text(short(origin.name, 120), "bold"), soft_wrap=True)
    if origin.mapping:
        pairs = (
            short(field if field == source else f"{field}={source}", 160)
            for field, source in origin.mapping.items()
        )
        console.print(Text(f"Fields: {', '.join(pairs)}"), soft_wrap=True)
    for note in origin.notes:
        console.print(Text(short(note, 800), "dim"), soft_wrap=True)


def print_written(console: Console, targets: Mapping[str, Path | None]) -> None:
    if paths := [escaped(str(path)) for path in targets.values() if path and not is_stream(path)]:
        console.print(Text.assemble("\nWrote ", (", ".join(paths), "bold")), soft_wrap=True)


def print_lines(console: Console, lines: Sequence[str]) -> None:
    for line in lines:
        console.print(Text(escaped(line)), soft_wrap=True)


def _cost(priced: bool, text: str) -> Sequence[str]:
    return [text] if priced else []


def _verdicts(data: ReportData, total: dict[str, int], priced: bool) -> Iterator[RenderableType]:
    bars = data.timeline.bars()
    when = f", {period(bars.first_us, bars.last_us)}" if bars else ""
    strays = f" ({bars.strays:,} dated far outside it)" if bars and bars.strays else ""
    yield Text.assemble((counted(total["gross_clicks"], "click"), "bold"), when, strays)
    if bars:
        charged = "charged by the review" if data.reviewed else "isolated by the forest"
        table = plain_table("", ">clicks", ">share", *_cost(priced, ">cost"), "")
        for name, kind, sense in (
            ("valid", "net", "the net, which is payable"),
            ("suspicious", "suspicious", f"SIVT: {charged}"),
            ("invalid", "invalid", "GIVT: a declared crawler, a list or impossible timing"),
            ("unbillable", "unbillable", "repeats, double clicks and accidental taps: not fraud"),
        ):
            clicks = total[f"{kind}_clicks"]
            cost = _cost(priced, money(total[f"{kind}_cost"], data.settings.currency))
            share = percent(clicks, total["gross_clicks"])
            table.add_row(Text(name, _STYLES[kind]), f"{clicks:,}", share, *cost, Text(sense, "dim"))
        yield table
    if data.outcome and data.outcome.lifted and data.publisher is None:
        yield Text(f"  The review lifted {counted(data.outcome.lifted, 'live flag')}.")
    if data.outcome and len(data.outcome.copies) and data.publisher is None:
        yield Text(
            f"  The review voided {counted(len(data.outcome.copies), 'repeat')} that the live pass missed."
        )
    if data.history:
        yield Text(
            f"  Judged as history, and not billed: {counted(data.history, 'click')} outside the period."
        )
    if data.skipped:
        yield Text(f"  The filter skipped {counted(data.skipped, 'other event')}.")


def _amount(data: ReportData, row: Mapping[str, Any], kind: str, priced: bool) -> str:
    if priced:
        return money(row[f"{kind}_cost"], data.settings.currency)
    return counted(row[f"{kind}_clicks"], "click")


def _publishers(data: ReportData, table: pl.DataFrame, priced: bool) -> Iterator[RenderableType]:
    if not table["publisher_id"].count() or data.publisher is not None:
        return
    holds, deductions = (table.filter(advice=advice) for advice in ("hold", "deduct"))
    if len(holds):
        blamed = _amount(data, sum_of(holds), "blamed", priced)
        yield Text(f"Hold payment on {counted(len(holds), 'publisher')}, blamed for {blamed}", "bold")
    else:
        yield Text("No publisher's payment needs holding", "bold")
    whys, findings = reasons_by_publisher(data), data.views.by_publisher()
    for row in holds.head(_PUBLISHERS).iter_rows(named=True):
        name = row["publisher_id"]
        blamed, billable, net = (_amount(data, row, kind, priced) for kind in ("blamed", "billable", "net"))
        clicks = f" ({row['blamed_clicks']:,} of {counted(row['billable_clicks'], 'click')})" * priced
        amounts = f"  blamed for {blamed} of {billable}{clicks}; net {net}"
        yield Text.assemble("  ", (publisher_name(name, 32), "bold red"), amounts)
        yield Text(f"    {short(lead_sentence(findings[name], whys[name]), 240)}", "dim")
    if len(holds) > _PUBLISHERS:
        yield Text(f"  and {len(holds) - _PUBLISHERS:,} more", "dim")
    if len(deductions):
        fraud = _amount(data, sum_of(deductions), "fraud", priced)
        whom = counted(len(deductions), "other publisher" if len(holds) else "publisher")
        yield Text(f"Deduct {fraud} of fraud from {whom}, and pay the net: {_names(deductions)}.")
    if len(watched := table.filter("watch")):
        yield Text(f"Watch {_names(watched)}.")


def _names(table: pl.DataFrame) -> str:
    names = ", ".join(publisher_name(name, 32) for name in table["publisher_id"][:_NAMES])
    return f"{names} and {len(table) - _NAMES:,} more" if len(table) > _NAMES else names


def _adjustments(data: ReportData, total: dict[str, int], priced: bool) -> Iterator[RenderableType]:
    adjustments = data.adjustments.by_decision()
    if adjustments:
        amount = _amount(data, total, "adjusted", priced)
        yield Text(f"{counted(len(adjustments), 'adjustment')}: {amount} overturned, and in the net", "bold")
    for decision, clicks, cost in adjustments[:_FINDINGS]:
        size = counted(clicks, "click") + f", {money(cost, data.settings.currency)}" * priced
        what = " ".join(short(each, 48) for each in (decision.target, decision.id, decision.subject) if each)
        yield Text(f"  {what}  {size}; by {short(decision.by)}: {short(decision.reason, 160)}")


def _findings(data: ReportData, priced: bool) -> Iterator[RenderableType]:
    findings = data.views.findings
    if findings:
        yield Text(counted(len(findings), "finding") + "; the largest" * (len(findings) > _FINDINGS), "bold")
    for finding in findings[:_FINDINGS]:
        cost = f", {money(finding.cost_micros, data.settings.currency)}" * priced
        size = f"  {counted(finding.clicks, 'click')}{cost}; {_blame(finding)}  "
        yield Text.assemble("  ", (short(finding.subject, 48), "bold"), size, (finding.finding_id, "dim"))
        for each in finding.evidence[:_SENTENCES]:
            yield Text(f"    {short(each.text, 240)}")
        if finding.shared:
            shares = (
                f"{short(each.field)} {short(each.value, 40)} ({percent(each.clicks, finding.clicks)})"
                for each in finding.shared[:_SHARED]
            )
            yield Text(f"    They share: {', '.join(shares)}", "dim")


def _blame(finding: FindingMessage) -> str:
    if not finding.blamed and finding.kind == "publisher":
        return "deducted, but the publisher is not blamed"
    if not finding.blamed:
        return f"deducted from {counted(len(finding.publishers), 'publisher')}, and no publisher is blamed"
    ring = f", in a ring with {counted(len(finding.partners), 'other')}"
    return "the publisher is blamed" + ring * bool(finding.partners)


def _reasons(data: ReportData) -> Iterator[RenderableType]:
    if reasons := reasons_overall(data, unbillable=False):
        yield Text("Why", "bold")
        table = plain_table("reason", ">clicks", "")
        for why in reasons[:_REASONS]:
            table.add_row(Text(short(why.code)), f"{why.clicks:,}", Text(meaning(why.code)))
        yield table


def _incidents(data: ReportData, priced: bool) -> Iterator[RenderableType]:
    cases, count = data.incidents.largest(_INCIDENTS), len(data.incidents)
    if not cases:
        return
    yield Text(counted(count, "incident") + "; the largest" * (count > len(cases)), "bold")
    table = plain_table("culprit", ">clicks", *_cost(priced, ">cost"), ">lasted", "mostly")
    for case in cases:
        table.add_row(
            Text(short(case.culprit, 32)),
            f"{case.clicks:,}",
            *_cost(priced, money(round(case.cost * MICROS))),
            duration(lasted(case)),
            Text(short(max(case.reasons, key=case.reasons.__getitem__))),
        )
    yield table


def _rejections(all_rejected: Rejections, noun: str) -> Iterator[RenderableType]:
    if not all_rejected:
        return
    yield Text(f"{counted(len(all_rejected), noun)} rejected", "bold yellow")
    few = len(all_rejected) <= _REJECTIONS
    for rejections in all_rejected.commonest():
        examples = rejections.examples if few else rejections.examples[:2]
        for place, cause in examples:
            yield Text(f"  {short(place, 120)}: {short(cause, 240)}")
        if unlisted := rejections.count - len(examples):
            yield Text(f"  and {unlisted:,} more like that", "dim")
