"""Exact counts of clicks and cost. Integers add up the same in any order, however batches are cut."""

from enum import IntEnum

import numpy as np
import polars as pl

from detector.engine.verdicts import Verdicts
from detector.events.currencies import currencies_of

SCORE_BINS = 20
UNSCORED = SCORE_BINS


class Kind(IntEnum):
    """What a click means for the bill. The four add up to the gross."""

    NET = 0
    INVALID = 1
    SUSPICIOUS = 2
    UNBILLABLE = 3


def billed(frame: pl.DataFrame, verdicts: Verdicts, *fields: str) -> pl.DataFrame:
    """The readable clicks: `publisher_id`, `timestamp`, `cost`, `fields`, `currency`, `kind`, `score_bin`."""
    kinds = np.where(verdicts.unbillable, np.uint8(Kind.UNBILLABLE), verdicts.verdict)
    # A score at a bin's edge belongs to the bin below, as one at the threshold is not flagged.
    bins = np.ceil(verdicts.score * np.float32(SCORE_BINS)).clip(1, SCORE_BINS) - 1
    clicks = pl.DataFrame(
        {
            **{name: frame.get_column(name) for name in ("publisher_id", "timestamp", "cost", *fields)},
            "currency": currencies_of(frame),
            "kind": kinds,
            "score_bin": np.fmin(bins, UNSCORED).astype(np.uint8),
        }
    )
    readable = verdicts.readable
    return clicks if readable.all() else clicks.filter(readable)
