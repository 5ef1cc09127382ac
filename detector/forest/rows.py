"""Turning what a user passes as `X` into the one kind of array that the kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.errors import UsageError

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)

Floats = NDArray[np.floating[Any]]
Rows = Floats
"""Two-dimensional, row-major and read-only; float32 or float64."""

Table = NDArray[Any]
"""Two-dimensional and of real numbers, in any type and layout."""


class NotNumbersError(UsageError, TypeError):
    """X holds something other than real numbers."""


def as_table(given: Any) -> Table:
    """Check what a user passed, copying as little as possible."""
    table = given if type(given) is np.ndarray else _as_array(given)
    if table.ndim != 2:
        raise UsageError(
            f"X must be a 2D table of rows and columns, but its shape is {table.shape}. "
            "Reshape your data: X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row"
        )
    if table.dtype.kind in "fiub" and table.itemsize <= 8:
        return table
    if table.dtype.kind == "c":
        raise NotNumbersError("Complex data not supported. Pass the real and imaginary parts as two columns")
    if table.dtype.kind not in "fO":
        raise NotNumbersError(
            f"X must hold real numbers, not {table.dtype}. Encode or drop the other columns"
        )
    try:
        with np.errstate(over="raise"):
            return table.astype(np.float64)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise NotNumbersError(f"X must hold numbers that fit a float64, none missing: {error}") from None


def is_ready(table: Table) -> bool:
    """Whether `as_rows` needs no copy."""
    return table.dtype in _FLOATS and table.flags.c_contiguous


def as_rows(table: Table) -> Rows:
    """The table as kernels take it. It becomes float32 only where that loses nothing."""
    if is_ready(table):
        rows = table.view()
    else:
        rows = table.astype(np.promote_types(table.dtype, np.float32), order="C")
    # numba compiles afresh for writable and for read-only arrays, and frames give the latter.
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


def require_finite(table: Table) -> None:
    """Name the first NaN or infinity, if there is one."""
    if not (finite := np.isfinite(table)).all():
        row, column = np.unravel_index(finite.argmin(), table.shape)
        found = "NaN" if np.isnan(table[row, column]) else "infinity"
        raise UsageError(
            f"X contains {found} at row {row}, column {column}. Fill in or drop such values first"
        )
