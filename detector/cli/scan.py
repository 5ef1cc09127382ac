"""`detector scan`: judge the clicks in files."""

import signal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from detector.cli.options import Config, Map, Preset, Set, settings_from
from detector.errors import UsageError

if TYPE_CHECKING:
    from detector.files import ClickSource
    from detector.settings import Settings

Publisher = Annotated[
    str | None,
    Option(metavar="ID", help="Make a page to send to this publisher: its own traffic, with ids masked."),
]


def scan(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE",
            help="CSV, JSON, Parquet or access logs, compressed or not; - is standard input.",
        ),
    ],
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the flags, as JSON Lines.")] = None,
    scores: Annotated[
        Path | None, Option(metavar="FILE", help="Write every record's verdict, as CSV.")
    ] = None,
    page: Annotated[
        Path | None,
        Option("--report", metavar="FILE", help="Write the HTML report, and the publisher CSV beside it."),
    ] = None,
    publisher: Publisher = None,
    rejected: Annotated[
        Path | None, Option(metavar="FILE", help="Write every rejected record's line and cause, as CSV.")
    ] = None,
    mappings: Map = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Find the fraud in click logs, and say which publishers' payment to hold."""
    if publisher is not None and page is None:
        raise UsageError("--publisher chooses whom the page is for: add --report FILE")
    settings = settings_from(config, assignments, mappings, {"input.preset": preset})

    from detector.files import open_clicks
    from detector.report.page import report_targets

    targets = {"--out": out, "--scores": scores, "--rejected": rejected, **report_targets("--report", page)}
    inputs = [*files, config, settings.rules.lists, settings.training.known_good]
    # Being stopped should remove the drafts, as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        source = open_clicks(files, settings.input)
        source.consume(lambda _: _scan(source, _name(files), settings, targets, inputs, publisher))
    finally:
        signal.signal(signal.SIGTERM, before)


def _name(files: list[Path]) -> str:
    first = "standard input" if files[0] == Path("-") else files[0].name
    return f"{first} and {len(files) - 1:,} more" if files[1:] else first


def _scan(
    source: "ClickSource",
    name: str,
    settings: "Settings",
    targets: dict[str, Path | None],
    inputs: list[Path | None],
    publisher: str | None,
) -> None:
    from detector.api import new_engine
    from detector.report import summary
    from detector.report.findings import Findings
    from detector.report.outputs import open_outputs
    from detector.report.page import TABLE, Origin, write_report
    from detector.report.recorder import Recorder
    from detector.report.scanning import notes_on, scan_source
    from detector.report.scores_file import ScoresFile

    findings = [Findings(settings)]
    if publisher is not None:
        findings.append(Findings(settings, publisher=publisher))
    with open_outputs(targets, inputs, hold_streams=True) as files, TemporaryDirectory() as scratch:
        scores = ScoresFile(files["--scores"], Path(scratch)) if "--scores" in files else None
        recorder = Recorder(settings, findings, files.get("--out"), scores, files.get("--rejected"))
        engine = new_engine(settings)
        scan_source(source, engine, recorder, summary.new_console(stderr=True))
        if scores:
            scores.finish()
        origin = Origin(name, source.mapping, notes_on(source, engine))
        if "--report" in files:
            write_report(findings[-1], origin, files["--report"], files.get(TABLE))

    console = summary.console_beside(targets)
    summary.print_origin(console, origin)
    summary.print_summary(console, findings[0])
    summary.print_written(console, targets)
    if not any(targets.values()):
        console.print("\nAdd --report report.html for the evidence, or --out flags.jsonl for every flag.")
