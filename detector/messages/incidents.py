"""The `incident` message: the flags charged to one culprit, as an upsert."""

from collections import Counter
from collections.abc import Iterable

import msgspec
import numpy as np

from detector.engine.verdicts import Incident, Verdicts
from detector.events.batch import ClickBatch
from detector.messages.privacy import DROPPED, Privacy
from detector.messages.wire import SCHEMA, Message, clipped, encode, iso_times
from detector.settings import Settings


class IncidentMessage(msgspec.Struct, tag_field="type", tag="incident", gc=False):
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
    currency: str | None = None


class IncidentWriter:
    """Turns incidents into messages, with the fields that the settings name dropped or hashed."""

    def __init__(self, settings: Settings, aliases: dict[str, str] | None = None) -> None:
        """`aliases` must last as long as the incidents do, since each is known by its culprit as shown."""
        self._privacy = Privacy(settings)
        self._aliases = {} if aliases is None else aliases

    def cases(self, batch: ClickBatch, verdicts: Verdicts) -> list[IncidentMessage]:
        """A batch's incidents. Call it for every batch, published or not."""
        opening = self._aliases_at_opening(batch, verdicts) if self._privacy.hides_anything else {}
        cases = []
        for incident in verdicts.incidents:
            if incident.status == "opened" and incident.culprit in opening:
                self._aliases[incident.culprit] = opening[incident.culprit]
            cases.append(self.describe(incident))
        return cases

    def _aliases_at_opening(self, batch: ClickBatch, verdicts: Verdicts) -> dict[str, str]:
        """A culprit's name may spell a hidden value of its clicks, as a device id may an e-mail address."""
        culprits = [incident.culprit for incident in verdicts.incidents if incident.status == "opened"]
        if not culprits:
            return {}
        flags = verdicts.flags
        first = dict(zip(flags.culprits[::-1], flags.rows[::-1].tolist(), strict=True))
        culprits = [culprit for culprit in culprits if culprit in first]
        rows = np.array([first[culprit] for culprit in culprits], np.int64)
        shown = self._privacy.entities(culprits, batch.frame[rows], batch.events(rows))
        pairs = zip(culprits, shown, strict=True)
        return {culprit: alias for culprit, alias in pairs if alias != self._privacy.entity(culprit)}

    def describe(self, incident: Incident) -> IncidentMessage:
        shown = self._privacy.entity(incident.culprit)
        alias = (self._aliases.pop if incident.status == "closed" else self._aliases.get)(
            incident.culprit, shown
        )
        # An alias may be older than a setting that hides the whole name.
        shown = alias if shown == incident.culprit else shown
        publishers: Counter[str] = Counter()
        for publisher, clicks in incident.publishers.items():
            if name := self._privacy.value("publisher_id", publisher):
                publishers[clipped(name)] += clicks
        return incident_message(incident, shown, dict(publishers.most_common()))


def incident_message(incident: Incident, culprit: str, publishers: dict[str, int]) -> IncidentMessage:
    """`culprit` and `publishers` are the incident's, as they may be shown."""
    start, end = iso_times([incident.start_us, incident.end_us])
    key = f"{clipped(culprit)}|{start}"
    if DROPPED in culprit:
        # Culprits without names would overwrite each other.
        key += f"|{incident.serial}"
    return IncidentMessage(
        schema=SCHEMA,
        incident_id=key,
        culprit=clipped(culprit),
        status=incident.status,
        start=start,
        end=end,
        clicks=incident.clicks,
        cost=round(incident.cost, 6),
        reasons=incident.reasons,
        text=incident.text,
        publishers=publishers,
        currency=incident.currency,
    )


def incident_messages(cases: Iterable[IncidentMessage]) -> list[Message]:
    return [(case.incident_id.encode(), encode(case)) for case in cases]
