"""Parquet, a stretch of rows at a time, and never more than its size accounts for."""

import glob
import math
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise

import duckdb
import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.errors import UsageError
from detector.events.tables import table_events
from detector.events.text import too_large
from detector.files.limits import EXPANDS_TOO_FAR, batch_rows, expands_too_far
from detector.files.opening import InputFile
from detector.files.records import Records

_BATCH_BYTES = 2**25
_DECODED_BYTES = 2**27
_VALUE_BYTES = 16  # what Polars holds for a text value, besides its text

_COLUMN_CHUNKS = """
    select row_group_id, row_group_num_rows, num_values, total_compressed_size, total_uncompressed_size
    from parquet_metadata(?)
"""


def read_parquet(file: InputFile, limit: int) -> Iterator[Records]:
    path = file.plain_path().resolve()
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        total, done, expanded = scan.select(pl.len()).collect().item(), 0, 0
        with _database().cursor() as database:
            chunks = database.execute(_COLUMN_CHUNKS, [glob.escape(str(path))]).fetchall()
        for table in _tables(scan, _row_groups(file, chunks)):
            sizes = _row_bytes(table)
            expanded += int(sizes.sum())
            if expands_too_far(file.size, expanded):
                raise _too_far(file)
            cuts = np.flatnonzero(np.diff(sizes.clip(max=limit).cumsum() // _BATCH_BYTES)) + 1
            for start, end in pairwise([0, *cuts.tolist(), table.height]):
                yield _records(table[start:end], sizes[start:end] > limit, done + start, limit)
            done += table.height
            file.fraction_read = done / max(1, total)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, duckdb.Error, OSError) as error:
        raise UsageError(f"{file.name}: not readable as Parquet: {str(error).splitlines()[0]}") from None


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Polars does not show the sizes that a file declares."""
    return duckdb.connect(config={"threads": 1})


def _row_groups(file: InputFile, chunks: list[tuple[int, ...]]) -> list[tuple[int, int]]:
    """Each group's rows, and its bytes once decoded. Refuses a file that declares too much."""
    groups: dict[int, tuple[int, int]] = {}
    declared = 0
    for group, rows, values, stored, uncompressed in chunks:
        # Rows can be read a few at a time, but the items of a list cannot.
        indivisible = uncompressed + _VALUE_BYTES * (values - rows)
        declared += indivisible + rows
        if expands_too_far(stored, indivisible) or expands_too_far(file.size, declared):
            raise _too_far(file)
        groups[group] = rows, groups.get(group, (0, 0))[1] + uncompressed + _VALUE_BYTES * values
    return [group for group in groups.values() if group[0]]


def _too_far(file: InputFile) -> UsageError:
    return UsageError(f"{file.name}: the data {EXPANDS_TOO_FAR}. If that is right, convert it to JSON Lines")


def _tables(scan: pl.LazyFrame, groups: list[tuple[int, int]]) -> Iterator[pl.DataFrame]:
    """Left to itself, Polars decodes whole row groups, several at once."""
    batch, first = batch_rows(len(scan.collect_schema())), 0
    for count in _stretches(groups):
        yield from scan.slice(first, count).collect().iter_slices(batch)
        first += count


def _stretches(groups: list[tuple[int, int]]) -> Iterator[int]:
    """Numbers of rows to decode at once: small groups together, and a large one in equal parts."""
    held_rows = held_bytes = 0
    for rows, size in groups:
        if held_rows and held_bytes + size > _DECODED_BYTES:
            yield held_rows
            held_rows = held_bytes = 0
        if size <= _DECODED_BYTES:
            held_rows, held_bytes = held_rows + rows, held_bytes + size
            continue
        step = math.ceil(rows / math.ceil(size / _DECODED_BYTES))
        yield from (min(step, rows - first) for first in range(0, rows, step))
    if held_rows:
        yield held_rows


def _row_bytes(table: pl.DataFrame) -> NDArray[np.int64]:
    """A value that the file holds once may stand in every row, so only the rows show their true size."""
    sizes = (_bytes(pl.nth(n), dtype) for n, dtype in enumerate(table.dtypes) if not dtype.is_numeric())
    return (
        table.select(pl.sum_horizontal(pl.repeat(0, pl.len(), dtype=pl.Int64), *sizes)).to_series().to_numpy()
    )


def _bytes(column: pl.Expr, dtype: object) -> pl.Expr:
    if dtype == pl.String:
        return column.str.len_bytes().cast(pl.Int64)
    if dtype == pl.Binary:
        return column.bin.size().cast(pl.Int64)
    if dtype in (pl.Categorical, pl.Enum):
        return column.cat.len_bytes().cast(pl.Int64)
    if isinstance(dtype, pl.Array):
        return _bytes(column.arr.to_list(), pl.List(dtype.inner))
    if isinstance(dtype, pl.List):
        return column.list.eval(_bytes(pl.element(), dtype.inner).fill_null(0) + 1).list.sum()
    if isinstance(dtype, pl.Struct) and dtype.fields:
        return pl.sum_horizontal(
            _bytes(column.struct[n], field.dtype) for n, field in enumerate(dtype.fields)
        )
    return column.is_not_null().cast(pl.Int64)


def _records(table: pl.DataFrame, oversized: NDArray[np.bool_], done: int, limit: int) -> Records:
    if oversized.any():
        kept = pl.Series(np.arange(table.height)).set(pl.Series(oversized), None)
        table = table.select(pl.all().gather(kept))
    faults = dict.fromkeys(np.flatnonzero(oversized).tolist(), too_large(limit))
    return Records(table, faults, np.arange(done + 1, done + 1 + table.height), partial(table_events, table))
