"""`detector evaluate`: grade the detector, and simpler methods, on labelled clicks."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from detector.cli.options import Config, Map, Preset, Set, settings_from
from detector.errors import UsageError

Labels = list[str] | None


def evaluate(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Labelled clicks, in any form that scan reads.")
    ],
    conversions: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Installs, leads or purchases by click_id, for the review. Repeatable."),
    ] = None,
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
    guilty: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="True for fraud that its publisher is behind. Default: `guilty`, if there is one.",
        ),
    ] = None,
    passing: Annotated[
        Labels, Option(metavar="LABELS", help="Fraud that no publisher is behind, such as a rival's clicks.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
    mappings: Map = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Grade the live pass and the review on labelled clicks: money caught, and publishers held."""
    if [*files, *(conversions or ())].count(Path("-")) > 1:
        raise UsageError("standard input can be read only once: give the other input as a file")
    settings = settings_from(config, assignments, mappings, {"input.preset": preset})

    import msgspec

    from detector.api import new_engine
    from detector.evaluation import evaluation
    from detector.evaluation.labelling import GUILTY, find_labelling
    from detector.evaluation.sides import Named
    from detector.evaluation.tables import tables
    from detector.files import open_clicks, open_conversions
    from detector.messages.hidden_names import guarding_hidden_fields
    from detector.messages.privacy import Privacy
    from detector.report.compiling import compile_notice
    from detector.report.summary import new_console, print_origin
    from detector.results.origin import Origin
    from detector.scan.conversions import Conversions
    from detector.scan.notes import notes_on

    name, review = ", ".join(file.name for file in files), settings.review
    named = Named(honest or (), fraud or (), neutral or (), passing or ())
    keep = [label, *([guilty] if guilty else ()), *(review.dimensions if settings.reviews else ())]
    source = open_clicks(files, settings.input, keep, keep_if_present=() if guilty else [GUILTY])
    won = open_conversions(conversions, settings.input) if conversions and settings.reviews else None

    def run(_: object) -> tuple[evaluation.Evaluation, Origin]:
        engine, read = new_engine(settings), Conversions(won, Privacy(settings), None)
        result, _ = evaluation.evaluate(engine, source, read, labelling, with_baselines=True)
        notes = notes_on(source, engine)
        if result.conversions:
            warnings = read.warnings(result.conversions, source.mapping)
            return result, Origin(name, source.mapping, [*read.notes(result.conversions), *notes], warnings)
        unused = ["--conversions has no effect, since the review is off."] if conversions else []
        return result, Origin(name, source.mapping, notes, unused)

    aside = new_console(stderr=True)
    with (
        aside.status("grading"),
        compile_notice(aside.print),
        guarding_hidden_fields(settings, name, source.as_written()),
    ):
        labelling = find_labelling(source, settings, label, guilty, named)
        result, origin = source.consume(run)

    if as_json:
        notes = [*origin.warnings, *origin.notes]
        document = {"schema": 1, "mapping": source.mapping, "notes": notes, **msgspec.to_builtins(result)}
        typer.echo(msgspec.json.format(msgspec.json.encode(document)))
    else:
        console = new_console()
        for part in tables(result, origin.warnings):
            console.print(part)
            console.print()
        print_origin(console, origin)
