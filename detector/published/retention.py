"""From which hour of event time an output topic is whole, once the starts of partitions have been deleted.

A lost total leaves no trace, and each partition is cut at another place. But whatever was lost was written
before whatever is left in its partition, so it is for no later hour than the event clock had then reached:

    partition 0:  ░░░░░░░░░│ 09:58  10:03  10:20 …
    partition 1:  ░░░░░░░░░░░░░░░░│ 10:12  10:31 …        whole from 11:00
"""

from collections import Counter, defaultdict
from collections.abc import Collection

import msgspec

from detector.messages.flags import Flag
from detector.messages.totals import Totals
from detector.messages.wire import iso_time, times_us
from detector.units import HOUR_US

_CLOCK_FLAGS = 4  # the latest of so many tells the time, though some came late
_ROLL_CALL_MS = 30_000  # every worker publishes its clock within this long
_HOUR = slice(len("2027-01-02T10"))


class Clock(msgspec.Struct, tag_field="type", tag="metrics"):
    """What a report needs of a `metrics` message."""

    schema: int
    worker: str = ""
    event_time: str | None = None


class _FlagClock:
    """Event time as the flags from one input partition in one output partition tell it."""

    def __init__(self) -> None:
        self.readings: list[tuple[int, str]] = []
        """When written, and the event time. Of successive readings in one hour, only the last is kept."""
        self._times: list[str] = []
        self._since_ms = 0

    def add(self, time: str, written_ms: int) -> None:
        if not self._times:
            self._since_ms = written_ms
        self._times.append(time)
        if len(self._times) == _CLOCK_FLAGS:
            reading, self._times = max(self._times), []
            if self.readings and self.readings[-1][1][_HOUR] == reading[_HOUR]:
                self.readings.pop()
            self.readings.append((self._since_ms, reading))


class Retained:
    """Is shown every message of the topic, in order within each partition."""

    def __init__(self, cut_partitions: Collection[int]) -> None:
        self._cut = cut_partitions
        self._first_written_ms: dict[int, int] = {}
        self._flag_clocks: dict[tuple[str, int], _FlagClock] = defaultdict(_FlagClock)
        self._clocks: list[tuple[int, str, str]] = []
        self._flags_left: Counter[str] = Counter()
        self._flags_due: dict[tuple[str, str | None, str | None], int] = {}

    def add(self, message: object, partition: int, written_ms: int) -> None:
        self._first_written_ms.setdefault(partition, written_ms)
        if isinstance(message, Flag):
            self._flags_left[message.timestamp[_HOUR]] += 1
            source = str((message.source or {}).get("partition"))
            self._flag_clocks[source, partition].add(message.timestamp, written_ms)
        elif isinstance(message, Totals):
            flagged = message.clicks["gross"] - message.clicks["net"]
            self._flags_due[message.hour, message.publisher_id, message.part] = flagged
        elif isinstance(message, Clock) and message.event_time:
            self._clocks.append((written_ms, message.worker, message.event_time))

    def whole_from_us(self) -> int | None:
        """The first hour of which nothing can be missing, nor of any later. None if there is no telling."""
        reached = [self._clock_at_cut(partition) for partition in self._cut]
        if None in reached:
            return None
        last_cut_us = 1000 * max(self._first_written_ms[partition] for partition in self._cut)
        # Hours after that hold only a few clicks dated ahead, whose totals stay open and are published again.
        short = [hour for hour in times_us(self._hours_short_of_flags()).tolist() if hour <= last_cut_us]
        last_lost_us = max([*times_us(list(filter(None, reached))).tolist(), *short])
        return int(last_lost_us // HOUR_US + 1) * HOUR_US

    def has_totals_from(self, time_us: int) -> bool:
        first = iso_time(time_us)
        return any(hour >= first for hour, _, _ in self._flags_due)

    def _clock_at_cut(self, partition: int) -> str | None:
        """An event time that had not been passed when the partition's last lost message was written."""
        if (cut_ms := self._first_written_ms.get(partition)) is None:
            return None
        # A transaction's messages share one time, and its clock is that of its end.
        later = sorted(each for each in self._clocks if each[0] >= cut_ms)
        by_worker: dict[str, str] = {}
        for written_ms, worker, clock in later:
            if written_ms <= later[0][0] + _ROLL_CALL_MS:
                by_worker.setdefault(worker, clock)
        bounds = [max(by_worker.values())] if by_worker else []
        # In a backlog, hours pass between two clocks. Flags are closer, but one input partition may lag.
        by_input: dict[str, list[str]] = defaultdict(list)
        for (source, own), flags in self._flag_clocks.items():
            after_cut = (
                time for written_ms, time in flags.readings if own == partition or written_ms > cut_ms
            )
            if time := next(after_cut, None):
                by_input[source].append(time)
        bounds += [max(map(min, by_input.values()))] if by_input else []
        return min(bounds, default=None)

    def _hours_short_of_flags(self) -> list[str]:
        due: Counter[str] = Counter()
        for (hour, _, _), flagged in self._flags_due.items():
            due[hour] += flagged
        return [hour for hour, flagged in due.items() if flagged > self._flags_left[hour[_HOUR]]]
