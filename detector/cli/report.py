"""`detector report`: the page, from the output topic."""

from pathlib import Path
from typing import Annotated

import typer

from detector.cli.options import (
    BootstrapServers,
    Config,
    From,
    Publisher,
    Set,
    To,
    period_from,
    settings_from,
)
from detector.errors import UsageError


def report(
    bootstrap_servers: BootstrapServers = None,
    output_topic: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="The topic that `detector run` writes to.")
    ] = None,
    start: From = None,
    end: To = None,
    publisher: Publisher = None,
    page: Annotated[
        Path, typer.Option("--report", "--out", metavar="FILE", help="Where to write the page.")
    ] = Path("report.html"),
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Write the HTML report for a period of whole hours, from what `detector run` has published."""
    start_us, end_us = period_from(start, end, whole_hours=True)
    flags = {"kafka.bootstrap_servers": bootstrap_servers, "kafka.output_topic": output_topic}
    settings = settings_from(config, assignments, flags=flags)

    from detector.billing.allowed import allowed_publishers
    from detector.billing.period import Period
    from detector.outputs.opening import open_outputs
    from detector.published.topic import read_topic
    from detector.report.page import TABLE, report_targets, write_report
    from detector.report.summary import console_beside, print_origin, print_summary, print_written
    from detector.results.data import ReportData

    targets = report_targets("--report", page)
    console = console_beside(targets)
    data = ReportData(settings, publisher=publisher)
    with open_outputs(targets, [config, *settings.rules.lists]) as files:
        with console.status(f"Reading {settings.kafka.output_topic}"):
            origin = read_topic(settings.kafka, Period(start_us, end_us), data, settings.input.exchange_rates)
        if settings.rules.lists and (bars := data.timeline.bars()):
            try:
                data.allowed = allowed_publishers(settings, data.bill(), bars.last_us)
            except UsageError as error:
                # The lists may live only where the service runs, and it has applied them to its flags.
                origin.warnings.append(f"{error}. A publisher allowed since it was flagged may be held.")
        write_report(data, origin, files["--report"], files.get(TABLE))
    print_summary(console, data, origin.warnings)
    console.print()
    print_origin(console, origin)
    print_written(console, targets)
