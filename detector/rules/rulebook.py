"""The rules that the settings switch on, applied to a batch."""

import numpy as np
from numpy.typing import NDArray

from detector.features.columns import Columns
from detector.features.state import State
from detector.rules.breach import Breach
from detector.rules.crawlers import DECLARED_CRAWLER, Crawlers
from detector.rules.lists import DENIED, Lists
from detector.rules.repeats import REPEATED_CLICK_ID, Copies, RepeatedIds
from detector.rules.timing import (
    CLICK_BEFORE_IMPRESSION,
    CLICK_TOO_SOON,
    DOUBLE_CLICK,
    double_clicks,
    impossible_delays,
)
from detector.settings.detection import RuleSettings

UNBILLABLE = (REPEATED_CLICK_ID, DOUBLE_CLICK)
RULES = (*DENIED, DECLARED_CRAWLER, CLICK_BEFORE_IMPRESSION, CLICK_TOO_SOON, *UNBILLABLE)


class Rulebook:
    def __init__(self, state: State, settings: RuleSettings) -> None:
        self._settings = settings
        enabled = settings.enabled
        self._repeats = (
            RepeatedIds(state, settings.repeat_seconds) if enabled and settings.repeat_seconds else None
        )
        self._crawlers = Crawlers() if enabled and settings.crawlers else None

    def find_copies(self, columns: Columns) -> Copies | None:
        return self._repeats.find(columns) if self._repeats else None

    def breaches(
        self, columns: Columns, copies: Copies | None, campaign_gaps: NDArray[np.float32], lists: Lists | None
    ) -> list[Breach]:
        """In the order of `RULES`."""
        settings, found = self._settings, []
        if not settings.enabled:
            return []
        if lists:
            found += [
                Breach(rule, held, 1.0, 0.0)
                for rule, held in zip(DENIED, lists.deny.holds(columns), strict=True)
            ]
        if self._crawlers:
            found.append(self._crawlers.find(columns))
        found += impossible_delays(columns, settings.min_delay_seconds)
        if copies and copies.repeated.any():
            found = [breach._replace(broken=breach.broken & ~copies.redelivered) for breach in found]
            found.append(Breach(REPEATED_CLICK_ID, copies.repeated, copies.gaps, 0.0))
        if settings.double_click_seconds:
            found.append(double_clicks(columns, campaign_gaps, settings.double_click_seconds))
        return found
