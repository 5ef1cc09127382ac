"""Clicks as columns: what every source yields and the engine takes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

TIME_FIELDS = ("timestamp", "impression_time")
_LIVE_TEXT_FIELDS = (
    "ip",
    "device_id",
    "click_id",
    "user_agent",
    "publisher_id",
    "campaign_id",
    "country",
    "referrer",
)
TEXT_FIELDS = (*_LIVE_TEXT_FIELDS, "placement_id")

# What the live pass reads. Times are microseconds since the epoch. An absent or empty value is null.
FIELDS = pl.Schema(
    [
        *((field, pl.Int64()) for field in TIME_FIELDS),
        *((field, pl.String()) for field in _LIVE_TEXT_FIELDS),
        ("cost", pl.Float64()),
    ]
)
# What only the review reads. `conversion_time` comes from the click's future.
REVIEW_FIELDS = ("placement_id", "conversion_time")
ALL_FIELDS = pl.Schema([*FIELDS.items(), ("placement_id", pl.String()), ("conversion_time", pl.Int64())])

# `rejection` says why a record is no readable click; `skipped` marks an event that the filter passed over.
# Any other row has a timestamp, and an `ip` or a `device_id`.
SCHEMA = pl.Schema([*ALL_FIELDS.items(), ("rejection", pl.String()), ("skipped", pl.Boolean())])
IS_READABLE = pl.col("rejection").is_null() & ~pl.col("skipped").fill_null(False)
_EVENT = "batch.event"


def readable_rows(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """`IS_READABLE` as a mask. In the usual case, where every row is, no query runs."""
    if frame.get_column("rejection").count() or frame.get_column("skipped").any():
        return frame.select(IS_READABLE).to_series().to_numpy()
    return np.ones(frame.height, np.bool_)


@dataclass(frozen=True, slots=True)
class ClickBatch:
    """One row per input record, readable or not."""

    frame: pl.DataFrame
    """Every column of `SCHEMA`; `unread`, which says why a click lacks an optional field that it was sent
    with; perhaps the cost's `currency`; and any others in which the source notes where a record came from."""
    events: Callable[[NDArray[np.int64]], list[bytes]]
    """The given readable rows as they were sent, each a JSON object on one line."""

    def frame_with_events(self) -> pl.DataFrame:
        """The batch as one table that can be stored. `batch_of` is the inverse."""
        events = self.events(np.arange(self.frame.height))
        return self.frame.with_columns(pl.Series(_EVENT, events, pl.Binary))


def batch_of(frame: pl.DataFrame) -> ClickBatch:
    """Only a table from `frame_with_events` gives a batch that can be asked for its events."""
    return ClickBatch(frame.drop(_EVENT, strict=False), lambda rows: frame[_EVENT].gather(rows).to_list())
