"""Verdicts as the table that `scores.csv` and `Detector.process` give."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.verdicts import Category, Verdict, Verdicts

_NAMES = pl.Series("verdict", [verdict.name.lower() for verdict in Verdict])
CATEGORY_NAMES = pl.Series("category", [each.name.lower() if each else None for each in Category])


def scores_frame(
    frame: pl.DataFrame, verdicts: Verdicts, rows: NDArray[np.int64] | pl.Series
) -> pl.DataFrame:
    """`rows` numbers the frame's records."""
    flags = verdicts.flags
    codes = pl.Series(
        "reasons", [None, *(";".join([reason.code for reason in why]) for why in flags.reasons)], pl.String
    )
    which = np.zeros(frame.height, np.uint32)
    which[flags.rows] = np.arange(1, len(flags.rows) + 1)
    return pl.DataFrame(
        [
            pl.Series("row", rows, pl.Int64),
            frame.get_column("click_id"),
            pl.Series("score", verdicts.score.astype(np.float64).round(4), nan_to_null=True),
            _NAMES[verdicts.verdict.astype(np.uint32)],
            codes[which],
            CATEGORY_NAMES[verdicts.category.astype(np.uint32)],
        ]
    )
