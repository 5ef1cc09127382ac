"""`detector review`: decide the money for a period, from the archive."""

from pathlib import Path
from typing import Annotated

from typer import Option

from detector.cli.options import (
    Archive,
    BootstrapServers,
    Config,
    Findings,
    From,
    Ivt,
    Publisher,
    Report,
    Set,
    To,
    archive_from,
    period_from,
    settings_from,
    stopping_cleanly,
)
from detector.errors import UsageError


def review(
    archive: Archive = None,
    start: From = None,
    end: To = None,
    page: Report = None,
    publisher: Publisher = None,
    pages: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write every publisher's page, and its deducted clicks as CSV."),
    ] = None,
    scores: Annotated[
        Path | None, Option(metavar="FILE", help="Write every click's verdict, as CSV.")
    ] = None,
    findings: Findings = None,
    ivt: Ivt = None,
    blocklist: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write what to block: for rules.lists as .toml, and beside it as .txt."),
    ] = None,
    publish: Annotated[
        bool,
        Option("--publish", help="Upsert the findings to the output topic, and withdraw those that fell."),
    ] = False,
    bootstrap_servers: BootstrapServers = None,
    output_topic: Annotated[str | None, Option(metavar="TOPIC", help="The topic to publish to.")] = None,
    statement: Annotated[
        str | None, Option(metavar="ID", help="Reproduce this statement, from what it was made from.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Write the files, but leave the archive as it is, and notify nobody.")
    ] = False,
    listing: Annotated[
        bool, Option("--list", help="Show the archive's statements, and review nothing.")
    ] = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Review a period of the archive, and say what each publisher is owed."""
    if publisher is not None and page is None:
        raise UsageError("--publisher chooses whom the page is for: add --report FILE")
    if listing and any((start, end, page, pages, scores, findings, ivt, blocklist, publish, statement)):
        raise UsageError("--list shows all statements, and reviews nothing: give it only --archive")
    if publish and dry_run:
        raise UsageError("--publish cannot be part of a --dry-run. Leave one out")
    if statement is not None and (start or end or publish or blocklist):
        raise UsageError(
            "--statement reproduces a past review, whose period it knows. Leave out --from, --to, --publish "
            "and --blocklist"
        )
    start_us, end_us = period_from(start, end, whole_units=True)
    flags = {
        "archive.path": archive,
        "kafka.bootstrap_servers": bootstrap_servers,
        "kafka.output_topic": output_topic,
    }
    settings = settings_from(config, assignments, flags=flags)
    root = archive_from(settings)

    from detector.billing.period import Period
    from detector.cli.review_job import ReviewJob
    from detector.report.page import report_targets

    targets = {"--scores": scores, "--findings": findings, "--ivt": ivt} | report_targets("--report", page)
    job = ReviewJob(settings, root, config, targets, publisher, pages, blocklist)
    with stopping_cleanly():
        if listing:
            job.list_statements()
        elif statement is None:
            job.review(Period(start_us, end_us), keeping=not dry_run, publishing=publish)
        else:
            job.reproduce(statement)
