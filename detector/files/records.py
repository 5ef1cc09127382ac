"""What the reader of each format yields."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.events.text import Problems


@dataclass(frozen=True, slots=True)
class Records:
    """A stretch of a file, one row per record, readable or not."""

    table: pl.DataFrame
    faults: Problems
    lines: NDArray[np.int64]
    """Where each record starts, counted from 1. In Parquet, its row."""
    events: Callable[[NDArray[np.int64]], list[bytes]]
