"""The `incident` message: the flags charged to one culprit, as an upsert."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from detector.engine.verdicts import Incident
from detector.messages.privacy import DROPPED, Privacy
from detector.messages.wire import SCHEMA, Message, clipped, encode, iso_times
from detector.settings import Settings


class Case(msgspec.Struct, tag_field="type", tag="incident", gc=False):
    """An incident as it is published."""

    schema: int
    incident_id: str
    culprit: str
    status: str
    start: str
    end: str
    clicks: int
    cost: float
    reasons: dict[str, int]
    text: str
    publishers: dict[str, int]


class IncidentWriter:
    """Turns incidents into messages, with the fields that the settings name dropped or hashed."""

    def __init__(self, settings: Settings) -> None:
        self._privacy = Privacy(settings)

    def write(self, incidents: Iterable[Incident]) -> list[Message]:
        return [(case.incident_id.encode(), encode(case)) for case in map(self.describe, incidents)]

    def describe(self, incident: Incident) -> Case:
        culprit = clipped(self._privacy.entity(incident.culprit))
        start, end = iso_times([incident.start_us, incident.end_us])
        key = f"{culprit}|{start}"
        if culprit.endswith(DROPPED):
            # Culprits without names would overwrite each other.
            key += f"|{incident.serial}"
        publishers: Counter[str] = Counter()
        for publisher, clicks in incident.publishers.items():
            if shown := self._privacy.value("publisher_id", publisher):
                publishers[clipped(shown)] += clicks
        return Case(
            schema=SCHEMA,
            incident_id=key,
            culprit=culprit,
            status=incident.status,
            start=start,
            end=end,
            clicks=incident.clicks,
            cost=round(incident.cost, 6),
            reasons=incident.reasons,
            text=incident.text,
            publishers=dict(publishers.most_common()),
        )
