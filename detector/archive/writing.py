"""Adding rows to an archive. A record that it already holds is never added again."""

import io
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from detector.archive.cut import Cut, Source, Span, Table
from detector.archive.layout import folder_of, in_schema
from detector.archive.manifest import (
    MANIFESTS,
    DataFile,
    Hidden,
    Manifest,
    commit,
    discard,
    finish_commit,
    latest_manifest,
    staged_names,
    start_manifests,
)
from detector.archive.store import STAGED, Store
from detector.errors import UsageError
from detector.units import DAY_US

_ROW_GROUP_ROWS = 131_072
# Clocks that give dates at random would otherwise get a file for each click.
_MOST_DAYS_AT_ONCE = 100
# So many rows outvote a wrong clock.
_VOTERS = 15
_FOUND_IN_NEW_VOLUMES = {"lost+found", ".DS_Store"}
_NO_RECORDS = pl.DataFrame(schema={"source": str, "position": int, "timestamp": int, "rejected": bool})


def now_us() -> int:
    return time.time_ns() // 1000


def open_for_writing(root: Path, hidden: Hidden) -> Store:
    """Makes the archive if there is none. Raises `UsageError` for a wrong folder, and `OSError`."""
    store = Store(root)
    if (names := set(store.names_in("")) - _FOUND_IN_NEW_VOLUMES) and MANIFESTS not in names:
        raise UsageError(f"{root}: it holds other files, and no archive. Name a new or empty folder")
    if names - {MANIFESTS, STAGED} and not latest_manifest(store):
        raise UsageError(f"{root}: its {MANIFESTS} folder is empty. Restore it from a backup")
    latest = start_manifests(store, hidden)
    made, mend = latest.hidden, "Use the same, or name a new folder"
    if not any(file.table == "clicks" for file in latest.files):
        mend += ". This one holds no clicks"
    if (made.drop_fields, made.hash_fields) != (hidden.drop_fields, hidden.hash_fields):
        raise UsageError(
            f"{root}: the archive was made with output.drop_fields = {list(made.drop_fields)} and "
            f"output.hash_fields = {list(made.hash_fields)}. {mend}"
        )
    if made.key_check != hidden.key_check:
        raise UsageError(f"{root}: the archive was made with another output.hash_key. {mend}")
    return store


def append(store: Store, records: pl.DataFrame | None, stretches: Sequence[Source]) -> int:
    """Add stretches of one table's sources, each given as a source with one span. Gives the rows added.

    `records` are the table's rows and `rejected`, which marks those that are only to be counted.
    """
    records = _NO_RECORDS if records is None else records
    table, added, cut = stretches[0].table, 0, finish_commit(store).cut
    places = records.select(_NO_RECORDS.columns).with_row_index("row")
    by_source = places.partition_by("source", as_dict=True)
    while any(_news(cut, stretch) for stretch in stretches):
        sources, wanted = [], np.zeros(len(records), np.bool_)
        for stretch in stretches:
            own, [whole] = by_source.get((stretch.id,), places.clear()), stretch.spans
            spans = []
            for start, end in _news(cut, stretch):
                within = own.filter(pl.col("position").is_between(start, end, "left"))
                rows = within.filter(~pl.col("rejected"))
                wanted[rows["row"].to_numpy()] = True
                spans.append(Span(start, end, len(rows), len(within) - len(rows), *_ends(rows["timestamp"])))
            # This moves the time on for a quiet partition too.
            spans.append(Span(whole.end, whole.end, written_us=whole.written_us))
            sources.append(replace(stretch, spans=tuple(spans)))
        with staging(store, table, [records if wanted.all() else records.filter(wanted)]) as files:
            cut, won = add(store, files, sources)
        added += won * int(wanted.sum())
    return added


def add(
    store: Store, files: Sequence[DataFile], sources: Collection[Source], since: Cut | None = None
) -> tuple[Cut, bool]:
    """Commit staged files that hold these sources' spans, and say whether that was done.

    It is not where another writer was first with any of the spans, or has added any source `since` a cut.
    """
    staged, offered = {file.staged for file in files}, False

    def change(latest: Manifest) -> Manifest | None:
        nonlocal offered
        held = latest.cut.sources
        news = {(source.id, *each) for source in sources for each in _news(latest.cut, source)}
        filled = {
            (each.id, span.start, span.end)
            for each in sources
            for span in each.spans
            if span.start < span.end
        }
        if not news or not filled <= news or (since is not None and held.keys() != since.sources.keys()):
            return None
        if not staged <= staged_names(store):
            raise FileNotFoundError(f"files under {store.location(STAGED)} were deleted before their commit")
        grown = {
            source.id: source.with_spans(held[source.id].spans if source.id in held else ())
            for source in sources
        }
        offered = True
        return replace(latest, cut=replace(latest.cut, sources=held | grown), files=(*latest.files, *files))

    latest = commit(store, change)
    return latest.cut, offered and not staged & staged_names(store)


@contextmanager
def staging(store: Store, table: Table, frames: Iterable[pl.DataFrame]) -> Iterator[list[DataFile]]:
    """Write a file for each day of each frame. Those that the block does not commit are deleted."""
    files: list[DataFile] = []
    try:
        for frame in filter(len, frames):
            for day, rows in _by_day(in_schema(frame, table)):
                times = rows["timestamp"].cast(pl.Int64).to_numpy()
                path = stage(store, folder_of(table, day), rows.lazy())
                files.append(DataFile(path, table, len(rows), int(times.min()), int(times.max()), now_us()))
        yield files
    finally:
        discard(store, files)


def stage(store: Store, folder: str, rows: pl.LazyFrame) -> str:
    """Write a data file, and give the path that it will have in `folder`."""
    content = io.BytesIO()
    rows.sink_parquet(content, compression="zstd", compression_level=1, row_group_size=_ROW_GROUP_ROWS)
    return f"{folder}/{store.stage(content.getbuffer()).removeprefix(f'{STAGED}/')}.parquet"


def _by_day(rows: pl.DataFrame) -> Iterator[tuple[int | None, pl.DataFrame]]:
    days = (rows["timestamp"].cast(pl.Int64) // DAY_US).alias("day")
    if days.min() == days.max():
        yield days[0], rows
        return
    fullest = days.value_counts().sort("count", "day", descending=True)["day"].head(_MOST_DAYS_AT_ONCE)
    dated = rows.with_columns(days.set(~days.is_in(fullest.implode()), None))
    for (day,), own in dated.partition_by("day", as_dict=True, include_key=False).items():
        yield day, own


def _ends(times: pl.Series) -> tuple[int | None, int | None]:
    """`times` are in the order of the stream."""
    first, last = (each.cast(pl.Int64).sort() for each in (times.head(_VOTERS), times.tail(_VOTERS)))
    return (first[len(first) // 2], last[len(last) // 2]) if len(times) else (None, None)


def _news(cut: Cut, offered: Source) -> list[tuple[int, int]]:
    """The ranges of it that the cut lacks. An empty one is news where it begins a source or follows a gap."""
    held, news = cut.sources.get(offered.id, replace(offered, spans=())), []
    for span in offered.spans:
        news += held.lacking(span.start, span.end)
        if span.start == span.end and not held.reaches(span.start):
            news.append((span.start, span.end))
    return news
