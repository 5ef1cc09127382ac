"""`detector demo`: simulated traffic through the live pass and the review."""

from pathlib import Path
from typing import Annotated

import typer

from detector.cli.options import Config, Set, settings_from


def demo(
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives other traffic.")] = 0,
    page: Annotated[
        Path, typer.Option("--report", metavar="FILE", help="Where to write the HTML report.")
    ] = Path("report.html"),
    seconds: Annotated[
        float, typer.Option(min=0, max=3600, metavar="N", help="How long the live view plays in a terminal.")
    ] = 6,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Watch it catch simulated fraud. Needs no broker and no files."""
    settings = settings_from(config, assignments)

    from detector.api import new_engine
    from detector.demo.answer import print_answer
    from detector.demo.play import play
    from detector.outputs.opening import open_outputs
    from detector.report.compiling import compile_notice
    from detector.report.page import TABLE, report_targets, write_report
    from detector.report.summary import console_beside, print_written
    from detector.results.origin import Origin

    targets = report_targets("--report", page)
    console = console_beside(targets)
    inputs = [config, *settings.rules.lists, settings.training.known_good]
    with open_outputs(targets, inputs) as files, compile_notice(console.print):
        evaluation, data = play(console, new_engine(settings), seed, seconds)
        origin = Origin(
            "Simulated traffic", notes=[f"Made by `detector demo --seed {seed}`. No click is real."]
        )
        write_report(data, origin, files["--report"], files.get(TABLE))
    print_answer(console, data, evaluation)
    print_written(console, targets)
    console.print("On your own clicks: detector scan FILE --conversions FILE --report report.html")
