"""`detector explain`: look one thing up in the archive."""

import sys
from typing import Annotated

from typer import Option

from detector.cli.options import (
    Archive,
    Config,
    From,
    Json,
    Set,
    To,
    archive_from,
    one_of,
    period_from,
    settings_from,
)
from detector.errors import UsageError

_CLICKS_FOR_PEOPLE = 10


def explain(
    archive: Archive = None,
    click: Annotated[str | None, Option(metavar="ID", help="Why this click got its verdict.")] = None,
    device: Annotated[str | None, Option(metavar="ID", help="What this device did.")] = None,
    address: Annotated[str | None, Option(metavar="IP", help="What this address or network did.")] = None,
    publisher: Annotated[str | None, Option(metavar="ID", help="Its weeks, advice and findings.")] = None,
    finding: Annotated[str | None, Option(metavar="ID", help="Its evidence and clicks.")] = None,
    start: From = None,
    end: To = None,
    limit: Annotated[
        int | None,
        Option(metavar="N", min=0, help=f"Clicks to list. Default: {_CLICKS_FOR_PEOPLE}; with --json, all."),
    ] = None,
    as_json: Json = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Say why a click got its verdict, or what a device, address, publisher or finding is about."""
    kind, given = one_of(click=click, device=device, address=address, publisher=publisher, finding=finding)
    if kind == "finding" and (start or end):
        raise UsageError("a finding has its own period: leave out --from and --to")
    start_us, end_us = period_from(start, end, whole_units=True)
    settings = settings_from(config, assignments, flags={"archive.path": archive})

    from detector.archive.reading import Archive as Folder
    from detector.disputes.answers import Answers
    from detector.disputes.lookup import Lookup
    from detector.messages.wire import encode_lines

    lookup = Lookup(Folder(archive_from(settings)), settings, start_us, end_us)
    answers = Answers(lookup, _CLICKS_FOR_PEOPLE if limit is None and not as_json else limit)
    answer = answers.source(kind, given) if kind in ("device", "address") else getattr(answers, kind)(given)
    if as_json:
        sys.stdout.buffer.write(encode_lines([answer]))
        return

    from detector.disputes.printing import Printer
    from detector.report.summary import new_console

    Printer(new_console(), settings.output.currency).answer(answer)
