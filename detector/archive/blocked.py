"""The block list as the archive remembers it from review to review. Values are as its clicks have them."""

import io
from typing import Any

import polars as pl

from detector.archive.records import table_location
from detector.archive.statements import FOLDER
from detector.archive.store import Store

KEY = ["kind", "value", "publisher_id"]
BLOCKED = pl.Schema({**dict.fromkeys((*KEY, "finding", "subject_key"), pl.String), "last_us": pl.Int64})

_FILE = "blocked-v1.pq"
_NAME = f"{FOLDER}/{_FILE}"


def read_blocked(store: Store) -> pl.DataFrame:
    if _FILE not in store.names_in(FOLDER):
        return BLOCKED.to_frame()
    return pl.read_parquet(table_location(store, _NAME, "delete it to begin the list anew"), glob=False)


def keep_blocked(store: Store, blocked: pl.DataFrame) -> None:
    content = io.BytesIO()
    blocked.select(BLOCKED.names()).write_parquet(content)
    store.write(_NAME, content.getvalue())


def as_entries(blocked: pl.DataFrame) -> list[dict[str, Any]]:
    """As the tables of a list, with no expiry."""
    from detector.signals.rules.lists import PLURALS

    groups = blocked.group_by("kind", "publisher_id", maintain_order=True).agg("value").iter_rows()
    return [{PLURALS[kind]: values, "of_publisher": owner} for kind, owner, values in groups]
