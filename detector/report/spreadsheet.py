"""Tables as CSV that a spreadsheet opens correctly and safely."""

from decimal import Decimal

import polars as pl

from detector.report.wording import escaped
from detector.units import MICROS

_FORMULA_STARTS = ("=", "+", "-", "@", "\N{FULLWIDTH EQUALS SIGN}")
_MONEY = pl.Decimal(38, 6)


def spreadsheet_csv(table: pl.DataFrame) -> bytes:
    """Text is quoted, and never runs as a formula. Columns that end in `_cost` hold millionths."""
    cells = table.with_columns(
        *(_inert_column(column) for column in table.select(pl.col(pl.String))),
        pl.col("^.*_cost$").cast(_MONEY) * (Decimal(1) / MICROS),
    )
    rows = cells.write_csv(include_header=False, quote_style="non_numeric", line_terminator="\r\n")
    # The byte-order mark is how Excel knows UTF-8.
    return f"{','.join(table.columns)}\r\n{rows}".encode("utf-8-sig")


def _inert_column(texts: pl.Series) -> pl.Series:
    texts = texts.fill_null("")
    return texts.replace({text: _inert(text) for text in texts.unique()})


def _inert(text: str) -> str:
    text = escaped(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
