"""The answer in the terminal. Users' text goes in as `Text`, which Rich never reads as markup."""

from collections.abc import Iterator, Mapping, Sequence
from io import TextIOWrapper
from pathlib import Path

import polars as pl
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from detector.messages.wire import MICROS
from detector.report.findings import Findings
from detector.report.outputs import is_standard_output, is_stream
from detector.report.page import Origin
from detector.report.publishers import publisher_table, reasons_by_publisher, reasons_overall, sum_of
from detector.report.wording import (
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

STYLES = {"invalid": "magenta", "suspicious": "red", "unbillable": "yellow", "net": "green"}
_PUBLISHERS = 10
_REASONS = 6
_INCIDENTS = 5
_REJECTIONS = 20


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


def print_summary(console: Console, findings: Findings) -> None:
    table = publisher_table(findings)
    total = sum_of(table)
    priced = bool(total["gross_cost"])
    _print(console, _verdicts(findings, total, priced), _publishers(findings, table, priced, _PUBLISHERS))
    _print(console, _reasons(findings), _incidents(findings, priced), _rejections(findings))


def print_holds(console: Console, findings: Findings) -> None:
    """Only the first few publishers to hold."""
    table = publisher_table(findings)
    _print(console, _publishers(findings, table, bool(sum_of(table)["gross_cost"]), 3))


def _print(console: Console, *sections: Iterator[RenderableType]) -> None:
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


def _cost(priced: bool, text: str) -> Sequence[str]:
    return [text] if priced else []


def _verdicts(findings: Findings, total: dict[str, int], priced: bool) -> Iterator[RenderableType]:
    bars = findings.timeline.bars()
    when = f", {period(bars.first_us, bars.last_us)}" if bars else ""
    strays = f" ({bars.strays:,} dated far outside it)" if bars and bars.strays else ""
    yield Text.assemble((counted(total["gross_clicks"], "click"), "bold"), when, strays)
    if bars:
        table = plain_table("", ">clicks", ">share", *_cost(priced, ">cost"), "")
        for name, kind, sense in (
            ("valid", "net", ""),
            ("suspicious", "suspicious", "isolated by the forest"),
            ("invalid", "invalid", "broke a rule"),
            ("unbillable", "unbillable", "invalid only as repeats or double clicks: not fraud"),
        ):
            clicks = total[f"{kind}_clicks"]
            cost = _cost(priced, money(total[f"{kind}_cost"], findings.settings.currency))
            share = percent(clicks, total["gross_clicks"])
            table.add_row(Text(name, STYLES[kind]), f"{clicks:,}", share, *cost, Text(sense, "dim"))
        yield table
    if findings.skipped:
        yield Text(f"  The filter passed over {counted(findings.skipped, 'other event')}.")


def _publishers(
    findings: Findings, publishers: pl.DataFrame, priced: bool, most: int
) -> Iterator[RenderableType]:
    if not publishers["publisher_id"].count() or findings.publisher is not None:
        return
    holds = publishers.filter(pl.col("advice") == "hold")
    if len(holds):
        held = sum_of(holds)
        stake = money(held["fraud_cost"], findings.settings.currency)
        stake = stake if priced else counted(held["fraud_clicks"], "click")
        yield Text(f"Hold payment on {counted(len(holds), 'publisher')}: {stake} flagged as fraud", "bold")
        shown = holds
    else:
        shown = publishers.filter(pl.col("fraud_clicks") > 0).head(3)
        yield Text(f"No publisher's payment needs holding{'. The most flagged:' * bool(len(shown))}", "bold")
    if shown.is_empty():
        return
    whys = reasons_by_publisher(findings)
    table = plain_table("publisher", ">clicks", ">fraud", ">share", *_cost(priced, ">cost"), "mostly")
    for row in shown.head(most).iter_rows(named=True):
        table.add_row(
            Text(publisher_name(row["publisher_id"], 32)),
            f"{row['gross_clicks']:,}",
            f"{row['fraud_clicks']:,}",
            percent(row["fraud_share"]),
            *_cost(priced, money(row["fraud_cost"])),
            Text("".join(short(why.code) for why in whys[row["publisher_id"]][:1])),
        )
    yield table
    if len(shown) > most:
        yield Text(f"  and {len(shown) - most:,} more", "dim")


def _reasons(findings: Findings) -> Iterator[RenderableType]:
    if reasons := reasons_overall(findings, unbillable=False):
        yield Text("Why", "bold")
        table = plain_table("reason", ">clicks", "")
        for why in reasons[:_REASONS]:
            table.add_row(Text(short(why.code)), f"{why.clicks:,}", Text(meaning(why.code)))
        yield table


def _incidents(findings: Findings, priced: bool) -> Iterator[RenderableType]:
    cases, count = findings.casebook.largest(_INCIDENTS), len(findings.casebook)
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


def _rejections(findings: Findings) -> Iterator[RenderableType]:
    if not findings.rejected:
        return
    yield Text(f"{counted(findings.rejected, 'record')} rejected", "bold yellow")
    few = findings.rejected <= _REJECTIONS
    for rejections in sorted(findings.rejections.values(), key=lambda each: -each.count):
        examples = rejections.examples if few else rejections.examples[:2]
        for place, cause in examples:
            yield Text(f"  {short(place, 120)}: {short(cause, 240)}")
        if unlisted := rejections.count - len(examples):
            yield Text(f"  and {unlisted:,} more like that", "dim")
