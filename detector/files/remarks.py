"""What a reader of the results should be told about the input, and when it is too doubtful to go on."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.errors import UsageError
from detector.events.batch import IS_READABLE, readable_rows
from detector.events.costs import NO_COST
from detector.events.kinds import CLICK, EventKind
from detector.units import MICROS, MINUTE_US

_YEAR_2000_US = 946_684_800 * MICROS
_ENOUGH_REJECTED = 10_000
_ENOUGH_FOR_TWO_ADDRESSES = 100


class Remarks:
    """Watches one pass over the files."""

    def __init__(self, kind: EventKind, *, time_format_given: bool) -> None:
        self._kind, self._time_format_given = kind, time_format_given
        self._records = self._rejected = self._events = 0
        self._first_rejection = ""
        self._unread: dict[str, tuple[int, str]] = {}
        self._costless, self._first_costless = 0, ""
        self._addresses: set[str | None] = set()
        self._whole_minutes = True
        self._earliest = self._latest = 0

    def watch(self, frame: pl.DataFrame) -> None:
        rejected = frame.height - frame["rejection"].null_count()
        if rejected and not self._first_rejection:
            self._first_rejection = first_problem(frame, "rejection")
        self._records += frame.height
        self._rejected += rejected
        if frame["unread"].null_count() < frame.height:
            cause = pl.col("unread").str.split(": ").list.first().alias("cause")
            for (name,), rows in frame.filter(pl.col("unread") != NO_COST).group_by(
                cause, maintain_order=True
            ):
                count, example = self._unread.get(name, (0, first_problem(rows, "unread")))
                self._unread[name] = count + rows.height, example
        if self._kind is CLICK and frame["cost"].has_nulls():
            self._watch_costs(frame)
        if self._kind is CLICK and len(self._addresses) < 2:
            self._addresses.update(frame.select(pl.col("ip").filter(IS_READABLE).unique().head(2))["ip"])
        if len(times := readable_times(frame)):
            if not self._events:
                self._earliest, self._latest = int(times.min()), int(times.max())
                self._refuse_serial_dates(frame["file"][0], times)
            self._events += len(times)
            self._latest = max(self._latest, int(times.max()))
            self._whole_minutes = self._whole_minutes and not (times % MINUTE_US).any()

    @property
    def hopeless(self) -> bool:
        return self._rejected == self._records >= _ENOUGH_REJECTED

    def insist_on_events(self) -> None:
        if self._records and self._rejected == self._records:
            none = f"none of {self._records:,} records read is a {self._kind.noun}"
            raise UsageError(f"{self._first_rejection} ({none})")

    def notes(self, *, priced: bool) -> list[str]:
        """`priced` says that the input has costs, so that a click without one is worth a word."""
        notes = [
            f"{count:,} {self._kind.noun}{' was' if count == 1 else 's were'} read without a field. "
            f"First: {example}"
            for count, example in self._unread.values()
        ]
        if priced and self._costless:
            notes.append(
                f"{self._costless:,} of {self._events:,} clicks had no cost, and added nothing to any "
                f"amount. The first is in {self._first_costless}."
            )
        if self._events >= _ENOUGH_FOR_TWO_ADDRESSES and len(self._addresses) == 1 and any(self._addresses):
            notes.append(
                "Every click has the same `ip`. If it is a proxy's, --map ip to the forwarded address, which "
                "in an access log may be `extra`."
            )
        if self._kind is CLICK and self._events >= 20 and self._whole_minutes:
            notes.append("Times have no seconds, so clicks within one minute look simultaneous.")
        if self._events and self._latest < _YEAR_2000_US and not self._time_format_given:
            notes.append("All times were read as before the year 2000. If wrong, set input.time_format.")
        return notes

    def _watch_costs(self, frame: pl.DataFrame) -> None:
        costless = frame.select(IS_READABLE & pl.col("cost").is_null()).to_series()
        if costless.any() and not self._costless:
            row = costless.arg_true()[0]
            self._first_costless = f"{frame['file'][row]}, line {frame['line'][row]}"
        self._costless += int(costless.sum())

    def _refuse_serial_dates(self, file: str, times: NDArray[np.int64]) -> None:
        """A spreadsheet's 46389.42 is in 2027. Read as seconds, a day's clicks would be one burst."""
        plausible = self._earliest > 40_000 * MICROS and self._latest < 55_000 * MICROS
        if plausible and (times % 1000).any() and not self._time_format_given:
            raise UsageError(
                f"{file}: times such as {times[0] / MICROS} could count days, as a spreadsheet does, or "
                "seconds. Set input.time_format to spreadsheet or seconds"
            )


def readable_times(frame: pl.DataFrame) -> NDArray[np.int64]:
    times, readable = frame["timestamp"], readable_rows(frame)
    return (times if readable.all() else times.filter(readable)).to_numpy()


def first_problem(frame: pl.DataFrame, column: str) -> str:
    file, line, problem = frame.drop_nulls(column).select("file", "line", column).row(0)
    return f"{file}, line {line}: {problem}"
