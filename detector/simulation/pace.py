"""Simulated clicks handed out as their times come."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from detector.stages import prefetched

_TICK_S = 0.005


def live(
    frames: Iterator[pl.DataFrame],
    clock: Callable[[], float] = time.time,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[pl.DataFrame]:
    """The same clicks, moved in time so that the first happens now, and none handed out before it happens."""
    shift_us = None
    # The next frame is made meanwhile, or the stream would stall at the end of each.
    with prefetched(frames, 1) as upcoming:
        for frame in upcoming:
            if shift_us is None:
                shift_us = int(clock() * 1000) * 1000 - frame["timestamp"][0]
            frame = frame.with_columns(pl.col("timestamp", "impression_time") + shift_us)
            due_s, sent = frame["timestamp"].to_numpy() / 1e6, 0
            while sent < frame.height:
                if (due := int(np.searchsorted(due_s, clock(), side="right"))) > sent:
                    yield frame[sent:due]
                    sent = due
                else:
                    sleep(max(due_s[sent] - clock(), _TICK_S))
