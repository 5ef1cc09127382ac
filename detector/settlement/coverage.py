"""What a period lacks, and what in it is not yet mature."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.archive.reading import Archive
from detector.billing.period import Period
from detector.engine.verdicts import Verdicts
from detector.errors import UsageError
from detector.report.wording import bounds, counted, duration, moment, money, percent, period, short
from detector.review.maturity import MATURE_SHARE
from detector.review.outcome import Outcome
from detector.scan.conversions import WITHOUT, early_warnings, joined_counts
from detector.settings import Settings
from detector.units import MINUTE_US

_SHORTEST_HOLE_US = 10 * MINUTE_US
# At the mean rate. Even the dead of night, at a twentieth of it, is then never silent by chance.
_EVENTS_IN_A_HOLE = 400
_LISTED = 3
_LEAST_YOUNG_SHARE = 0.001


class _Pulse:
    """How many events each minute has, with the first and the last one's time."""

    def __init__(self) -> None:
        self._parts = [pl.DataFrame(schema=dict.fromkeys(("minute", "count", "first", "last"), pl.Int64))]

    def add(self, times: pl.Series) -> None:
        time = pl.col("time")
        minutes = times.to_frame("time").group_by(minute=time // MINUTE_US)
        self._parts.append(minutes.agg(count=pl.len().cast(pl.Int64), first=time.min(), last=time.max()))

    def minutes(self) -> tuple[NDArray[np.int64], ...]:
        """In order: `count`, `first` and `last`."""
        minutes = (
            pl.concat(self._parts).group_by("minute").agg(pl.sum("count"), pl.min("first"), pl.max("last"))
        )
        return tuple(column.to_numpy() for column in minutes.sort("minute").drop("minute"))

    def longest_lull_us(self) -> float:
        """Any longer silence is a hole. The rate is the middle half's, which stray dates leave alone."""
        counts, firsts, lasts = self.minutes()
        if not len(counts):
            return np.inf
        low, high = np.searchsorted(counts.cumsum(), np.array([0.25, 0.75]) * counts.sum())
        spacing_us = (lasts[high] - firsts[low]) / counts[low : high + 1].sum()
        return float(max(_SHORTEST_HOLE_US, _EVENTS_IN_A_HOLE * spacing_us))

    def holes(self, start_us: int, end_us: int) -> list[tuple[int, int]]:
        """Within these times, the longest first."""
        _, firsts, lasts = self.minutes()
        starts, ends = (
            np.append(start_us, lasts).clip(start_us, end_us),
            np.append(firsts, end_us).clip(start_us, end_us),
        )
        long = ends - starts > self.longest_lull_us()
        return sorted(
            zip(starts[long].tolist(), ends[long].tolist(), strict=True), key=lambda hole: hole[0] - hole[1]
        )


class Coverage:
    def __init__(self, archive: Archive, billed: Period, settings: Settings) -> None:
        self._archive, self._period, self._settings = archive, billed, settings
        self._clicks, self._billed, self._conversions = _Pulse(), _Pulse(), _Pulse()
        self._empty_dimensions = set(settings.review.dimensions)

    def add_clicks(self, frame: pl.DataFrame, verdicts: Verdicts) -> None:
        self._clicks.add(frame["timestamp"].filter(verdicts.readable))
        self._billed.add(
            frame["timestamp"].filter(verdicts.readable & ~self._period.outside(frame, verdicts))
        )
        self._empty_dimensions -= {name for name in self._empty_dimensions if frame[f"kept.{name}"].count()}

    def add_conversions(self, frame: pl.DataFrame) -> None:
        self._conversions.add(frame["timestamp"].filter(frame["rejection"].is_null()))

    def billed_clicks(self) -> int:
        self.billed_us()
        return int(self._billed.minutes()[0].sum())

    def billed_us(self) -> tuple[int, int]:
        """The times of the period's first and last click. An empty bill would look like a clean one."""
        _, firsts, lasts = self._billed.minutes()
        if not len(firsts):
            raise no_clicks(self._archive, self._period)
        return int(firsts[0]), int(lasts[-1])

    def missing(self) -> list[str]:
        first_us, last_us = self.billed_us()
        start_us = first_us if self._period.start_us is None else self._period.start_us
        end_us = last_us if self._period.end_us is None else self._period.end_us
        expired_us = self._archive.cut.expired_before_us or 0
        missing = [f"Retention has deleted the clicks before {moment(expired_us)} UTC."] * (
            start_us < expired_us
        )
        missing += _some(self._gaps())
        missing += _holes("click", self._clicks.holes(max(start_us, expired_us), end_us))
        missing += _some(self._stragglers(last_us))
        missing += _holes("conversion", self._conversions.holes(first_us, last_us))
        return missing

    def notes(self, outcome: Outcome) -> list[str]:
        joined, (first_us, last_us) = outcome.conversions, self.billed_us()
        notes = [f"{joined_counts(joined, 'is not among those read')}."] * bool(joined.read)
        spans = [span for source in self._archive.cut.of("clicks") for span in source.spans]
        meanwhile = (
            span
            for span in spans
            if (span.first_us or 0) <= last_us and first_us <= (span.last_us or last_us)
        )
        if rejected := sum(span.rejected for span in meanwhile):
            notes.append(f"Unreadable records in its sources, which may be of any period: {rejected:,}.")
        return notes

    def warnings(self, outcome: Outcome) -> list[str]:
        """What is missing, and all else that may yet change the answer."""
        warnings = [f"Missing: {each}" for each in self.missing()]
        newest_us = held_us(self._archive)[1]
        if self._period.end_us is not None and newest_us < self._period.end_us:
            warnings.append(f"The period may not be over: the newest click is of {moment(newest_us)} UTC.")
        clicks, maturity = self.billed_clicks(), outcome.maturity
        if maturity and maturity.young_clicks >= _LEAST_YOUNG_SHARE * clicks:
            cost = f", {money(maturity.young_cost, self._settings.output.currency)}" * bool(
                maturity.young_cost
            )
            young, delay_us = maturity.young_clicks, maturity.delay_us
            warnings.append(
                f"Not yet mature: {counted(young, 'click')} ({percent(young, clicks)}{cost}) after "
                f"{moment(maturity.feed_end_us - delay_us)} UTC. {MATURE_SHARE:.0%} of conversions come "
                f"within {duration(delay_us)}, so these verdicts may change. Review again once conversions "
                f"reach {moment(self.billed_us()[1] + delay_us)} UTC."
            )
        if not outcome.conversions.joined:
            cause = (
                "No archived conversion joined a click"
                if outcome.conversions.read
                else "The archive has no conversions"
            )
            warnings.append(
                f"{cause}. {WITHOUT} `run --conversions-topic` and `scan --conversions` add them."
            )
        warnings += early_warnings(outcome.conversions)
        warnings += [
            f"review.dimensions names `{short(name)}`, which no archived click has. It is kept only if it "
            "was named when the clicks were archived."
            for name in sorted(self._empty_dimensions)
        ]
        return warnings

    def _gaps(self) -> Iterator[str]:
        for gap in self._archive.cut.gaps(self._period.start_us, self._period.end_us):
            since = "" if gap.from_us is None else f" after {moment(gap.from_us)} UTC"
            until = "" if gap.to_us is None else f" before {moment(gap.to_us)} UTC"
            when = " and".join(filter(None, (since, until)))
            offsets = f"Offsets {gap.start:,} to {gap.end - 1:,} of {short(gap.source.label, 120)}"
            yield f"{offsets},{when}." if when else f"{offsets}."

    def _stragglers(self, end_us: int) -> Iterator[str]:
        """Partitions that fell silent, given their share of the clicks, long before the others."""
        sources = [each for each in self._archive.cut.of("clicks") if each.partition is not None]
        lull_us = self._clicks.longest_lull_us()
        rows = {each.id: sum(span.rows for span in each.spans) for each in sources}
        for source in filter(lambda each: rows[each.id], sources):
            last_us = max(span.last_us or 0 for span in source.spans)
            silent_us = end_us - max(last_us, self._period.start_us or 0)
            if silent_us > lull_us * sum(rows.values()) / rows[source.id]:
                name = short(source.label, 120)
                yield f"No click of {name} after {moment(last_us)} UTC. Is its worker behind?"


def held_us(archive: Archive) -> tuple[int, int]:
    """About the times of an archive's first and newest click."""
    spans = [span for source in archive.cut.of("clicks") for span in source.spans if span.rows]
    first_us = max(min((span.first_us or 0 for span in spans), default=0), archive.cut.expired_before_us or 0)
    return first_us, max((span.last_us or 0 for span in spans), default=0)


def no_clicks(archive: Archive, billed: Period) -> UsageError:
    first_us, last_us = held_us(archive)
    if last_us < max(first_us, 1):
        return UsageError(f"{archive.store.root}: the archive holds no click")
    return UsageError(
        f"{archive.store.root}: it has no click {bounds(billed)}. Its clicks run from "
        f"{period(first_us, last_us)}; --from and --to are event times"
    )


def _holes(noun: str, holes: list[tuple[int, int]]) -> list[str]:
    texts = (f"No {noun} for {duration(end - start)}, from {period(start, end)}." for start, end in holes)
    return _some(texts)


def _some(texts: Iterator[str]) -> list[str]:
    every = list(texts)
    return [*every[:_LISTED], *[f"{len(every) - _LISTED:,} more like that."] * (len(every) > _LISTED)]
