"""Both passes over a finite stream: keep what was judged, review it, and give it back amended."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.verdicts import Verdicts
from detector.events.batch import ClickBatch
from detector.review.outcome import Outcome
from detector.review.run import Review
from detector.review.spool import Spool
from detector.settings import Settings


class ReviewedBatch(NamedTuple):
    batch: ClickBatch
    verdicts: Verdicts
    findings: pl.Series
    overturns: NDArray[np.int64]
    """These three are as in `Amended`."""
    live: Verdicts


@contextmanager
def reviewed(
    settings: Settings,
    judged: Iterable[tuple[ClickBatch, Verdicts]],
    conversions: Iterable[pl.DataFrame] = (),
    *,
    start_us: int | None = None,
    end_us: int | None = None,
    events: bool = False,
) -> Iterator[tuple[Outcome, Iterator[ReviewedBatch]]]:
    """Read all of `conversions` and `judged`. The same batches can then be had once, within the block.

    Clicks outside the period keep their live verdicts. Frames keep their columns, but for `user_agent`
    and `referrer`, which like the batches' events are kept only with `events`.
    """
    with TemporaryDirectory(prefix="detector-") as scratch:
        review, spool = Review(settings, Path(scratch)), Spool(Path(scratch, "judged"), events=events)
        for frame in conversions:
            review.add_conversions(frame)
        for batch, verdicts in judged:
            review.add_clicks(batch.frame, verdicts)
            spool.add(batch, verdicts)
        outcome = review.finish(start_us, end_us)
        yield outcome, amended(spool, outcome)


def amended(
    judged: Iterable[tuple[ClickBatch, Verdicts]], outcome: Outcome, position: int = 0
) -> Iterator[ReviewedBatch]:
    """The batches that were reviewed, from the click at `position` on."""
    for batch, live in judged:
        yield ReviewedBatch(batch, *outcome.amend(position, live, batch.frame), live)
        position += int(np.count_nonzero(live.readable))
