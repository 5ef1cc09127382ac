"""Verdicts as the table that `scores.csv` and `Detector.process` give."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.verdicts import Category, Verdict, Verdicts

VERDICT_NAMES = pl.Series("verdict", [verdict.name.lower() for verdict in Verdict])
CATEGORY_NAMES = pl.Series("category", [each.name.lower() if each else None for each in Category])


def on_flagged_rows(verdicts: Verdicts, texts: Iterable[str | None]) -> pl.Series:
    """A text for each flag, spread over the batch's rows. The others are null."""
    spread = pl.Series([None, *texts], dtype=pl.String)
    which = np.zeros(len(verdicts.verdict), np.uint32)
    which[verdicts.flags.rows] = np.arange(1, len(spread))
    return spread[which]


def scores_frame(
    frame: pl.DataFrame, verdicts: Verdicts, rows: NDArray[np.int64] | pl.Series
) -> pl.DataFrame:
    """`rows` numbers the frame's records."""
    codes = (";".join([reason.code for reason in why]) for why in verdicts.flags.reasons)
    return pl.DataFrame(
        [
            pl.Series("row", rows, pl.Int64),
            frame.get_column("click_id"),
            pl.Series("score", verdicts.score.astype(np.float64).round(4), nan_to_null=True),
            VERDICT_NAMES[verdicts.verdict.astype(np.uint32)],
            on_flagged_rows(verdicts, codes).alias("reasons"),
            CATEGORY_NAMES[verdicts.category.astype(np.uint32)],
        ]
    )
