"""The most flagged publishers of the last few minutes, in bounded memory."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from detector.messages.privacy import DROPPED, Privacy
from detector.messages.wire import clipped
from detector.monitoring.catalogue import RECENT_MINUTES
from detector.settings import Settings

KEPT_PER_MINUTE = 1000
LABEL_LENGTH = 100


class TopPublishers:
    """Exact, unless one minute flags over twice `KEPT_PER_MINUTE` publishers; then the least go."""

    def __init__(self, settings: Settings, clock: Callable[[], float]) -> None:
        self._privacy = Privacy(settings)
        self._clock = clock
        self._minutes: dict[int, dict[str | None, tuple[int, float]]] = {}

    def add(self, flagged: Iterable[tuple[str | None, float]]) -> None:
        """Take the publisher and cost of each flagged click."""
        minute = self._expire()
        tally = self._minutes.setdefault(minute, {})
        for publisher, cost in flagged:
            clicks, total = tally.get(publisher, (0, 0.0))
            tally[publisher] = (clicks + 1, total + cost)
        if len(tally) > 2 * KEPT_PER_MINUTE:
            kept = heapq.nlargest(KEPT_PER_MINUTE, tally.items(), key=lambda item: item[1])
            tally.clear()
            tally.update(kept)

    def top(self, count: int) -> list[tuple[str, int, float]]:
        """Publisher, clicks and cost, the most clicks first."""
        self._expire()
        clicks: Counter[str] = Counter()
        costs: defaultdict[str, float] = defaultdict(float)
        for tally in self._minutes.values():
            for publisher, (flagged, cost) in tally.items():
                label = self._label(publisher)
                clicks[label] += flagged
                costs[label] += cost
        return [(publisher, flagged, costs[publisher]) for publisher, flagged in clicks.most_common(count)]

    def _label(self, publisher: str | None) -> str:
        if publisher is None:
            return "(none)"
        return clipped(self._privacy.value("publisher_id", publisher) or DROPPED, LABEL_LENGTH)

    def _expire(self) -> int:
        now = int(self._clock() // 60)
        self._minutes = {
            minute: tally for minute, tally in self._minutes.items() if minute > now - RECENT_MINUTES
        }
        return now
