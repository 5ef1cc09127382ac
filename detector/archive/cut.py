"""Which records an archive holds at one moment. Records never change, so it names the same rows for good."""

from collections.abc import Collection
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import msgspec
from msgspec.structs import replace

Table = Literal["clicks", "conversions"]


class Span(msgspec.Struct, frozen=True):
    """The positions from `start` up to `end`, every record of which has been dealt with."""

    start: int
    end: int
    rows: int = 0
    rejected: int = 0
    """Unreadable records, which are counted and not stored."""
    first_us: int | None = None
    last_us: int | None = None
    """The event times at its two ends. None without rows."""
    written_us: int = 0
    """By the wall clock, when its source had last been dealt with up to `end`."""

    def followed_by(self, later: "Span") -> "Span":
        return Span(
            self.start,
            later.end,
            self.rows + later.rows,
            self.rejected + later.rejected,
            later.first_us if self.first_us is None else self.first_us,
            self.last_us if later.last_us is None else later.last_us,
            max(self.written_us, later.written_us),
        )


class Source(msgspec.Struct, frozen=True):
    """A file, or one partition of a topic."""

    id: str
    """What its rows have in the column `source`."""
    table: Table
    name: str
    """The file's or the topic's."""
    partition: int | None = None
    """None for a file."""
    spans: tuple[Span, ...] = ()
    """In order. They do not touch."""

    @property
    def written_us(self) -> int:
        return max(span.written_us for span in self.spans)

    @property
    def label(self) -> str:
        return self.name if self.partition is None else f"`{self.name}` partition {self.partition}"

    def lacking(self, start: int, end: int) -> list[tuple[int, int]]:
        """The parts of a range of positions that it does not hold.

        >>> Source("s", "clicks", "s", 0, (Span(0, 5), Span(8, 10))).lacking(3, 12)
        [(5, 8), (10, 12)]
        """
        starts = [start, *(max(start, span.end) for span in self.spans)]
        ends = [*(min(end, span.start) for span in self.spans), end]
        return [(first, stop) for first, stop in zip(starts, ends, strict=True) if first < stop]

    def reaches(self, position: int) -> bool:
        return any(span.start <= position <= span.end for span in self.spans)

    def with_spans(self, added: Collection[Span]) -> Self:
        spans: list[Span] = []
        for span in sorted((*self.spans, *added), key=lambda span: (span.start, span.end)):
            if spans and spans[-1].end == span.start:
                spans[-1] = spans[-1].followed_by(span)
            elif not spans or spans[-1].end < span.start:
                spans.append(span)
        return replace(self, spans=tuple(spans))


class Gap(NamedTuple):
    """Offsets of a partition that the archive lacks."""

    source: Source
    start: int
    end: int
    from_us: int | None
    """None where they come before all that it holds."""
    to_us: int | None
    """None where it holds nothing after them yet."""


class Cut(msgspec.Struct, frozen=True):
    """Keep one, as JSON through msgspec, to read the same rows again whatever is added later."""

    sources: dict[str, Source] = {}
    """By their ids."""
    expired_before_us: int | None = None
    """Retention has deleted the clicks and conversions before this time."""
    expired_rows: int = 0

    def only(self, ids: Collection[str]) -> Self:
        return replace(self, sources={key: source for key, source in self.sources.items() if key in ids})

    def of(self, table: Table) -> list[Source]:
        return [source for source in self.sources.values() if source.table == table]

    def gaps(self, start_us: int | None = None, end_us: int | None = None) -> list[Gap]:
        """Those that may reach into a period."""
        gaps = []
        for source in self.sources.values():
            for before, after in (
                pairwise((Span(0, 0), *source.spans)) if source.partition is not None else ()
            ):
                earlier = [span.last_us for span in source.spans if span.rows and span.end <= before.end]
                later = [span.first_us for span in source.spans if span.rows and span.start >= after.start]
                from_us, to_us = earlier[-1] if earlier else None, later[0] if later else None
                too_early = to_us is not None and start_us is not None and to_us < start_us
                too_late = from_us is not None and end_us is not None and from_us >= end_us
                if before.end < after.start and not (too_early or too_late):
                    gaps.append(Gap(source, before.end, after.start, from_us, to_us))
        return gaps
