"""Reading an archive, while others add to it and compact it. A reader writes nothing."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import polars as pl

from detector.archive.cut import Cut, Table
from detector.archive.layout import ORDER, SCHEMAS, TIME, TIMES_AS_NUMBERS, without_unused_stand_ins
from detector.archive.manifest import Manifest, latest_manifest, staged_names
from detector.archive.store import Store
from detector.errors import DetectorError, UsageError
from detector.units import MICROS

if TYPE_CHECKING:
    from detector.engine.verdicts import Verdicts
    from detector.events.batch import ClickBatch

Result = TypeVar("Result")

_ROWS_AT_ONCE = 500_000
_BATCH_ROWS = 65_536


class Archive:
    """The rows of one cut: those that were there when it was opened, or those of an earlier `cut`.

    Times are event times in microseconds. A period takes in its start and not its end.
    """

    def __init__(self, root: Path, cut: Cut | None = None) -> None:
        self.store = Store(root)
        self._manifest = self._latest()
        self.cut = self._manifest.cut if cut is None else cut
        self.hidden = self._manifest.hidden
        for source in self.cut.sources.values():
            held = self._manifest.cut.sources.get(source.id)
            if not held or any(held.lacking(span.start, span.end) for span in source.spans):
                raise UsageError(f"{root}: it lacks records of {source.label}. Is this the right archive?")

    @property
    def expired_since_cut_us(self) -> int | None:
        """If retention has deleted rows since the cut, as of the last read: the time that they lay before."""
        now = self._manifest.cut
        return now.expired_before_us if now.expired_rows > self.cut.expired_rows else None

    def query(
        self,
        table: Table,
        ask: Callable[[pl.LazyFrame], pl.LazyFrame] = lambda rows: rows,
        start_us: int | None = None,
        end_us: int | None = None,
    ) -> pl.DataFrame:
        """The answer to a question about a period's rows, which have the columns of `SCHEMAS[table]`."""

        def answer(locations: list[str]) -> pl.DataFrame:
            rows = scan(locations, table)
            if start_us is not None:
                rows = rows.filter(pl.col("timestamp") >= pl.lit(start_us, TIME))
            if end_us is not None:
                rows = rows.filter(pl.col("timestamp") < pl.lit(end_us, TIME))
            return ask(self._within_cut(rows, table)).collect(engine="streaming")

        return self.with_files(table, answer, start_us, end_us)

    def with_files(
        self,
        table: Table,
        read: Callable[[list[str]], Result],
        start_us: int | None = None,
        end_us: int | None = None,
    ) -> Result:
        """Call `read` with the files that hold a period, and again if they are replaced under it.

        The files may also hold rows outside the period, and outside the cut.
        """
        locations = self._locations(table, start_us, end_us)
        while True:
            try:
                return read(locations)
            except Exception as error:
                self._manifest = self._latest()
                tried, locations = locations, self._locations(table, start_us, end_us)
                if not set(tried) <= set(locations):
                    continue
                if isinstance(error, OSError | pl.exceptions.ComputeError):
                    cause = str(error).partition("\n")[0]
                    raise DetectorError(
                        f"{self.store.root}: cannot read its {table} ({cause}). If a file was deleted or "
                        "damaged, restore it from a backup"
                    ) from None
                raise

    def batches(
        self, start_us: int | None = None, end_us: int | None = None, dimensions: Sequence[str] = ()
    ) -> Iterator[tuple["ClickBatch", "Verdicts"]]:
        """Clicks with their live verdicts, in `ORDER`.

        Frames also have `source`, `position`, `kept.<name>` for each of `dimensions`, and those of
        `STAND_INS` that are in use.
        """
        from detector.archive.rows import judged_batch

        for rows in self._in_order("clicks", start_us, end_us):
            yield judged_batch(rows, dimensions)

    def conversions(self, start_us: int | None = None, end_us: int | None = None) -> Iterator[pl.DataFrame]:
        """By their own times, as the review takes them."""
        for rows in self._in_order("conversions", start_us, end_us):
            yield without_unused_stand_ins(rows).with_columns(
                TIMES_AS_NUMBERS, rejection=pl.lit(None, pl.String)
            )

    def _in_order(self, table: Table, start_us: int | None, end_us: int | None) -> Iterator[pl.DataFrame]:
        def slices(rows: pl.LazyFrame) -> pl.LazyFrame:
            second = pl.col("timestamp").cast(pl.Int64) // MICROS * MICROS
            counts = rows.group_by(second).len().sort("timestamp")
            number = pl.col("len").cast(pl.Int64).cum_sum() // _ROWS_AT_ONCE
            return counts.filter(number.is_first_distinct()).select("timestamp")

        bounds = self.query(table, slices, start_us, end_us)["timestamp"].to_list()[1:]
        for first, stop in zip([start_us, *bounds], [*bounds, end_us], strict=True):
            for rows in self.query(table, lambda rows: rows.sort(ORDER), first, stop).iter_slices(
                _BATCH_ROWS
            ):
                yield rows.rechunk()

    def _within_cut(self, rows: pl.LazyFrame, table: Table) -> pl.LazyFrame:
        wanted, held = self.cut.of(table), self._manifest.cut.sources
        whole = {source.id for source in wanted if source.spans == held[source.id].spans}
        if len(whole) == len(self._manifest.cut.of(table)):
            return rows
        parts = (
            (pl.col("source") == source.id) & pl.col("position").is_between(span.start, span.end, "left")
            for source in wanted
            if source.id not in whole
            for span in source.spans
        )
        return rows.filter(pl.any_horizontal(pl.col("source").is_in(sorted(whole)), *parts))

    def _locations(self, table: Table, start_us: int | None, end_us: int | None) -> list[str]:
        waiting = staged_names(self.store)
        return [
            self.store.location(file.staged if file.staged in waiting else file.path)
            for file in self._manifest.files
            if file.table == table
            and (start_us is None or file.last_us >= start_us)
            and (end_us is None or file.first_us < end_us)
        ]

    def _latest(self) -> Manifest:
        try:
            manifest = latest_manifest(self.store)
        except OSError as error:
            raise UsageError(f"{self.store.root}: cannot read the archive ({error.strerror})") from None
        if not manifest:
            raise UsageError(
                f"{self.store.root}: no archive is there. `detector run --archive` and "
                "`detector scan --archive` make one"
            )
        return manifest


def scan(locations: list[str], table: Table) -> pl.LazyFrame:
    if not locations:
        return SCHEMAS[table].to_frame().lazy()
    return pl.scan_parquet(locations, schema=SCHEMAS[table], glob=False, hive_partitioning=False)
