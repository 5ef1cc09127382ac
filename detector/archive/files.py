"""Adding scanned files to an archive: all of them or none, and nothing that it already holds."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from detector.archive.cut import Source, Span, Table
from detector.archive.hiding import Hiding
from detector.archive.layout import in_schema
from detector.archive.manifest import DataFile
from detector.archive.overlap import already_held
from detector.archive.reading import Archive
from detector.archive.rows import click_rows
from detector.archive.upkeep import keep_up
from detector.archive.writing import add, now_us, open_for_writing, staging
from detector.engine.verdicts import Verdict, Verdicts
from detector.events.batch import ClickBatch
from detector.settings import Settings

_DIGEST_DIGITS = 20
_PLACES = pl.Schema({"row": pl.Int64(), "source": pl.Categorical(), "position": pl.Int64()})
_ROWS_AT_ONCE = 500_000


@dataclass(slots=True)
class Added:
    sources: set[str] = field(default_factory=set)
    """Those that hold the files' records, for `Cut.only`."""
    new: Counter[Table] = field(default_factory=Counter)
    known: Counter[Table] = field(default_factory=Counter)
    """Rows that the archive held already."""
    places: pl.DataFrame = field(default_factory=_PLACES.to_frame)
    """Where it holds each click, in the order of their rows in the input."""

    def placed(self, judged: tuple[ClickBatch, Verdicts]) -> tuple[ClickBatch, Verdicts]:
        """A batch that was added, with its clicks' `source` and `position`."""
        batch, rows = judged[0], judged[0].frame["row"]
        first, stop = self.places["row"].search_sorted(
            pl.Series([rows.min(), (rows + 1).max()], dtype=pl.Int64)
        )
        frame = batch.frame.join(self.places[first:stop], "row", "left", maintain_order="left")
        return replace(batch, frame=frame.cast({"source": pl.String})), judged[1]


@dataclass(slots=True)
class _Input:
    """What has been read of one file."""

    table: Table
    name: str
    id: str
    parts: list[Path] = field(default_factory=list)
    rejected: int = 0

    def rows(self) -> pl.LazyFrame:
        """A row's position is its rank among the file's readable records."""
        rows = pl.scan_parquet(self.parts, glob=False)
        # `rank` would hold every column of the file in memory.
        ordered = rows.select(pl.col("position").sort()).collect().to_series()
        rank = pl.col("position").map_batches(ordered.search_sorted, pl.UInt32, is_elementwise=True)
        return rows.with_columns(rank.cast(pl.Int64), row="position")

    def places(self, held: pl.DataFrame) -> pl.DataFrame:
        rows = self.rows().select("position", "row").collect()
        return (
            rows.join(held, "position", "left")
            .select("row", pl.col("source").fill_null(self.id), position=pl.coalesce("held_at", "position"))
            .cast(_PLACES)
        )


class Addition:
    """Get one from `adding`, give it every batch, and `commit`. Until then the archive is unchanged."""

    def __init__(self, root: Path, settings: Settings, contents: Mapping[str, Path], scratch: Path) -> None:
        self._hiding, self._contents, self._scratch = Hiding(settings), contents, scratch
        self._store = open_for_writing(root, self._hiding.hidden)
        self._retention_days = settings.archive.retention_days
        self._inputs: dict[tuple[Table, str], _Input] = {}
        self._parts = self._conversions = 0

    def add_clicks(self, batch: ClickBatch, verdicts: Verdicts) -> tuple[ClickBatch, Verdicts]:
        """A batch as `open_clicks` gives it, with its live verdicts. Gives it back as it is stored."""
        frame, shown = self._hiding.clicks(batch, verdicts)
        rows = click_rows(frame, shown)
        rows = rows.with_columns(batch.frame["file"], position=batch.frame["row"])
        rejected = batch.frame["file"].filter(verdicts.verdict == Verdict.REJECTED)
        self._spool("clicks", rows.filter(verdicts.readable), rejected)
        return self._hiding.batch(batch, frame), shown

    def add_conversions(self, frame: pl.DataFrame) -> None:
        """A frame as `open_conversions` gives it."""
        readable = frame["rejection"].is_null()
        rows = self._hiding.conversions(frame.filter(readable)).with_row_index("position", self._conversions)
        self._conversions += len(rows)
        self._spool("conversions", rows, frame["file"].filter(~readable))

    def commit(self) -> Added:
        while not (added := self._try_to_commit()):
            pass
        keep_up(self._store, self._retention_days)
        return added

    def _spool(self, table: Table, rows: pl.DataFrame, rejected_files: pl.Series) -> None:
        for name, count in rejected_files.value_counts().iter_rows():
            self._input(table, name).rejected += count
        for (name,), own in rows.partition_by("file", as_dict=True).items():
            each, self._parts = self._input(table, name), self._parts + 1
            each.parts.append(self._scratch / f"{self._parts}.parquet")
            own = in_schema(own.with_columns(source=pl.lit(each.id)), table)
            own.write_parquet(each.parts[-1], compression="lz4", statistics=False)

    def _input(self, table: Table, name: str) -> _Input:
        if (table, name) not in self._inputs:
            with self._contents[name].open("rb") as file:
                digest = hashlib.file_digest(file, lambda: hashlib.sha256(table.encode())).hexdigest()
            self._inputs[table, name] = _Input(table, name, f"file-{digest[:_DIGEST_DIGITS]}")
        return self._inputs[table, name]

    def _try_to_commit(self) -> Added | None:
        """None if another process has added files meanwhile, which may hold some of these rows."""
        archive, added = Archive(self._store.root), Added()
        sources: dict[str, Source] = {}
        files: list[DataFile] = []
        with ExitStack() as stack:
            for each in self._inputs.values():
                if not each.parts:
                    continue
                rows = each.rows()
                count = rows.select(pl.len()).collect().item()
                held = already_held(archive, each.table, rows)
                added.sources |= {each.id, *held["source"].unique()}
                if each.table == "clicks":
                    added.places = pl.concat([added.places, each.places(held)])
                if each.id in archive.cut.sources or each.id in sources or len(held) == count:
                    added.known[each.table] += count
                    continue
                rows = rows.filter(~pl.col("position").is_in(held["position"].implode()))
                own = stack.enter_context(
                    staging(self._store, each.table, rows.collect_batches(chunk_size=_ROWS_AT_ONCE))
                )
                times = min(file.first_us for file in own), max(file.last_us for file in own)
                span = Span(0, count, count - len(held), each.rejected, *times, now_us())
                sources[each.id] = Source(each.id, each.table, each.name, None, (span,))
                files += own
                added.new[each.table] += span.rows
                added.known[each.table] += len(held)
            cut, won = (
                add(self._store, files, sources.values(), since=archive.cut)
                if sources
                else (archive.cut, True)
            )
        # Of a file that is given twice, only the first is what the archive holds.
        added.places = added.places.unique(["source", "position"], keep="first").sort("row")
        added.sources &= cut.sources.keys()
        return added if won else None


@contextmanager
def adding(root: Path, settings: Settings, contents: Mapping[str, Path]) -> Iterator[Addition]:
    """`contents` says where each input's bytes are, by its name in the frames. They identify it."""
    with TemporaryDirectory(prefix="detector-") as scratch:
        yield Addition(root, settings, contents, Path(scratch))
