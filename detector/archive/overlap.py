"""Finding the rows of a file that an archive holds already: a log that has grown, or exports that overlap."""

import polars as pl

from detector.archive.cut import Table
from detector.archive.reading import Archive

_SAME: dict[Table, list[str]] = {
    "clicks": ["click_id", "click_key", "ip", "device_id", "user_agent", "publisher_id", "campaign_id"],
    "conversions": ["click_id", "click_key"],
}
_LEAST_SHARE = 0.5


def already_held(archive: Archive, table: Table, rows: pl.LazyFrame) -> pl.DataFrame:
    """The `position` of each such row, and the `source` that holds it, with its position there as `held_at`.

    Equal rows are no proof where they have no click id, since two servers may each log a click of one
    visitor in one second. Those count only if, while the two overlap, most of the file's rows are held.
    """
    times = pl.col("timestamp").cast(pl.Int64)
    period = rows.select(start=times.min(), end=times.max() + 1).collect().row(0)
    theirs = archive.query(
        table, lambda held: _fingerprints(held, table, "source", held_at="position"), *period
    )
    ours = _fingerprints(rows if len(theirs) else rows.clear(), table, "position").collect(engine="streaming")
    pairs = _numbered(ours, "position").join(
        _numbered(theirs, "source", "held_at"), on=["timestamp", "digest", "copy"]
    )
    first, last = pairs["timestamp"].min(), pairs["timestamp"].max()
    meanwhile = int(ours["timestamp"].is_between(first, last).sum()) if len(pairs) else 0
    if len(pairs) < len(ours) and (first == last or len(pairs) <= _LEAST_SHARE * meanwhile):
        pairs = pairs.filter("named")
    return pairs.select("position", "source", "held_at")


def _fingerprints(rows: pl.LazyFrame, table: Table, kept: str, **more: str) -> pl.LazyFrame:
    named = pl.col("click_id").is_not_null() | (pl.col("click_key").fill_null(0) != 0)
    return rows.select("timestamp", kept, digest=pl.struct(_SAME[table]).hash(), named=named, **more)


def _numbered(rows: pl.DataFrame, *order: str) -> pl.DataFrame:
    """A file with a click twice still adds one to an archive that has it once."""
    return rows.sort(order).with_columns(copy=pl.int_range(pl.len()).over("timestamp", "digest"))
