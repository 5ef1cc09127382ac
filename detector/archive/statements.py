"""What each review decided, and what it was made from. A statement is never changed."""

import re
from pathlib import Path
from typing import Any

import msgspec

from detector.archive.cut import Cut
from detector.archive.records import Record, encoded, read_record
from detector.archive.store import Store
from detector.errors import UsageError

FOLDER = "statements"

_LATEST = f"{FOLDER}/latest.json"
_ID = re.compile(r"\d{4}-\d\d-\d\d-[0-9a-f]+")
_SUGGESTED = 3


class Basis(msgspec.Struct, frozen=True):
    """All that a review's answer depends on."""

    start_us: int | None
    end_us: int | None
    cut: Cut
    decisions: int
    """How many entries the log had."""
    allow: list[dict[str, Any]]
    """The allow lists' entries."""
    settings: dict[str, dict[str, Any]]
    network_files: dict[str, str]
    """The digest of each."""
    release: str


class Summary(Record, kw_only=True):
    statement_id: str
    """The day of its last click, and a digest of its basis."""
    made_us: int
    """By the wall clock."""
    start_us: int
    end_us: int
    """The times of the first and the last click billed."""
    findings: dict[str, int]
    """By kind."""
    holds: int
    held_micros: int
    """The net of the publishers on hold."""
    clicks: dict[str, int]
    cost_micros: dict[str, int]
    """Both by gross, invalid, suspicious, unbillable and net."""
    adjusted_micros: int
    gaps: int
    """How many things are said to be missing."""


class Statement(Summary, kw_only=True):
    made_by: str
    """The command."""
    basis: Basis
    missing: list[str]
    publishers: list[dict[str, Any]]
    """Amounts are in millionths."""
    finding_ids: list[str]


def keep_statement(store: Store, statement: Statement) -> None:
    store.create(_name(statement.statement_id), encoded(statement))
    store.write(_LATEST, encoded(msgspec.convert(statement, Summary, from_attributes=True)))


def is_kept(store: Store, statement: Statement) -> bool:
    return statement.statement_id in _ids(store)


def latest_review(root: Path) -> Summary | None:
    """That which ran last, whatever its period."""
    return read_record(Store(root), _LATEST, Summary)


def read_statement(store: Store, statement_id: str) -> Statement:
    if _ID.fullmatch(statement_id) and (statement := read_record(store, _name(statement_id), Statement)):
        return statement
    latest = ", ".join(_ids(store)[-_SUGGESTED:])
    raise UsageError(
        f"{store.root}: it has no such statement. "
        + (f"The latest are {latest}; --list shows all" if latest else "No review has run")
    )


def made_us(store: Store, statement_id: str) -> int:
    """About when, without reading it. 0 for one that is gone."""
    try:
        return store.written_us(_name(statement_id))
    except FileNotFoundError:
        return 0


def summaries(store: Store) -> list[Summary]:
    """Those of all statements, in the order of their making."""
    found = (read_record(store, _name(statement_id), Summary) for statement_id in _ids(store))
    return sorted(filter(None, found), key=lambda each: each.made_us)


def expire_statements(store: Store, before_day: str) -> None:
    for statement_id in _ids(store):
        if statement_id < before_day:
            store.delete(_name(statement_id))


def _ids(store: Store) -> list[str]:
    return list(filter(_ID.fullmatch, (name.removesuffix(".json") for name in store.names_in(FOLDER))))


def _name(statement_id: str) -> str:
    return f"{FOLDER}/{statement_id}.json"
