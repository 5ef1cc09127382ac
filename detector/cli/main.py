"""The `detector` command. Each subcommand imports its heavy libraries only when it runs."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from detector.errors import DetectorError

COMMANDS = ("demo", "scan", "run", "check", "report", "simulate", "evaluate")

app = typer.Typer(
    help="Find click fraud in Kafka streams and log files, and explain every flag.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for name in COMMANDS:
    if find_spec(f"detector.cli.{name}"):
        app.command(name)(getattr(import_module(f"detector.cli.{name}"), name))


def main() -> None:
    try:
        app(prog_name="detector")
    except DetectorError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
