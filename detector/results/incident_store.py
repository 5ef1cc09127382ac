"""The largest incidents, each with a few of its clicks, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import nsmallest

from msgspec.structs import replace

from detector.engine.incidents import QUIET_SECONDS, count_flag
from detector.engine.incidents import Flag as CountedFlag
from detector.engine.verdicts import Incident
from detector.messages.flags import NO_CLICK, Flag
from detector.messages.incidents import IncidentMessage, incident_message
from detector.messages.wire import clipped, times_us
from detector.units import MICROS

SAMPLES = 5
_KEPT_INCIDENTS = 1000
_NEW_SAMPLES = 20_000
_QUIET_US = QUIET_SECONDS * MICROS
_TEN_MINUTES = len("2027-01-02T10:0")


class IncidentStore:
    """Holds the engine's incidents, which are upserts, and takes samples from the flags in any order."""

    def __init__(self) -> None:
        self._incidents: dict[str, IncidentMessage] = {}
        self._room = 2 * _KEPT_INCIDENTS
        self._forgotten = 0
        # By culprit, then by ten minutes, which is too short to hold parts of two incidents.
        self._samples: dict[str, dict[str, list[Flag]]] = defaultdict(dict)
        self._new_samples = 0

    def __len__(self) -> int:
        return len(self._incidents) + self._forgotten

    def upsert(self, incidents: Iterable[IncidentMessage]) -> None:
        self._incidents.update((incident.incident_id, incident) for incident in incidents)
        if len(self._incidents) > self._room:
            kept = self._worth_keeping()
            self._forgotten += len(self._incidents) - len(kept)
            self._incidents, self._room = kept, 2 * len(kept)

    def add_flags(self, flags: Sequence[Flag]) -> None:
        for flag in flags:
            if flag.culprit:
                self._sample(flag.culprit, flag)
        if self._new_samples > _NEW_SAMPLES:
            kept = [
                (incident.culprit, flag)
                for incident in self._worth_keeping().values()
                for flag in self.samples(incident)
            ]
            self._samples.clear()
            for culprit, flag in kept:
                self._sample(culprit, flag)
            self._new_samples = 0

    def largest(self, count: int) -> list[IncidentMessage]:
        return nsmallest(
            count, self._incidents.values(), key=lambda incident: (-incident.clicks, incident.incident_id)
        )

    def samples(self, incident: IncidentMessage) -> list[Flag]:
        """A few of the incident's flags, spread over its length."""
        flags = (flag for some in self._samples.get(incident.culprit, {}).values() for flag in some)
        within = (flag for flag in flags if incident.start <= flag.timestamp <= incident.end)
        ordered = sorted(within, key=lambda flag: flag.timestamp)
        return ordered[:: max(1, len(ordered) // SAMPLES)][:SAMPLES]

    def _sample(self, culprit: str, flag: Flag) -> None:
        held = self._samples[culprit].setdefault(flag.timestamp[:_TEN_MINUTES], [])
        if len(held) < SAMPLES:
            held.append(replace(flag, click=NO_CLICK, source=None))
            self._new_samples += 1

    def _worth_keeping(self) -> dict[str, IncidentMessage]:
        growing = (incident for incident in self._incidents.values() if incident.status != "closed")
        return {incident.incident_id: incident for incident in (*self.largest(_KEPT_INCIDENTS), *growing)}


class PublisherIncidentStore(IncidentStore):
    """The engine's incidents count every publisher's clicks, so one publisher's are made from its flags."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: dict[str, Incident] = {}

    def upsert(self, incidents: Iterable[IncidentMessage]) -> None:
        pass

    def add_flags(self, flags: Sequence[Flag]) -> None:
        flags = [
            replace(flag, culprit=clipped(flag.culprit or flag.reasons[0].entity))
            for flag in flags
            if not flag.unbillable
        ]
        times = times_us([flag.timestamp for flag in flags]).tolist()
        changed = {id(each): each for each in map(self._count, flags, times)}
        super().upsert(incident_message(each, each.culprit, {}) for each in changed.values())
        super().add_flags(flags)
        if len(self._latest) > 2 * len(self._incidents):
            kept = {each.culprit for each in self._incidents.values()}
            self._latest = {name: each for name, each in self._latest.items() if name in kept}

    def _count(self, flag: Flag, time_us: int) -> Incident:
        culprit = str(flag.culprit)
        incident = self._latest.get(culprit)
        if incident is None or not incident.start_us - _QUIET_US <= time_us <= incident.end_us + _QUIET_US:
            incident = Incident(culprit, "closed", time_us, time_us, 0, 0.0, {}, "", {}, serial=0)
            self._latest[culprit] = incident
        count_flag(incident, CountedFlag((None,), flag.reasons[0], time_us, flag.cost or 0.0, 0, 0.0))
        return incident
