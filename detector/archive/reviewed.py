"""Each click's verdict in the latest review that billed it: a Parquet file for each day."""

import io
from pathlib import Path

import polars as pl

from detector.archive.layout import TIME
from detector.archive.records import table_location
from detector.archive.store import Store
from detector.units import DAY_US

REVIEWED = pl.Schema(
    {
        "timestamp": TIME,
        "source": pl.String(),
        "position": pl.Int64(),
        "publisher_id": pl.String(),
        "cost_micros": pl.Int64(),
        "category": pl.String(),
        "reason": pl.String(),  # the strongest one's code; or why a click is paid after all
        "finding": pl.String(),
        "overturn": pl.Int64(),  # the number of the decision by which it is paid
        "statement": pl.String(),
    }
)
IDENTITY = ["source", "position"]
LIFTED, ALLOWED, OVERTURNED = "lifted", "allowed", "overturned"

_FOLDER = "reviewed/v1"
_SUFFIX = ".pq"  # so that a glob for the clicks' files passes over these
_STRAYS = "stray"
"""Holds the days with few clicks, so that scattered dates make no file each."""
_LEAST_ROWS = 100
_ROW_GROUP = 100_000


def scan_reviewed(store: Store, start_us: int | None = None, end_us: int | None = None) -> pl.LazyFrame:
    """At least the rows from `start_us` up to `end_us`."""
    first, last = "" if start_us is None else day_of(start_us), "~" if end_us is None else day_of(end_us)
    return _scan(store, [day for day in _days(store) if first <= day <= last or day == _STRAYS])


class NewVerdicts:
    """One review's verdicts. They wait in `scratch` until `keep`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._parts = scratch, list[Path]()

    def add(self, rows: pl.DataFrame) -> None:
        """`REVIEWED`, but for `statement`."""
        self._parts.append(self._scratch / f"reviewed-{len(self._parts)}.parquet")
        rows.write_parquet(self._parts[-1], compression="lz4")

    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._parts, glob=False)

    def keep(self, store: Store, statement_id: str) -> None:
        new = self.scan().with_columns(statement=pl.lit(statement_id)).select(REVIEWED.names())
        day_us = pl.col("timestamp").cast(pl.Int64) // DAY_US * DAY_US
        sizes, held = new.group_by(day_us).len().collect(engine="streaming"), _days(store)
        strays = []
        for start_us, size in sizes.iter_rows():
            if size < _LEAST_ROWS and day_of(start_us) not in held:
                strays.append(start_us)
                continue
            first, stop = pl.lit(start_us, TIME), pl.lit(start_us + DAY_US, TIME)
            own = new.filter(pl.col("timestamp").is_between(first, stop, closed="left"))
            _replace(store, day_of(start_us), own, own)
        if strays or _STRAYS in held:
            _replace(store, _STRAYS, new.filter(day_us.is_in(strays)), new)


def expire_reviewed(store: Store, before_us: int) -> None:
    for day in _days(store):
        if day == _STRAYS:
            _write(store, day, _scan(store, [day]).filter(pl.col("timestamp") >= pl.lit(before_us, TIME)))
        elif day < day_of(before_us):
            store.delete(_name(day))


def day_of(time_us: int) -> str:
    """
    >>> day_of(DAY_US + 1)
    '1970-01-02'
    """
    return str(pl.Series([time_us // DAY_US]).cast(pl.Date).cast(pl.String).item())


def _replace(store: Store, day: str, added: pl.LazyFrame, outdating: pl.LazyFrame) -> None:
    old = _scan(store, [day] if day in _days(store) else [])
    _write(store, day, pl.concat([old.join(outdating, IDENTITY, "anti", maintain_order="left"), added]))


def _write(store: Store, day: str, rows: pl.LazyFrame) -> None:
    content = io.BytesIO()
    rows.sink_parquet(content, row_group_size=_ROW_GROUP)
    store.write(_name(day), content.getvalue())


def _scan(store: Store, days: list[str]) -> pl.LazyFrame:
    if not days:
        return REVIEWED.to_frame().lazy()
    locations = [table_location(store, _name(day), "delete it and review that day again") for day in days]
    return pl.scan_parquet(locations, schema=REVIEWED, glob=False)


def _days(store: Store) -> list[str]:
    return [name.removesuffix(_SUFFIX) for name in store.names_in(_FOLDER) if name.endswith(_SUFFIX)]


def _name(day: str) -> str:
    return f"{_FOLDER}/{day}{_SUFFIX}"
