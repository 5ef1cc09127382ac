"""The period that is billed."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.verdicts import Flags, Verdict, Verdicts
from detector.messages.incidents import IncidentMessage
from detector.messages.wire import iso_time


@dataclass(frozen=True)
class Period:
    """In event time. The end is left out, so adjacent periods add up; None is no bound."""

    start_us: int | None = None
    end_us: int | None = None

    @property
    def bounded(self) -> bool:
        return self.start_us is not None or self.end_us is not None

    @cached_property
    def first(self) -> str:
        """Messages write times so that they sort as text."""
        return "" if self.start_us is None else iso_time(self.start_us)

    @cached_property
    def beyond(self) -> str:
        return "~" if self.end_us is None else iso_time(self.end_us)

    def widened(self, by_us: int) -> tuple[int | None, int | None]:
        return (
            None if self.start_us is None else self.start_us - by_us,
            None if self.end_us is None else self.end_us + by_us,
        )

    def holds(self, time: str) -> bool:
        return self.first <= time < self.beyond

    def overlaps(self, incident: IncidentMessage) -> bool:
        return incident.start < self.beyond and incident.end >= self.first

    def outside(self, frame: pl.DataFrame, verdicts: Verdicts) -> NDArray[np.bool_]:
        """Which rows are clicks of another period."""
        times, outside = frame["timestamp"].fill_null(0).to_numpy(), np.zeros(len(frame), np.bool_)
        if self.start_us is not None:
            outside |= times < self.start_us
        if self.end_us is not None:
            outside |= times >= self.end_us
        return outside & verdicts.readable


def skipping(verdicts: Verdicts, rows: NDArray[np.bool_]) -> Verdicts:
    """The same verdicts, with these rows skipped and unflagged."""
    flags, kept = verdicts.flags, ~rows[verdicts.flags.rows]
    return replace(
        verdicts,
        verdict=np.where(rows, np.uint8(Verdict.SKIPPED), verdicts.verdict),
        score=np.where(rows, np.float32(np.nan), verdicts.score),
        unbillable=verdicts.unbillable & ~rows,
        flags=Flags(
            flags.rows[kept],
            list(compress(flags.reasons, kept)),
            list(compress(flags.models, kept)),
            list(compress(flags.culprits, kept)),
        ),
    )
