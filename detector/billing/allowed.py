"""Publishers on the allow list. One that was added after its clicks were flagged is still not held."""

import polars as pl

from detector.events.batch import SCHEMA
from detector.settings import Settings
from detector.signals.rules.lists import List, read_entries
from detector.state.columns import open_columns


def allowed_publishers(settings: Settings, bill: pl.DataFrame, time_us: int) -> set[str]:
    """Those of the bill whose click would be allowed at that time."""
    allow = List(read_entries(settings).allow, settings.output.hasher())
    names = bill["publisher_id"].drop_nulls().unique()
    clicks = SCHEMA.to_frame().clear(len(names))
    with open_columns(clicks.with_columns(names, timestamp=pl.lit(time_us, pl.Int64))) as columns:
        _, _, by_publisher, _ = allow.holds(columns)
    return set(names.filter(by_publisher))
