"""Options that several commands share, and the settings they add up to."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from detector.errors import UsageError

if TYPE_CHECKING:
    from detector.settings import Settings

_TIME_HELP = "in event time: 2027-01-02, 2027-01-02T10:00+01:00, or 24h or 7d ago."
_EPOCH = datetime.fromtimestamp(0, UTC)
_HOUR = timedelta(hours=1)
_UNITS = {"h": _HOUR, "d": timedelta(days=1)}

Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Settings, as TOML.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Change one setting.")
]
Map = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="FIELD=SOURCE", help="Read a field from a column, a.nested.path or a+b."),
]
Preset = Annotated[
    str | None,
    typer.Option("--preset", metavar="NAME", help="Read snowplow, segment, appsflyer or talkingdata events."),
]
BootstrapServers = Annotated[
    str | None, typer.Option("--bootstrap-servers", metavar="HOST:PORT", help="Kafka brokers.")
]
From = Annotated[str | None, typer.Option("--from", metavar="TIME", help=f"Start, {_TIME_HELP}")]
To = Annotated[str | None, typer.Option("--to", metavar="TIME", help="End, which is left out.")]
Ivt = Annotated[
    Path | None,
    typer.Option("--ivt", metavar="FILE", help="Write GIVT and SIVT by publisher, campaign and day, as CSV."),
]
Archive = Annotated[
    Path | None, typer.Option("--archive", metavar="DIR", help="The archive's folder. Default: archive.path.")
]
Findings = Annotated[
    Path | None,
    typer.Option("--findings", metavar="FILE", help="Write the review's findings, as JSON Lines."),
]
Report = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE", help="Write the HTML report, and the publisher CSV beside it."),
]
Publisher = Annotated[
    str | None,
    typer.Option(
        "--publisher",
        metavar="ID",
        help="Make a page to send to this publisher: its own traffic, with ids masked.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Write JSON, for a program to read.")]


class StrictCommand(TyperCommand):
    """Refuses two values for an option that takes one, where the parser would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        params = [copy(param) for param in self.get_params(ctx)]
        options = [param for param in params if isinstance(param, TyperOption)]
        single = [option for option in options if not (option.multiple or option.is_flag or option.count)]
        for option in single:
            option.multiple = True
        collector = TyperCommand(self.name, params=params, add_help_option=False)
        given, _, _ = collector.make_parser(ctx).parse_args(list(args))
        for option in single:
            if len(set(given.get(option.name or "", ()))) > 1:
                # The values are not repeated here: one may hold a password.
                raise UsageError(
                    f"{' or '.join(option.opts)} takes one value, but was given several. "
                    "Keep one, or run the command once for each"
                )
        return super().parse_args(ctx, args)


def period_from(
    start: str | None, end: str | None, *, whole_hours: bool = False, whole_units: bool = False
) -> tuple[int | None, int | None]:
    """`--from` and `--to` in microseconds since the epoch. The end is left out, and None is no bound.

    With `whole_hours`, `24h` counts back from the start of this hour, and a time within an hour is refused.
    With `whole_units` it does so too, and `7d` counts from the start of this UTC day.

    >>> period_from("1970-01-01T01:00:02+01:00", None)
    (2000000, None)
    """
    now = datetime.now(UTC)
    if whole_hours:
        now -= (now - _EPOCH) % _HOUR
    start_us, end_us = (
        None if text is None else _time_us(option, text, now, whole_hours, whole_units)
        for option, text in (("--from", start), ("--to", end))
    )
    if start_us is not None and end_us is not None and start_us >= end_us:
        raise UsageError("--to must be later than --from: it is the first moment left out")
    return start_us, end_us


def time_from(option: str, text: str | None) -> int | None:
    return None if text is None else _time_us(option, text, datetime.now(UTC), False, False)


def one_of(**options: str | None) -> tuple[str, str]:
    """The one that was given, and its value."""
    given = [(name, value) for name, value in options.items() if value is not None]
    if len(given) != 1:
        *others, last = (f"--{name}" for name in options)
        raise UsageError(f"give one of {', '.join(others)} or {last}" + ", not several" * bool(given))
    return given[0]


def _time_us(option: str, text: str, now: datetime, whole_hours: bool, whole_units: bool) -> int:
    try:
        ago = re.fullmatch(r"(\d{1,5})([hd])", text)
        if ago and whole_units:
            now -= (now - _EPOCH) % _UNITS[ago[2]]
        time = now - int(ago[1]) * _UNITS[ago[2]] if ago else datetime.fromisoformat(text)
        time = time.replace(tzinfo=time.tzinfo or UTC)
        past = (time - _EPOCH) % _HOUR
        before, after = (each.isoformat(timespec="minutes") for each in (time - past, time - past + _HOUR))
    except (ValueError, OverflowError):
        raise UsageError(f"{option} {text}: give a time {_TIME_HELP}") from None
    if whole_hours and past:
        raise UsageError(
            f"{option} {text}: totals are kept by whole UTC hours, and this time lies within one, whose "
            f"clicks cannot be divided. Use {before} or {after}, and the same for the adjacent period"
        )
    return (time - _EPOCH) // timedelta(microseconds=1)


def settings_from(
    config: Path | None,
    assignments: list[str] | None,
    mappings: list[str] | None = None,
    flags: dict[str, Any] | None = None,
) -> "Settings":
    """`flags` holds a command's own options under their dotted names; None means not given."""
    from detector.settings import load_settings

    pairs = _pairs(assignments, "--set takes section.key=value")
    for field, source in _pairs(mappings, "--map takes FIELD=SOURCE, as in --map timestamp=click_time"):
        pairs.append((f"input.map.{field}", source))
    overrides: dict[str, Any] = dict(pairs)
    replaced = [key for key, value in pairs if overrides[key] != value]
    overrides.update({key: value for key, value in (flags or {}).items() if value is not None})
    settings = load_settings(config, overrides)
    for key in replaced:
        # A later --set overrides a number on purpose; a second list was meant to add to the first.
        section, name, *_ = *key.split("."), ""
        if isinstance(getattr(getattr(settings, section), name, None), tuple | dict):
            both = "first|second" if name == "map" else "first,second"
            raise UsageError(
                f"{key} is given two values, and the first would be lost. Give it once, as {both}"
            )
    return settings


def archive_from(settings: "Settings") -> Path:
    if settings.archive.path is None:
        raise UsageError("no archive is named: add --archive DIR, or set archive.path")
    return settings.archive.path


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Being stopped removes the drafts of output files, as Ctrl-C does."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _pairs(items: list[str] | None, usage: str) -> list[tuple[str, str]]:
    parts = [item.partition("=") for item in items or []]
    if not all(key and equals for key, equals, _ in parts):
        raise UsageError(usage)
    return [(key.strip(), value) for key, _, value in parts]
