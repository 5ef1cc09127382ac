"""Parquet, a stretch of rows at a time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from detector.clicks.tables import table_events
from detector.errors import UsageError
from detector.files.opening import InputFile
from detector.files.records import Records

BATCH_ROWS = 2**16


def read_parquet(file: InputFile) -> Iterator[Records]:
    try:
        scan = pl.scan_parquet(file.plain_path().resolve(), glob=False, hive_partitioning=False)
        total, done = scan.select(pl.len()).collect().item(), 0
        for table in scan.collect_batches(chunk_size=BATCH_ROWS):
            rows = np.arange(done + 1, done + 1 + table.height)
            done += table.height
            file.fraction_read = done / max(1, total)
            if table.height:
                yield Records(table, {}, rows, partial(table_events, table))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise UsageError(f"{file.name}: not readable as Parquet: {str(error).splitlines()[0]}") from None
