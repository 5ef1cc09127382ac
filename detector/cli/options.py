"""Options that several commands share, and the settings they add up to."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from detector.errors import UsageError

if TYPE_CHECKING:
    from detector.settings import Settings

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


def settings_from(
    config: Path | None,
    assignments: list[str] | None,
    mappings: list[str] | None = None,
    flags: dict[str, Any] | None = None,
) -> "Settings":
    """`flags` holds a command's own options under their dotted names; None means not given."""
    from detector.settings import load_settings

    overrides: dict[str, Any] = dict(_pairs(assignments, "--set takes section.key=value"))
    for field, source in _pairs(mappings, "--map takes FIELD=SOURCE, as in --map timestamp=click_time"):
        overrides[f"input.map.{field}"] = source
    overrides.update({key: value for key, value in (flags or {}).items() if value is not None})
    return load_settings(config, overrides)


def _pairs(items: list[str] | None, usage: str) -> list[tuple[str, str]]:
    parts = [item.partition("=") for item in items or []]
    if not all(key and equals for key, equals, _ in parts):
        raise UsageError(usage)
    return [(key.strip(), value) for key, _, value in parts]
