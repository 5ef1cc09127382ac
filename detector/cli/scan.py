"""`detector scan`: judge and review the clicks in files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from detector.cli.options import (
    Config,
    Findings,
    From,
    Ivt,
    Map,
    Preset,
    Publisher,
    Report,
    Set,
    To,
    period_from,
    settings_from,
    stopping_cleanly,
)
from detector.errors import UsageError


def scan(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE",
            help="CSV, JSON, Parquet or access logs, compressed or not; - is standard input.",
        ),
    ] = None,
    conversions: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Installs, leads or purchases by click_id, for the review. Repeatable."),
    ] = None,
    start: From = None,
    end: To = None,
    findings: Findings = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the flags, as JSON Lines.")] = None,
    scores: Annotated[
        Path | None, Option(metavar="FILE", help="Write every record's verdict, as CSV.")
    ] = None,
    page: Report = None,
    publisher: Publisher = None,
    ivt: Ivt = None,
    rejected: Annotated[
        Path | None, Option(metavar="FILE", help="Write every rejected record's line and cause, as CSV.")
    ] = None,
    archive: Annotated[
        Path | None, Option(metavar="DIR", help="Add the clicks, conversions and this review to an archive.")
    ] = None,
    mappings: Map = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Find the fraud in click logs, and say which publishers' payment to hold."""
    files = files or []
    if not files and not (conversions and archive):
        raise UsageError("name a file of clicks, as in `detector scan clicks.csv`")
    if not files and any((start, end, findings, out, scores, page, ivt, rejected)):
        raise UsageError("with no file of clicks, the conversions are only added. Then run `detector review`")
    if publisher is not None and page is None:
        raise UsageError("--publisher chooses whom the page is for: add --report FILE")
    if [*files, *(conversions or ())].count(Path("-")) > 1:
        raise UsageError("standard input can be read only once: give the other input as a file")
    start_us, end_us = period_from(start, end)
    settings = settings_from(config, assignments, mappings, {"input.preset": preset})

    if not files and conversions and archive:
        from detector.scan.archiving import add_conversions

        add_conversions(archive, conversions, settings)
        return

    from detector.billing.period import Period
    from detector.cli.scan_job import ScanJob
    from detector.report.page import report_targets

    targets = {"--out": out, "--scores": scores, "--findings": findings, "--rejected": rejected, "--ivt": ivt}
    targets |= report_targets("--report", page)
    job = ScanJob(
        settings, files, conversions or [], config, targets, Period(start_us, end_us), publisher, archive
    )
    with stopping_cleanly():
        job.run()
