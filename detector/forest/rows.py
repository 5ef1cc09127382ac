"""Turning what a user passes as `X` into the one kind of array that the kernels take."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from detector.errors import UsageError

Rows = NDArray[np.floating[Any]]
"""Two-dimensional, row-major and read-only; float32 or float64."""


def as_rows(table: Any) -> Rows:
    """A view of the table where that will do, or else a copy. Floats are never narrowed to float32."""
    rows = table if type(table) is np.ndarray else _as_array(table)
    if rows.dtype.kind not in "fiubO":
        raise UsageError(f"X must hold real numbers, not {rows.dtype}. Encode or drop the other columns")
    if rows.ndim != 2:
        raise UsageError(
            f"X must be a 2D table of rows and columns, but its shape is {rows.shape}. "
            "Reshape your data: X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row"
        )
    try:
        rows = np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"X must hold only numbers, with none missing: {error}") from None
    # numba compiles afresh for writable and for read-only arrays, and frames give the latter.
    rows = rows.view()
    rows.setflags(write=False)
    return rows


def _as_array(table: Any) -> NDArray[Any]:
    if hasattr(table, "toarray"):
        raise UsageError("X is sparse, and the forest takes dense data. Pass X.toarray()")
    if np.ma.is_masked(table):
        raise UsageError("X has masked values. Fill them in or drop their rows")
    try:
        return np.asarray(table)
    except ValueError as error:
        raise UsageError(f"X must have rows of equal length: {error}") from None


def column_names(table: Any) -> list[str] | None:
    """A data frame's column names, when all are text."""
    names = list(getattr(table, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def refuse_non_finite(rows: Rows) -> NoReturn:
    """Name the first NaN or infinity in rows that are known to hold one."""
    row, column = np.unravel_index(np.isfinite(rows).argmin(), rows.shape)
    found = "NaN" if np.isnan(rows[row, column]) else "infinity"
    raise UsageError(f"X contains {found} at row {row}, column {column}. Fill in or drop such values first")
