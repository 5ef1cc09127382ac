"""Which columns feed which field. The answer depends on the settings and on names, never on values."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product
from typing import Any

from detector.events.kinds import CLICK, EventKind
from detector.events.names import USUAL_NAMES, normalised
from detector.settings.input import InputSettings

IS_CLICK = "filter"
# Where network+site has no site, the network is still the one to charge.
_NESTING_FIELDS = ("publisher_id", "campaign_id")
# No header holds an address or a time.
_DATA = re.compile(r"[0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9]{10}|[0-9]:[0-9]{2}:[0-9]{2}")

Column = tuple[str, ...]
"""A column's name, or the names that lead to a nested value."""
Source = tuple[Column, ...]
"""Columns whose values are joined into one; usually just one."""
Ranks = list[list[Source]]
"""The best rank with a value wins. Sources that share a rank must agree."""
Condition = tuple[Ranks, str, bool]
"""Where to look, a pattern, and whether it must be found there or must not."""


@dataclass(frozen=True, slots=True)
class Layout:
    """The mapping, applied to one set of columns."""

    fields: dict[str, Ranks]
    conditions: dict[str, list[Condition]]
    """What a record must meet to have a field; under `IS_CLICK`, to be a click at all."""
    columns: list[Column]
    """All that the two above use."""
    addresses: set[Column]
    """Those that `ip` is read from."""


class FieldMapping:
    def __init__(self, settings: InputSettings, kind: EventKind = CLICK) -> None:
        self.kind = kind
        preset = _presets()[settings.preset] if settings.preset else {}
        own = {str(field): sources for field, sources in settings.map.items()}
        self._asked = {field: sources for field, sources in own.items() if sources}
        self._given: dict[str, str] = preset.get("map", {}) | own
        self._conditions: dict[str, dict[str, list[str]]] = {
            **{field: tests for field, tests in preset.get("only_if", {}).items() if field not in own},
            IS_CLICK: preset.get("filter", {}) | settings.filter,
        }
        self._exclusions: dict[str, list[str]] = preset.get("pass_over", {})
        self.locate = lru_cache(maxsize=64)(self._locate)

        every = [*self._given.values(), *(source for tests in self._conditions.values() for source in tests)]
        self.names = [name for sources in (*every, *self._exclusions) for name in _names(sources)]
        """Every name that the settings spell out."""
        self._paths = {_path(name) for name in self.names}
        # A name that was given to one field is not also guessed to be another; but an address stays one.
        taken = {normalised(name) for sources in self._given.values() for name in _whole_names(sources)}
        taken -= {normalised(name) for name in " ".join(USUAL_NAMES["ip"]).split()}
        taken |= {path[0] for path in self._paths if len(path) > 1}
        self._usual = {
            field: [{normalised(name) for name in rank.split()} - taken for rank in ranks]
            for field, ranks in kind.usual_names.items()
            if field not in self._given
        }

    def possible_sources(self) -> dict[str, list[str]]:
        """Every name or dotted path that could feed each field. Compare them by `normalised`."""
        usual = {field: sorted(set().union(*ranks)) for field, ranks in self._usual.items()}
        return usual | {field: _names(sources) for field, sources in self._given.items()}

    def wanted_paths(self, fields: Iterable[str] | None = None) -> set[Column]:
        """Normalised paths worth reading from a nested record, for some fields or for every purpose."""
        sources = self.possible_sources()
        paths = {_path(name) for field in fields or sources for name in sources.get(field, ())}
        paths |= set() if fields else self._paths
        parents = {path[:depth] for path in self._paths for depth in range(1, len(path))}
        # A key is read either for its value or for the keys within it.
        return (paths | {("".join(path),) for path in paths}) - parents

    def _locate(self, columns: tuple[Column, ...]) -> Layout:
        fields = {}
        for field in self.kind.usual_names:
            if field in self._given:
                ranks = _ranks(self._given[field], columns, or_leading_parts=field in _NESTING_FIELDS)
            else:
                ranks = self._usual_ranks(field, columns)
            if any(ranks):
                fields[field] = [sorted(rank) for rank in ranks if rank]
        conditions = {
            subject: [(_ranks(source, columns), _pattern(values), True) for source, values in tests.items()]
            for subject, tests in self._conditions.items()
            if tests
        }
        for source, values in self._exclusions.items():
            conditions.setdefault(IS_CLICK, []).append((_ranks(source, columns), _pattern(values), False))
        used = _columns_in(*fields.values(), *(test[0] for tests in conditions.values() for test in tests))
        return Layout(
            fields,
            conditions,
            [column for column in columns if column in used],
            _columns_in(fields.get("ip", [])),
        )

    def own_times(self, names: Iterable[str]) -> list[str]:
        """The names beside which a record's plain `timestamp` is not read."""
        own = () if "timestamp" in self._given else self.kind.own_time_names
        return [name for name in names if normalised(name) in own]

    def _usual_ranks(self, field: str, columns: tuple[Column, ...]) -> Ranks:
        if field == "timestamp":
            columns = (
                tuple((name,) for name in self.own_times(c[0] for c in columns if len(c) == 1)) or columns
            )
        named = [(column, normalised(column[0])) for column in columns if len(column) == 1]
        return [[(column,) for column, name in named if name in names] for names in self._usual[field]]

    def complaint(self, columns: tuple[Column, ...], *, timed: bool = False) -> str | None:
        """Why a table with these columns holds no events. With `timed`, its records have their own time."""
        located = self.locate(columns).fields
        found = f"(found: {listed(columns)})"
        for field, sources in self._asked.items():
            if not _ranks(sources, columns):
                return f"no column matches --map {field}={sources} {found}"
        for needed in [self.kind.identity] if timed else [("timestamp",), self.kind.identity]:
            if not any(field in located for field in needed):
                column = self._suggestions(columns).get(needed[0], "COLUMN")
                hint = self._preset_hint(columns) or _map_flag(needed[0], column)
                if hint.endswith("=COLUMN") and _DATA.search(found):
                    hint = f"--set input.header=false --map {needed[0]}=NUMBER, as that row looks like data"
                return f"no column holds `{'` or `'.join(needed)}` {found}. Try {hint}"
        for source, values in self._conditions[IS_CLICK].items():
            if not _ranks(source, columns) and not re.match(_pattern(values), ""):
                return f"no column holds `{source}`, which input.filter tests {found}"
        return None

    def advice(self, columns: tuple[Column, ...]) -> str | None:
        """Options that would put more of these columns to use, if they hold what their names suggest."""
        flags = [_map_flag(field, column) for field, column in self._suggestions(columns).items()]
        if options := self._preset_hint(columns) or " ".join(flags):
            return f"Some columns were left out rather than guessed at. If it is right, add: {options}"
        return None

    def _preset_hint(self, columns: tuple[Column, ...]) -> str | None:
        for name, preset in _presets().items() if self.kind is CLICK and not self._given else ():
            telling = [preset["map"][field] for field in ("timestamp", "ip", "device_id", "publisher_id")]
            if all(_ranks(sources, columns) for sources in telling):
                return f"--preset {name}"
        return None

    def _suggestions(self, columns: tuple[Column, ...]) -> dict[str, str]:
        """For fields that were not found, a column that may hold each. The user decides."""
        layout = self.locate(columns)
        # A placement may be all that names the publisher, so its column is still on offer.
        spare = _columns_in(layout.fields.get("placement_id", []))
        suggested: dict[str, str] = {}
        for field in self._usual.keys() - layout.fields.keys():
            for name in " ".join(
                [*self.kind.usual_names[field], self.kind.doubtful_names.get(field, "")]
            ).split():
                for column in columns:
                    free = column in spare or column not in layout.columns
                    if free and normalised(column[-1]) == normalised(name):
                        suggested.setdefault(field, ".".join(column))
        return {field: suggested[field] for field in self.kind.usual_names if field in suggested}


def possible_sources(settings: InputSettings) -> dict[str, list[str]]:
    """Every name or dotted path that could feed each field. Compare them by `normalised`."""
    return FieldMapping(settings).possible_sources()


def spelt(source: Source) -> str:
    """A source as `--map` takes it."""
    return "+".join(".".join(column) for column in source)


def event_columns(events: Iterable[bytes]) -> tuple[Column, ...]:
    """The paths to all values in some JSON events."""

    def paths(event: dict[str, Any], parents: Column) -> Iterator[Column]:
        for name, value in event.items():
            yield from paths(value, (*parents, name)) if isinstance(value, dict) else [(*parents, name)]

    return tuple(dict.fromkeys(path for event in events for path in paths(json.loads(event), ())))


@cache
def _presets() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("presets.toml").read_text("utf-8"))


def _columns_in(*every: Ranks) -> set[Column]:
    return {column for ranks in every for rank in ranks for source in rank for column in source}


def _map_flag(field: str, column: str) -> str:
    return f"--map {field}={column if column.replace('.', '').replace('_', '').isalnum() else repr(column)}"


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


def _ranks(sources: str, columns: tuple[Column, ...], *, or_leading_parts: bool = False) -> Ranks:
    choices = _split(sources, columns)
    if or_leading_parts:
        choices += [parts[:count] for parts in choices for count in range(len(parts) - 1, 0, -1)]
    found = (source for parts in choices for source in product(*(columns_named(n, columns) for n in parts)))
    return [[source] for source in dict.fromkeys(found)]


def _pattern(values: list[str]) -> str:
    """Escapes only what both Python's and Polars' regular expressions allow to be escaped."""
    escaped = (re.sub(r"[\\.+?()|\[\]{}^$]", r"\\\g<0>", value).replace("*", ".*") for value in values)
    return f"(?is)^(?:{'|'.join(escaped)})$"


def listed(columns: tuple[Column, ...]) -> str:
    names = [repr(".".join(column)[:40])[1:-1] for column in columns[:30]]
    return ", ".join(names + ["..."] * (len(columns) > 30)) or "nothing"
