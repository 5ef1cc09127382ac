"""A replay may judge a click otherwise than the run it repeats. What counts is the published flag."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.engine.verdicts import THRESHOLD, Flags, Reason, Verdict, Verdicts
from detector.kafka.topics import Offsets


class _Place(msgspec.Struct, frozen=True, gc=False):
    partition: int
    offset: int


class _Flag(msgspec.Struct, gc=False):
    """The part of a `flag` message that is its verdict."""

    source: _Place
    verdict: str
    unbillable: bool
    score: float | None
    model: str | None
    reasons: list[Reason]
    culprit: str | None


_decode = msgspec.json.Decoder(_Flag).decode


class PublishedFlags:
    """Those of the clicks from `starts` on."""

    def __init__(self, starts: Offsets) -> None:
        self._starts = starts
        self._flags: dict[_Place, _Flag] = {}

    def __len__(self) -> int:
        return len(self._flags)

    def add(self, messages: Iterable[bytes | None]) -> None:
        for flag in map(_decode, filter(None, messages)):
            place = flag.source
            if place.partition in self._starts and place.offset >= self._starts[place.partition]:
                self._flags[place] = flag

    def amended(
        self, replayed: Verdicts, partitions: NDArray[np.int64], offsets: NDArray[np.int64]
    ) -> Verdicts:
        """A click without a flag was valid, and keeps the replay's score as far as that fits."""
        found = map(self._flags.get, map(_Place, partitions.tolist(), offsets.tolist()))
        readable = replayed.readable
        by_row = {row: flag for row, flag in enumerate(found) if flag and readable[row]}
        rows, flags = np.array(list(by_row), np.int64), list(by_row.values())
        verdict = np.where(readable, np.uint8(Verdict.VALID), replayed.verdict)
        unbillable, score = np.zeros(len(verdict), np.bool_), replayed.score.clip(max=THRESHOLD)
        verdict[rows] = [Verdict[flag.verdict.upper()] for flag in flags]
        unbillable[rows] = [flag.unbillable for flag in flags]
        score[rows] = [np.nan if flag.score is None else flag.score for flag in flags]
        published = Flags(
            rows,
            [flag.reasons for flag in flags],
            [flag.model for flag in flags],
            [flag.culprit for flag in flags],
        )
        return replace(replayed, verdict=verdict, unbillable=unbillable, score=score, flags=published)
