"""`detector overturn`: decide that a finding's clicks, or one click, are to be paid."""

import sys
from typing import Annotated

from typer import Option

from detector.cli.options import Archive, Config, Json, Set, archive_from, one_of, settings_from, time_from
from detector.errors import UsageError


def overturn(
    archive: Archive = None,
    finding: Annotated[
        str | None, Option(metavar="ID", help="The finding whose clicks are to be paid.")
    ] = None,
    click: Annotated[str | None, Option(metavar="ID", help="The one click that is to be paid.")] = None,
    by: Annotated[str, Option(metavar="NAME", help="Who decides it.", show_default=False)] = "",
    reason: Annotated[str, Option(metavar="TEXT", help="Why.", show_default=False)] = "",
    until: Annotated[
        str | None,
        Option(
            metavar="TIME", help="When the finding may be raised anew. Default: 30 days after its last click."
        ),
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Take its overturn back.")] = False,
    listing: Annotated[bool, Option("--list", help="Show the log of decisions, and change nothing.")] = False,
    as_json: Json = False,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Overturn a finding or a click, so that later reviews pay it. Who and why go into a log."""
    if listing and (finding or click or by or reason or until or undo):
        raise UsageError("--list shows the whole log, and decides nothing: give it only --archive")
    if not listing:
        _, given = one_of(finding=finding, click=click)
        if not (by.strip() and reason.strip()):
            raise UsageError("the log records who decided and why: add --by NAME and --reason TEXT")
        try:
            (by + reason).encode()
        except UnicodeEncodeError:
            raise UsageError("--by and --reason must be UTF-8. Check your terminal's encoding") from None
        if until is not None and (undo or finding is None):
            raise UsageError(
                "--until says how long a finding stays overturned: use it with --finding, and not --undo"
            )
    until_us = time_from("--until", until)
    settings = settings_from(config, assignments, flags={"archive.path": archive})

    from detector.archive.reading import Archive as Folder
    from detector.archive.turns import taking_turn
    from detector.disputes import overturning
    from detector.disputes.answers import Answers
    from detector.disputes.lookup import Lookup
    from detector.disputes.printing import Printer
    from detector.messages.wire import encode_lines
    from detector.report.summary import new_console

    root = archive_from(settings)
    if not listing:
        request = overturning.Request(
            "click" if finding is None else "finding", given, by.strip(), reason.strip()
        )
        with taking_turn(root):
            lookup = Lookup(Folder(root), settings)
            made = (
                overturning.undo(lookup, request) if undo else overturning.overturn(lookup, request, until_us)
            )
    lookup = Lookup(Folder(root), settings)
    shown = list(map(Answers(lookup, None).decision, lookup.log if listing else [made]))
    if as_json:
        sys.stdout.buffer.write(encode_lines(shown))
        return
    console = new_console()
    Printer(console, settings.output.currency).log(shown)
    if not listing:
        effect = "judges its clicks afresh" if undo else "pays what it covers, and shows the adjustment"
        console.print(
            f"\nThe next `detector review` {effect}. Earlier statements stay as they are.", soft_wrap=True
        )
