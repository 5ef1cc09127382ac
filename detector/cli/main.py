"""The `detector` command. Each subcommand imports its heavy libraries only when it runs."""

import gc
import os
import sys
from importlib import import_module
from io import TextIOWrapper

import typer

from detector.cli.options import StrictCommand
from detector.errors import DetectorError

COMMANDS = ("demo", "scan", "run", "review", "explain", "overturn", "check", "report", "simulate", "evaluate")

app = typer.Typer(
    help="Find click fraud in Kafka streams and log files, and explain every flag.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for name in COMMANDS:
    app.command(name, cls=StrictCommand)(getattr(import_module(f"detector.cli.{name}"), name))


def _insist_on_utf_8() -> None:
    """In an ASCII locale, arguments and file names lose their other letters. Only a new start mends that."""
    if sys.getfilesystemencoding() == "ascii" and sys.executable and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def main() -> None:
    _insist_on_utf_8()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Importing numba and Polars makes a million objects and no garbage; do not keep looking for any.
    gc.set_threshold(100_000)
    # A thread that comes back from a kernel or a socket waits this long for the GIL, at 5 ms by default.
    sys.setswitchinterval(0.0002)
    try:
        app(prog_name="detector")
    except DetectorError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # nor on the way out
