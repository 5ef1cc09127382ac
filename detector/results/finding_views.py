"""Findings as one reader may see them, each with a few of its clicks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from detector.messages.findings import FindingMessage, ReviewedFlag
from detector.messages.flags import NO_CLICK, Flag
from detector.results.incident_store import SAMPLES

# A field of the user's own may hold anything, so it stays at home.
_SENDABLE_FIELDS = ("placement_id", "campaign_id", "country", "user_agent", "asn", "network_list")


class FindingViews:
    """With the `names` that one publisher goes by, only its own part of each finding is kept."""

    def __init__(self, names: Collection[str | None] | None) -> None:
        self._names = names
        self.findings: list[FindingMessage] = []
        """The costliest first. Set by `finish`."""
        self._seen: Counter[str] = Counter()
        self._samples: dict[str, list[Flag]] = defaultdict(list)
        self._last: dict[str, str] = {}

    def add_flags(self, flags: Sequence[Flag]) -> None:
        """Flags come in time order. Of a finding's, the 1st, 2nd, 4th, 8th and so on are kept."""
        for flag in flags:
            if isinstance(flag, ReviewedFlag) and (finding := flag.finding):
                seen = self._seen[finding] = self._seen[finding] + 1
                self._last[finding] = flag.timestamp
                if seen.bit_count() == 1:
                    self._samples[finding].append(replace(flag, click=NO_CLICK, source=None))

    def finish(self, findings: Sequence[FindingMessage]) -> None:
        if self._names is not None:
            findings = [self._own_part(each) for each in findings if each.finding_id in self._seen]
        self.findings = sorted(findings, key=lambda each: (-each.cost_micros, -each.clicks))

    def samples(self, finding: FindingMessage) -> list[Flag]:
        first, *later = self._samples[finding.finding_id]
        return [first, *later[1 - SAMPLES :]]

    def by_publisher(self) -> defaultdict[str, list[FindingMessage]]:
        """Each publisher's findings: those that it is blamed for, then the others, by its part in them."""
        found = defaultdict(list)
        for finding in self.findings:
            for name, part in finding.publishers.items():
                found[name].append(((part.blamed, part.cost_micros, part.clicks), finding))
        ordered = {name: sorted(own, key=lambda each: each[0], reverse=True) for name, own in found.items()}
        return defaultdict(list, {name: [finding for _, finding in own] for name, own in ordered.items()})

    def _own_part(self, finding: FindingMessage) -> FindingMessage:
        [(name, part)] = [each for each in finding.publishers.items() if each[0] in (self._names or ())]
        # What clicks on several publishers share, such as a placement, may be another's.
        shared = finding.shared if len(finding.publishers) == 1 else []
        return replace(
            finding,
            start=self._samples[finding.finding_id][0].timestamp,
            end=self._last[finding.finding_id],
            clicks=part.clicks,
            cost=part.cost,
            cost_micros=part.cost_micros,
            publishers={name: part},
            partners=[],
            shared=[each for each in shared if each.field in _SENDABLE_FIELDS],
        )
