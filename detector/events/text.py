"""Columns of any type as tidy text: trimmed, and null where empty."""

from uuid import UUID

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.events.spans import text_spans

Problems = dict[int, str]
"""What is wrong, by row. Each text is a cause, then perhaps `: ` and the particulars."""

NO_VALUE = r"(?i)^(?:|--?|null|none|nan|nat|#?n/?a|\\n|undefined)$"
"""The ways in which exports say that there is no value."""

MAX_ID_BYTES = 1024
MAX_TEXT_CHARACTERS = 4096

# What `_find_flaws` sees in a value.
EMPTY, PADDED, LONG, POINT_ZERO, ROUNDED, BOOLEAN, LISTED = 1, 2, 4, 8, 16, 32, 64

_PADDING = "".join(map(chr, [*range(33), 0x85, 0xA0, *range(0x2000, 0x200C), 0x202F, 0x3000, 0xFEFF]))
_UUID_BYTES = 16
_FIRST_ADDRESS = (
    r'^"?(?:unknown, ?)*\[?([0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)'
    r'\]?(?::[0-9]+)?\s*[,"]'
)
_NULL = pl.Series([None], dtype=pl.String)


def nulls(count: int) -> pl.Series:
    return _NULL.new_from_index(0, count)


def quoted(value: str) -> str:
    """A user's value, short and harmless enough for a message."""
    return repr(value[:40] + "..." * (len(value) > 40))


def too_large(limit: int) -> str:
    return f"too large: over input.max_record_bytes ({limit})"


def as_text(column: pl.Series) -> pl.Series:
    """Numbers as JSON readers spell them, so that 7, 7.0 and "7" are one id. Lists and the like are null."""
    dtype = column.dtype
    if dtype == pl.String:
        return column
    if dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if dtype == pl.Binary:
        return pl.Series([_from_bytes(value) if value else None for value in column], dtype=pl.String)
    if dtype == pl.Decimal:
        return column.cast(pl.String).str.replace(r"\.0+$", "")
    if dtype.is_nested() or dtype in (pl.Object, pl.Duration):
        return nulls(len(column))
    return column.cast(pl.String)


def _from_bytes(value: bytes) -> str:
    """Older Parquet writers store text as bytes; others, a UUID, which other files spell out."""
    if len(value) == _UUID_BYTES and not value.decode(errors="surrogateescape").isprintable():
        return str(UUID(bytes=value))
    return value.decode(errors="backslashreplace")


def tidied(columns: list[pl.Series], addresses: int = 0) -> list[tuple[pl.Series, NDArray[np.uint8] | None]]:
    """Each text column trimmed, with its remaining flaws by row if it has any. One pass serves them all.

    The first `addresses` columns are also searched for lists of proxies.
    """
    if not columns:
        return []
    flaws = _flaws(pl.concat(columns, rechunk=False), addresses * len(columns[0])).reshape(len(columns), -1)
    results: list[tuple[pl.Series, NDArray[np.uint8] | None]] = []
    for column, found, kinds in zip(
        columns, flaws, np.bitwise_or.reduce(flaws, axis=1).tolist(), strict=True
    ):
        if kinds & PADDED:
            column = column.str.strip_chars(_PADDING)
            found = _flaws(column, len(column) if len(results) < addresses else 0)
            kinds = int(np.bitwise_or.reduce(found))
        if kinds & EMPTY and np.count_nonzero(found == EMPTY) > column.null_count():
            column = _without(column, found == EMPTY)
        results.append((column, found if kinds >= LONG else None))
    return results


def as_id(column: pl.Series, flaws: NDArray[np.uint8], name: str) -> tuple[pl.Series, Problems]:
    """Drop values that cannot tell one entity from another, and read 12.0 as the 12 that it was."""
    causes = {LONG: "is too long", ROUNDED: "has lost digits to rounding", BOOLEAN: "is not an id"}
    problems = {}
    for flaw, cause in causes.items():
        rows = np.flatnonzero(flaws & flaw)
        for row, value in zip(rows.tolist(), column.gather(rows), strict=True):
            problems[row] = f"{name} {cause}: {quoted(value)}"
    if (flaws & POINT_ZERO).any():
        column = column.str.strip_suffix(".0").zip_with(pl.Series(flaws & POINT_ZERO > 0), column)
    return _without(column, flaws & sum(causes) > 0), problems


def first_address(column: pl.Series) -> pl.Series:
    """The client in a list of proxies, as X-Forwarded-For has it, or in a log's quotes.

    >>> first_address(pl.Series(["1.2.3.4, 10.0.0.1", '"::1" 0.2', '"-" 0.2', "a,b"])).to_list()
    ['1.2.3.4', '::1', None, 'a,b']
    """
    addresses = column.str.extract(_FIRST_ADDRESS).fill_null(column)
    return addresses.set(column.str.starts_with('"-"').fill_null(False), None)


def _without(column: pl.Series, dropped: NDArray[np.bool_]) -> pl.Series:
    return column.zip_with(pl.Series(~dropped), _NULL)


def _flaws(column: pl.Series, address_rows: int) -> NDArray[np.uint8]:
    flaws = np.empty(len(column), np.uint8)
    with text_spans(column) as spans:
        _find_flaws(*spans, address_rows, flaws)
    return flaws


@kernel
def _find_flaws(
    text: NDArray[np.uint8],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    address_rows: int,
    flaws: NDArray[np.uint8],
) -> None:
    for row in range(len(lengths)):
        start, size = starts[row], lengths[row]
        end = start + size
        if size == 0:
            flaws[row] = EMPTY
            continue
        first, last = text[start], text[end - 1]
        flaw = LONG if size > MAX_ID_BYTES else 0
        if first <= 32 or first >= 128 or last <= 32 or last >= 128:
            flaw |= PADDED
        elif size >= 3 and last == 48 and text[end - 2] == 46:  # digits, then .0
            at = start
            while 48 <= text[at] <= 57:
                at += 1
            flaw |= POINT_ZERO if at == end - 2 else 0
        elif 5 <= size <= 22 and text[end - 3] == 43 and text[end - 4] | 32 == 101:  # 1.23457E+18
            flaw |= ROUNDED if 49 <= first <= 57 and (size == 5 or text[start + 1] | 2 == 46) else 0
        elif size == 4 and first == 116 and last == 101:
            flaw |= BOOLEAN if text[start + 1] == 114 and text[start + 2] == 117 else 0
        elif size == 5 and first == 102 and last == 101:
            flaw |= (
                BOOLEAN if text[start + 1] == 97 and text[start + 2] == 108 and text[end - 2] == 115 else 0
            )
        if row < address_rows:
            for at in range(start, end):
                flaw |= LISTED if text[at] == 44 or text[at] == 34 else 0  # a comma or a quote
        flaws[row] = flaw
