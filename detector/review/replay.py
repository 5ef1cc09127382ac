"""Both passes over a finite stream: keep what was judged, review it, and give it back amended."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl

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
    """For each row, the id of the finding that charges it, or null."""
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
        try:
            outcome = review.finish(start_us, end_us)
        except RuntimeError as error:
            # This is how DuckDB passes on Ctrl-C.
            if str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise
        yield outcome, _amended(spool, outcome)


def _amended(spool: Spool, outcome: Outcome) -> Iterator[ReviewedBatch]:
    position = 0
    for batch, live in spool:
        yield ReviewedBatch(batch, *outcome.amend(position, live), live)
        position += len(batch.frame)
