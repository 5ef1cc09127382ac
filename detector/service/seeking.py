"""Finding offsets by event time. The records' own timestamps say only when they were sent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detector.kafka.merge import Decode, event_times
from detector.kafka.ordering import NO_TIME, clamp
from detector.kafka.reader import Reader
from detector.kafka.records import Records, joined
from detector.kafka.topics import Offsets

_PROBE_OFFSETS = 64


@dataclass(frozen=True, slots=True)
class Seeker:
    reader: Reader
    decode: Decode

    def time_before(self, starts: Offsets, ends: Offsets) -> int | None:
        """Roughly the event time that the stream has reached at `ends`."""
        records = self.reader.latest(starts, ends, _PROBE_OFFSETS // 2)
        latest = [_median(times) for _, times in self._clicks(records).values()]
        # One partition may hold nothing but a wild time.
        return sorted(latest)[-2:][0] if latest else None

    def first_at(self, time_us: int, starts: Offsets, ends: Offsets) -> Offsets:
        """Where each partition reaches `time_us`, or its end. Partitions must be roughly in time order."""
        lows, highs = dict(starts), dict(ends)
        # Most often the whole topic is later, so the first look is at its start.
        probes = {
            partition: low for partition, low in lows.items() if highs[partition] - low > _PROBE_OFFSETS
        }
        while probes:
            found = self._read(
                probes, {partition: at + _PROBE_OFFSETS for partition, at in probes.items()}, ends
            )
            for partition, probe in probes.items():
                # Where nothing is readable the search goes back: reading too much is the lesser harm.
                if partition in found and _median(found[partition][1]) < time_us:
                    lows[partition] = probe
                elif partition in found or probe > lows[partition]:
                    highs[partition] = probe
            probes = {
                partition: (low + highs[partition]) // 2
                for partition, low in lows.items()
                if highs[partition] - low > _PROBE_OFFSETS
            }
        stops = {partition: min(high + _PROBE_OFFSETS, ends[partition]) for partition, high in highs.items()}
        firsts = {
            partition: int(offsets[np.argmax(reached)])
            for partition, (offsets, times) in self._read(lows, stops, ends).items()
            if (reached := _clamped(times) >= time_us).any()
        }
        return stops | firsts

    def _read(
        self, starts: Offsets, stops: Offsets, ends: Offsets
    ) -> dict[int, tuple[NDArray[np.int64], NDArray[np.int64]]]:
        stops = {partition: min(stop, ends[partition]) for partition, stop in stops.items()}
        return self._clicks(joined(list(self.reader.read(starts, stops))))

    def _clicks(self, records: Records) -> dict[int, tuple[NDArray[np.int64], NDArray[np.int64]]]:
        """The offsets and times of each partition's readable clicks."""
        if not len(records):
            return {}
        times = event_times(self.decode(records).frame)
        readable = times != NO_TIME
        return {
            partition: (records.offsets[own], times[own])
            for partition in np.unique(records.partitions[readable]).tolist()
            for own in [readable & (records.partitions == partition)]
        }


def _median(times: NDArray[np.int64]) -> int:
    return int(np.sort(times)[(len(times) - 1) // 2])


def _clamped(times: NDArray[np.int64]) -> NDArray[np.int64]:
    clamped = np.empty_like(times)
    clamp(times, clamped)
    return clamped
