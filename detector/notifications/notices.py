"""What a notification says. It is made from a published message, so it shows no hidden field."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from detector.messages.findings import FindingMessage
from detector.messages.incidents import IncidentMessage
from detector.messages.wire import times_us
from detector.report.wording import counted, money, period, publisher_name, short
from detector.settings import Settings
from detector.units import MICROS

_NAMES = 5
_SENTENCES = 3


class Notice(NamedTuple):
    title: str
    body: str


def is_costly(message: FindingMessage | IncidentMessage, settings: Settings) -> bool:
    return message.cost >= settings.notify.min_cost


def finding_notice(finding: FindingMessage, settings: Settings) -> Notice:
    clicks = {name: part.clicks for name, part in finding.publishers.items()}
    lines = [
        _extent(finding),
        f"{'Blamed' if finding.blamed else 'Deducted, but not blamed'}: {_publishers(clicks)}",
        *(short(each.text, 300) for each in finding.evidence[:_SENTENCES]),
        f"Finding {finding.finding_id}",
    ]
    cost = money(finding.cost_micros, settings.output.currency)
    return Notice(f"Click fraud found: {cost}, {short(finding.subject)}", "\n".join(lines))


class IncidentWatch:
    """Gives one notice for each incident, when its cost first reaches `notify.min_cost`."""

    def __init__(self, settings: Settings, told: dict[str, str]) -> None:
        """`told` must last as long as the incidents do. So that a replay rebuilds it, show it every batch."""
        self._settings, self._told = settings, told

    def notices(self, cases: Iterable[IncidentMessage]) -> list[Notice]:
        notices = []
        for case in cases if self._settings.notify.urls else ():
            key = f"notified {case.incident_id}"
            if key not in self._told and is_costly(case, self._settings):
                self._told[key] = case.end
                notices.append(self._notice(case))
            if case.status == "closed":
                self._told.pop(key, None)
        return notices

    def _notice(self, case: IncidentMessage) -> Notice:
        cost = money(round(case.cost * MICROS), case.currency or self._settings.output.currency)
        lines = [
            _extent(case),
            *([f"On: {_publishers(case.publishers)}"] if case.publishers else []),
            short(case.text, 300),
            "These are live verdicts, which the review may change.",
            f"Incident {short(case.incident_id, 120)}",
        ]
        return Notice(f"Click fraud under way: {cost} so far, {short(case.culprit)}", "\n".join(lines))


def _extent(message: FindingMessage | IncidentMessage) -> str:
    return f"{counted(message.clicks, 'click')}, {period(*times_us([message.start, message.end]).tolist())}"


def _publishers(clicks: Mapping[str, int]) -> str:
    names = sorted(clicks, key=lambda name: -clicks[name])
    return ", ".join(map(publisher_name, names[:_NAMES])) + f" and {len(names) - _NAMES:,} more" * (
        len(names) > _NAMES
    )
