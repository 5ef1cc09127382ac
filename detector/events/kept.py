"""Further fields of an event that the user names, carried beside the usual ones as text."""

from collections.abc import Iterable, Mapping

import polars as pl

from detector.events.mapping import Column, columns_named
from detector.events.text import as_text, nulls, tidied

KEPT = "kept."
"""How their columns' names begin."""


def kept_columns(columns: Mapping[Column, pl.Series], names: Iterable[str], count: int) -> list[pl.Series]:
    """Null where none of `columns` goes by the name."""
    kept = []
    for name in names:
        texts = [as_text(columns[column]) for column in columns_named(name, tuple(columns))]
        found = [text for text, _ in tidied(texts)]
        kept.append(pl.select(pl.coalesce(*found, nulls(count)).alias(KEPT + name)).to_series())
    return kept
