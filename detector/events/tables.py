"""Rows of a table as the JSON events that flags carry."""

import numpy as np
import polars as pl
from numpy.typing import NDArray


def table_events(table: pl.DataFrame, rows: NDArray[np.int64]) -> list[bytes]:
    if not len(rows):
        return []
    columns = [_writable(pl.nth(index), dtype) for index, dtype in enumerate(table.dtypes)]
    events = table[rows].select(columns).to_struct().struct.json_encode()
    return events.cast(pl.Binary).to_list()


def _writable(column: pl.Expr, dtype: object) -> pl.Expr:
    """Polars cannot write bytes or Python objects as JSON."""
    if dtype == pl.Binary:
        return column.bin.encode("base64")
    if dtype == pl.Object:
        return column.map_elements(str, pl.String)
    if isinstance(dtype, pl.Array):
        return _writable(column.arr.to_list(), pl.List(dtype.inner))
    if isinstance(dtype, pl.List):
        return column.list.eval(_writable(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Struct) and dtype.fields:
        return column.struct.with_fields(
            _writable(pl.field(field.name), field.dtype) for field in dtype.fields
        )
    return column
