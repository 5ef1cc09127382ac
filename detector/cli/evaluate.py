"""`detector evaluate`: grade the detector, and simpler methods, on labelled clicks."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from detector.cli.options import Config, Map, Preset, Set, settings_from

Labels = list[str] | None


def evaluate(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Labelled clicks, in any form that scan reads.")
    ],
    label: Annotated[
        str, Option(metavar="COLUMN", help="The column that says what each click was.")
    ] = "label",
    honest: Annotated[
        Labels, Option(metavar="LABELS", help="Labels that mean honest; other unknown ones then mean fraud.")
    ] = None,
    fraud: Annotated[
        Labels, Option(metavar="LABELS", help="Labels that mean fraud; other unknown ones then mean honest.")
    ] = None,
    neutral: Annotated[Labels, Option(metavar="LABELS", help="Labels that count on neither side.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
    mappings: Map = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Measure precision and recall on labelled clicks, beside simpler methods."""
    settings = settings_from(config, assignments, mappings, {"input.preset": preset})

    import msgspec

    from detector.api import new_engine
    from detector.files import open_clicks
    from detector.report.compiling import compile_notice
    from detector.report.grading import evaluation
    from detector.report.grading.sides import Named
    from detector.report.grading.tables import tables
    from detector.report.page import Origin
    from detector.report.scanning import notes_on
    from detector.report.summary import new_console, print_origin

    named = Named(honest or (), fraud or (), neutral or ())
    source = open_clicks(files, settings.input, keep=[label])

    def run(_: object) -> tuple[evaluation.Evaluation, list[str]]:
        engine = new_engine(settings)
        return evaluation.evaluate(engine, source, named, label, f"kept.{label}"), notes_on(source, engine)

    aside = new_console(stderr=True)
    with aside.status("grading"), compile_notice(aside.print):
        evaluation.check_labels(source, named, label)
        result, notes = source.consume(run)

    if as_json:
        document = {"schema": 1, "mapping": source.mapping, "notes": notes, **msgspec.to_builtins(result)}
        typer.echo(msgspec.json.format(msgspec.json.encode(document)))
    else:
        console = new_console()
        print_origin(console, Origin(", ".join(file.name for file in files), source.mapping, notes))
        for part in tables(result):
            console.print()
            console.print(part)
