"""Publishers on the allow list. One that was added after its clicks were flagged is still not held."""

from pathlib import Path

import polars as pl

from detector.events.batch import SCHEMA
from detector.signals.rules.lists import load_lists
from detector.state.columns import open_columns


def allowed_publishers(lists: Path, bill: pl.DataFrame, time_us: int) -> set[str]:
    """Those of the bill whose click would be allowed at that time."""
    names = bill["publisher_id"].drop_nulls().unique()
    clicks = SCHEMA.to_frame().clear(len(names))
    with open_columns(clicks.with_columns(names, timestamp=pl.lit(time_us, pl.Int64))) as columns:
        *_, by_publisher = load_lists(lists).allow.holds(columns)
    return set(names.filter(by_publisher))
