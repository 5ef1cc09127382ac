"""Costs as numbers, however a spreadsheet dressed them."""

import polars as pl

from detector.events.currencies import MARK, marks_of
from detector.events.text import NO_VALUE, Problems, as_text, quoted
from detector.units import MICROS

POINT_OR_COMMA = "could have a decimal or a thousands comma"

NO_COST = "cost is missing, and counts as 0"

MAX_COST = 1e9
"""Beyond this a value is no price, and would swamp every total that it entered."""

_LARGEST_COUNTED = 1e12  # in millionths it still fits 64 bits

_BY_MARK = {
    "point": (
        r"^-?(?:[0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?$",
        ",",
        ".",
    ),
    "comma": (r"^-?(?:[0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]*)?(?:[eE][+-]?[0-9]+)?$", ".", ","),
}


def micros(cost: pl.Expr) -> pl.Expr:
    """Costs in millionths, wide enough that no sum overflows."""
    scaled = cost.clip(-_LARGEST_COUNTED, _LARGEST_COUNTED) * MICROS
    return scaled.round().cast(pl.Int64, strict=False).fill_null(0).cast(pl.Int128)


def read_costs(
    column: pl.Series, name: str, decimal_mark: str | None
) -> tuple[pl.Series, pl.Series | None, Problems]:
    """The amounts; their currency marks, if any may have one; and why a value that was there is null."""
    if column.dtype != pl.Float64:
        column = as_text(column)
    costs = column.cast(pl.Float64, strict=False)
    doubtful = marks = None
    if column.dtype == pl.String and (decimal_mark == "comma" or costs.null_count() > column.null_count()):
        column = column.set(column.str.contains(NO_VALUE).fill_null(False), None)
        costs = column.cast(pl.Float64, strict=False)
        if decimal_mark == "comma" or costs.null_count() > column.null_count():
            # A plain number stays what it is, whatever the others need.
            plain = costs.clear(len(costs)) if decimal_mark == "comma" else costs
            dressed = column.set(plain.is_not_null(), None)
            (costs, doubtful), marks = _undressed(dressed, decimal_mark), marks_of(dressed)
            costs = plain.fill_null(costs)
    sensible = abs(costs.to_numpy()) <= MAX_COST
    if sensible.sum() + column.null_count() == len(column):
        return costs, marks, {}

    rows = (pl.Series(~sensible) & column.is_not_null() & ~costs.is_nan().fill_null(False)).arg_true()
    problems = {}
    for row, value in zip(rows, column.gather(rows).cast(pl.String), strict=True):
        if doubtful is not None and doubtful[row]:
            problems[row] = (
                f"{name} {POINT_OR_COMMA}: {quoted(value)}. Set input.decimal_mark to point or comma"
            )
        else:
            problems[row] = f"{name} is not an amount: {quoted(value)}"
    return costs.set(pl.Series(~sensible), None), marks, problems


def _undressed(column: pl.Series, decimal_mark: str | None) -> tuple[pl.Series, pl.Series | None]:
    bare = column.str.normalize("NFKC").str.replace_all(rf"^(-?){MARK}|{MARK}$|[\s']", "${1}")
    if decimal_mark:
        return _with_mark(bare, decimal_mark), None
    by_point = bare.cast(pl.Float64, strict=False)
    grouped, by_comma = _with_mark(bare, "point"), _with_mark(bare, "comma")
    doubtful = (by_point.is_null() & (grouped != by_comma)).fill_null(False)
    return by_point.fill_null(grouped).fill_null(by_comma).set(doubtful, None), doubtful


def _with_mark(column: pl.Series, decimal_mark: str) -> pl.Series:
    pattern, thousands, decimal = _BY_MARK[decimal_mark]
    plain = column.str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(~column.str.contains(pattern).fill_null(False), None)
