"""Retention and compaction. Any number of processes may do them at once, beside readers and writers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl
from msgspec.structs import replace

from detector.archive.manifest import (
    DataFile,
    Manifest,
    commit,
    discard,
    finish_commit,
    latest_manifest,
    staged_names,
)
from detector.archive.reading import scan
from detector.archive.store import Store
from detector.archive.writing import now_us, stage
from detector.units import DAY_US, HOUR_US

_FULL_ROWS = 2_000_000  # about 100 MB
# Larger files wait until their day is quiet, so that a backlog is not written twice while it is worked off.
_SMALL_ROWS = 100_000
# Files are merged this many at a time with others of their size, so a row is rewritten only a few times.
_FAN_IN = 16
_QUIET_US = HOUR_US
_ABANDONED_US = DAY_US


def keep_up(store: Store, retention_days: int | None) -> None:
    expire(store, retention_days)
    while compact(store):
        pass


def expire(store: Store, retention_days: int | None) -> None:
    """Delete the days that ended so long ago, and what killed writers have left."""
    now = now_us()

    def change(latest: Manifest) -> Manifest | None:
        if retention_days is None:
            return None
        bound = (now // DAY_US - retention_days) * DAY_US
        # A click dated years ahead is no younger than its arrival.
        kept = tuple(file for file in latest.files if min(file.last_us, file.written_us) >= bound)
        if len(kept) == len(latest.files):
            return None
        bound = max(bound, latest.cut.expired_before_us or bound)
        rows = latest.cut.expired_rows + sum(file.rows for file in set(latest.files) - set(kept))
        return replace(
            latest, files=kept, cut=replace(latest.cut, expired_before_us=bound, expired_rows=rows)
        )

    waiting = staged_names(store)
    commit(store, change)
    for name in waiting:
        with suppress(FileNotFoundError):
            if now - store.written_us(name) > _ABANDONED_US:
                store.delete(name)


def compact(store: Store) -> bool:
    """Merge one group of small files. False if none is due."""
    if not (group := next(_groups(finish_commit(store).files, now_us()), None)):
        return False
    first, old = group[0], set(group)
    try:
        path = stage(store, first.folder, scan([store.location(file.path) for file in group], first.table))
    except (OSError, pl.exceptions.ComputeError) as error:
        if (latest := latest_manifest(store)) and not old <= set(latest.files):
            return True
        raise OSError(f"cannot merge the files of {store.location(first.folder)}: {error}") from None
    merged = replace(
        first,
        path=path,
        rows=sum(file.rows for file in group),
        last_us=max(file.last_us for file in group),
        written_us=max(file.written_us for file in group),
    )

    def change(latest: Manifest) -> Manifest | None:
        if not old <= set(latest.files) or merged.staged not in staged_names(store):
            return None
        return replace(latest, files=(*(file for file in latest.files if file not in old), merged))

    try:
        commit(store, change)
    finally:
        discard(store, [merged])
    return True


def _groups(files: Sequence[DataFile], now: int) -> Iterator[list[DataFile]]:
    """Small files of like size; or all of a day's, once nothing has been added to it for a while."""
    last_written = {file.folder: file.written_us for file in sorted(files, key=lambda file: file.written_us)}
    alike = defaultdict(list)
    for file in sorted(files, key=lambda file: file.first_us):
        quiet = now - last_written[file.folder] > _QUIET_US
        if file.rows <= (_FULL_ROWS // 2 if quiet else _SMALL_ROWS):
            alike[file.folder, None if quiet else _size_class(file.rows)].append(file)
    for (_, size_class), candidates in alike.items():
        group, rows = [], 0
        for file in candidates:
            if rows + file.rows > _FULL_ROWS:
                break
            group.append(file)
            rows += file.rows
        if len(group) >= (2 if size_class is None else _FAN_IN):
            yield group


def _size_class(rows: int) -> int:
    return rows.bit_length() // (_FAN_IN.bit_length() - 1)
