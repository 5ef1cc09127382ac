"""`detector report`: the page, from the output topic."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from detector.cli.options import BootstrapServers, Config, Set, settings_from
from detector.cli.scan import Publisher
from detector.errors import UsageError

_TIME_HELP = "in event time: 2027-01-02, 2027-01-02T10:00+01:00, or 24h or 7d ago."


def report(
    bootstrap_servers: BootstrapServers = None,
    output_topic: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="The topic that `detector run` writes to.")
    ] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help=f"Start, {_TIME_HELP}")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="End, which is left out.")] = None,
    publisher: Publisher = None,
    page: Annotated[
        Path, typer.Option("--report", "--out", metavar="FILE", help="Where to write the page.")
    ] = Path("report.html"),
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Write the HTML report for a period, from what `detector run` has published."""
    start_us, end_us = _time_us("--from", start), _time_us("--to", end)
    if start_us is not None and end_us is not None and start_us >= end_us:
        raise UsageError("--to must be later than --from: it is the first moment left out")
    flags = {"kafka.bootstrap_servers": bootstrap_servers, "kafka.output_topic": output_topic}
    settings = settings_from(config, assignments, flags=flags)

    from detector.report.findings import Findings
    from detector.report.outputs import open_outputs
    from detector.report.page import TABLE, report_targets, write_report
    from detector.report.summary import console_beside, print_origin, print_summary, print_written
    from detector.report.topic import Hours, read_findings

    targets = report_targets("--report", page)
    console = console_beside(targets)
    findings = Findings(settings, publisher=publisher)
    with open_outputs(targets, [config]) as files:
        with console.status(f"Reading {settings.kafka.output_topic}"):
            origin = read_findings(settings.kafka, Hours.covering(start_us, end_us), findings)
        write_report(findings, origin, files["--report"], files.get(TABLE))
    print_origin(console, origin)
    print_summary(console, findings)
    print_written(console, targets)


def _time_us(option: str, text: str | None) -> int | None:
    if text is None:
        return None
    try:
        if ago := re.fullmatch(r"(\d{1,5})([hd])", text):
            time = datetime.now(UTC) - timedelta(hours=int(ago[1]) * (24 if ago[2] == "d" else 1))
        else:
            time = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(f"{option} {text}: give a time {_TIME_HELP}") from None
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 10**6)
