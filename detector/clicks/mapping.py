"""Which columns feed which field. The answer depends on the settings and on names, never on values."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from itertools import product
from typing import Any

from detector.clicks.names import DOUBTFUL_NAMES, USUAL_NAMES, normalised
from detector.settings.input import InputSettings

Column = tuple[str, ...]
"""A column's name, or the names that lead to a nested value."""
Source = tuple[Column, ...]
"""Columns whose values are joined into one; usually just one."""
Ranks = list[list[Source]]
"""The best rank with a value wins. Sources that share a rank must agree."""


@dataclass(frozen=True, slots=True)
class Layout:
    """The mapping, applied to one set of columns."""

    fields: dict[str, Ranks]
    conditions: list[tuple[Ranks, str]]
    """The filter: where to look, and the pattern that a click matches there."""
    columns: list[Column]
    """All that the two above use."""


class FieldMapping:
    def __init__(self, settings: InputSettings) -> None:
        presets = tomllib.loads(files(__package__).joinpath("presets.toml").read_text("utf-8"))
        preset = presets[settings.preset] if settings.preset else {}
        self.asked: dict[str, str] = {str(field): source for field, source in settings.map.items() if source}
        """What the user mapped by name, and so expects to exist."""
        self.filter: dict[str, list[str]] = {**preset.get("filter", {}), **settings.filter}
        self._given: dict[str, str] = {**preset.get("map", {}), **settings.map}
        self.locate = lru_cache(maxsize=64)(self._locate)

        spelt = [*self._given.values(), *self.filter]
        self._paths = {_path(name) for sources in spelt for name in _names(sources)}
        # A name that was given to one field is not also guessed to be another.
        taken = {normalised(name) for sources in self._given.values() for name in _whole_names(sources)}
        taken |= {path[0] for path in self._paths if len(path) > 1}
        self._usual = {
            field: [{normalised(name) for name in rank.split()} - taken for rank in ranks]
            for field, ranks in USUAL_NAMES.items()
            if field not in self._given
        }

    def possible_sources(self) -> dict[str, list[str]]:
        """Every name or dotted path that could feed each field. Compare them by `normalised`."""
        usual = {field: sorted(set().union(*ranks)) for field, ranks in self._usual.items()}
        return usual | {field: _names(sources) for field, sources in self._given.items()}

    def wanted_paths(self, fields: Iterable[str] | None = None) -> set[Column]:
        """Normalised paths worth reading from a nested record, for some fields or for every purpose."""
        sources = self.possible_sources()
        paths = {_path(name) for field in fields or sources for name in sources[field]}
        paths |= set() if fields else self._paths
        return paths | {("".join(path),) for path in paths}

    def _locate(self, columns: tuple[Column, ...]) -> Layout:
        fields = {}
        for field in USUAL_NAMES:
            if field in self._given:
                ranks = _ranks(self._given[field], columns)
            else:
                ranks = [
                    [(column,) for column in columns if len(column) == 1 and normalised(column[0]) in names]
                    for names in self._usual[field]
                ]
            if any(ranks):
                fields[field] = [sorted(rank) for rank in ranks if rank]
        conditions = [(_ranks(source, columns), _pattern(values)) for source, values in self.filter.items()]
        every = [*fields.values(), *(ranks for ranks, _ in conditions)]
        used = {column for ranks in every for rank in ranks for source in rank for column in source}
        return Layout(fields, conditions, [column for column in columns if column in used and column])

    def complaint(self, columns: tuple[Column, ...], *, timed: bool = False) -> str | None:
        """Why a table with these columns holds no clicks. With `timed`, its records have their own time."""
        located = self.locate(columns).fields
        found = f"(found: {listed(columns)})"
        for field, sources in self.asked.items():
            if not any(
                all(columns_named(name, columns) for name in parts) for parts in _split(sources, columns)
            ):
                return f"no column matches --map {field}={sources} {found}"
        for needed in [("ip", "device_id")] if timed else [("timestamp",), ("ip", "device_id")]:
            if not any(field in located for field in needed):
                hint = self.suggestions(columns).get(needed[0], "COLUMN")
                return f"no column holds `{'` or `'.join(needed)}` {found}. Try --map {needed[0]}={hint}"
        for source, values in self.filter.items():
            if not _ranks(source, columns) and not re.match(_pattern(values), ""):
                return f"no column holds `{source}`, which input.filter tests {found}"
        return None

    def suggestions(self, columns: tuple[Column, ...]) -> dict[str, str]:
        """For fields that were not found, a column that may hold each. The user decides."""
        layout = self.locate(columns)
        suggested = {}
        for field in self._usual.keys() - layout.fields.keys():
            for name in " ".join([*USUAL_NAMES[field], DOUBTFUL_NAMES[field]]).split():
                for column in columns:
                    if normalised(column[-1]) == normalised(name) and column not in layout.columns:
                        suggested.setdefault(field, ".".join(column))
        return {field: suggested[field] for field in USUAL_NAMES if field in suggested}


def possible_sources(settings: InputSettings) -> dict[str, list[str]]:
    """Every name or dotted path that could feed each field. Compare them by `normalised`."""
    return FieldMapping(settings).possible_sources()


def spelt(source: Source) -> str:
    """A source as `--map` takes it."""
    return "+".join(".".join(column) for column in source if column)


def event_columns(events: Iterable[bytes]) -> tuple[Column, ...]:
    """The paths to all values in some JSON events."""

    def paths(event: dict[str, Any], parents: Column) -> Iterator[Column]:
        for name, value in event.items():
            yield from paths(value, (*parents, name)) if isinstance(value, dict) else [(*parents, name)]

    return tuple(dict.fromkeys(path for event in events for path in paths(json.loads(event), ())))


def _split(sources: str, columns: tuple[Column, ...] = ()) -> list[list[str]]:
    if (sources,) in columns:  # a name may itself hold + or |
        return [[sources]]
    return [[name.strip() for name in source.split("+")] for source in sources.split("|") if source.strip()]


def _names(sources: str) -> list[str]:
    return [name for parts in _split(sources) for name in parts]


def _whole_names(sources: str) -> list[str]:
    return [parts[0] for parts in _split(sources) if len(parts) == 1]


def _path(name: str) -> Column:
    return tuple(normalised(step) for step in name.split("."))


def columns_named(name: str, columns: tuple[Column, ...]) -> list[Column]:
    """The columns that go by a name, the one spelt exactly so first."""
    wanted = "".join(_path(name))
    alike = [column for column in columns if "".join(_path(".".join(column))) == wanted]
    return sorted(alike, key=lambda column: (".".join(column) != name, column))


def _ranks(sources: str, columns: tuple[Column, ...]) -> Ranks:
    """A part that no column holds is the column `()`, which is empty in every record."""
    return [
        [source]
        for parts in _split(sources, columns)
        for source in product(*(columns_named(name, columns)[:4] or [()] for name in parts))
        if any(source)
    ]


def _pattern(values: list[str]) -> str:
    """Escapes only what both Python's and Polars' regular expressions allow to be escaped."""
    escaped = (re.sub(r"[\\.+?()|\[\]{}^$]", r"\\\g<0>", value).replace("*", ".*") for value in values)
    return f"(?is)^(?:{'|'.join(escaped)})$"


def listed(columns: tuple[Column, ...]) -> str:
    names = [repr(".".join(column)[:40])[1:-1] for column in columns[:30]]
    return ", ".join(names + ["..."] * (len(columns) > 30)) or "nothing"
