"""Where the review's large tables live. All other modules speak Narwhals, and so run on any backend."""

from itertools import count
from pathlib import Path
from typing import Any, Protocol, Self

import narwhals as nw
import polars as pl

Lazy = nw.LazyFrame[Any]


class Backend(Protocol):
    def scan(self, folder: Path) -> Lazy:
        """The Parquet files of a folder."""

    def keep(self, table: Lazy) -> Lazy:
        """The same table, computed once for all that follows."""

    def fetch(self, table: Lazy) -> pl.DataFrame:
        """A small table, brought into memory. Its rows are in no order."""

    def send(self, table: pl.DataFrame) -> Lazy:
        """A small table, for joining to large ones."""


class InMemory:
    """Polars, which starts at once: for periods that fit in memory."""

    def scan(self, folder: Path) -> Lazy:
        return nw.from_native(pl.scan_parquet(sorted(folder.iterdir()), glob=False))

    def keep(self, table: Lazy) -> Lazy:
        return self.send(self.fetch(table))

    def fetch(self, table: Lazy) -> pl.DataFrame:
        frame: pl.DataFrame = table.to_native().collect()
        # Counts come unsigned, which would not survive a subtraction.
        return frame.with_columns(pl.col(pl.UInt32).cast(pl.Int64))

    def send(self, table: pl.DataFrame) -> Lazy:
        return nw.from_native(table.lazy())


class DuckDB:
    """For periods of any size. What does not fit in `memory_mb` goes to `scratch`."""

    def __init__(self, scratch: Path, memory_mb: int) -> None:
        import duckdb

        self._scratch, self._numbers = scratch, count()
        config: dict[str, Any] = {
            "memory_limit": f"{memory_mb}MiB",
            "temp_directory": str(scratch / "spill"),
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        self._connection = duckdb.connect(config=config)
        self._connection.execute("SET enable_progress_bar = false")
        # Joins are written with the large table on the left. Reordering them made the review far slower.
        self._connection.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()
        # This is how DuckDB passes on Ctrl-C.
        if isinstance(error, RuntimeError) and str(error) == "Query interrupted":
            raise KeyboardInterrupt from None

    def scan(self, folder: Path) -> Lazy:
        return nw.from_native(self._connection.read_parquet(sorted(map(str, folder.glob("*.parquet")))))

    def keep(self, table: Lazy) -> Lazy:
        name = f"kept_{next(self._numbers)}"
        table.to_native().create(name)
        return nw.from_native(self._connection.table(name))

    def fetch(self, table: Lazy) -> pl.DataFrame:
        # DuckDB sums integers in 128 bits, which reach Polars as decimals.
        return pl.DataFrame(table.to_native()).with_columns(pl.col(pl.Decimal).cast(pl.Int64))

    def send(self, table: pl.DataFrame) -> Lazy:
        path = self._scratch / f"sent-{next(self._numbers)}.parquet"
        table.write_parquet(path, compression="uncompressed")
        return nw.from_native(self._connection.read_parquet(str(path)))


def looked_up(table: Lazy, other: Lazy, on: list[str], **defaults: float | bool) -> Lazy:
    """`table` with the columns of `other` that `defaults` names, at those defaults where it has no row."""
    joined = table.join(other.select(*on, *defaults), on=on, how="left")
    return joined.with_columns(nw.col(name).fill_null(value) for name, value in defaults.items())


def counted(condition: nw.Expr) -> nw.Expr:
    """An aggregation: the rows in which the condition holds."""
    return condition.cast(nw.Int32).sum()


def case(condition: nw.Expr, value: nw.Expr | float, otherwise: nw.Expr | float) -> nw.Expr:
    return nw.when(condition).then(value).otherwise(otherwise)
