"""The rules that the settings switch on, applied to a batch."""

import numpy as np
from numpy.typing import NDArray

from detector.settings import Settings
from detector.signals.rules.breach import Breach
from detector.signals.rules.crawlers import DECLARED_CRAWLER, Crawlers
from detector.signals.rules.lists import DENIED, Lists
from detector.signals.rules.networks import LISTED_NETWORK, ConvictingLists
from detector.signals.rules.repeats import REPEATED_CLICK_ID, Copies, RepeatedIds
from detector.signals.rules.taps import ACCIDENTAL_TAP, CLICK_TOO_SOON, Taps
from detector.signals.rules.timing import (
    CLICK_BEFORE_IMPRESSION,
    DOUBLE_CLICK,
    double_clicks,
    impossible_delays,
)
from detector.state.arrays import State
from detector.state.columns import Columns

UNBILLABLE = (REPEATED_CLICK_ID, DOUBLE_CLICK, ACCIDENTAL_TAP)
RULES = (*DENIED, LISTED_NETWORK, DECLARED_CRAWLER, CLICK_BEFORE_IMPRESSION, CLICK_TOO_SOON, *UNBILLABLE)


class Rulebook:
    def __init__(self, state: State, all_settings: Settings, networks: ConvictingLists | None) -> None:
        self._settings = settings = all_settings.rules
        enabled = settings.enabled
        self.repeats = None
        if enabled and settings.repeat_seconds:
            self.repeats = RepeatedIds(state, all_settings.state.id_capacity, settings.repeat_seconds)
        self._crawlers = Crawlers() if enabled and settings.crawlers else None
        self._taps = Taps(state)
        self._networks = networks

    def find_copies(self, columns: Columns) -> Copies | None:
        return self.repeats.find(columns) if self.repeats else None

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
        if self._networks:
            found += self._networks.breaches(columns.ip_groups)
        if self._crawlers:
            found.append(self._crawlers.find(columns))
        early, hasty = impossible_delays(columns, settings.min_delay_seconds)
        habits, accidents = self._taps.tell_apart(columns, hasty, early)
        found += [early, habits]
        if copies:
            found.append(Breach(REPEATED_CLICK_ID, copies.repeated, copies.gaps, 0.0))
        if settings.double_click_seconds:
            found.append(double_clicks(columns, campaign_gaps, settings.double_click_seconds))
        return [*found, accidents]


def lift_fraud(breaches: list[Breach], spared: NDArray[np.bool_]) -> list[Breach]:
    """What is left when some clicks cannot be fraud. Their taps are accidents, even if they are a habit."""
    if not spared.any():
        return breaches
    left, habits = [], np.zeros_like(spared)
    for breach in breaches:
        if breach.signal is CLICK_TOO_SOON:
            habits = breach.broken
        if breach.signal is ACCIDENTAL_TAP:
            left.append(breach._replace(broken=breach.broken | habits & spared))
        else:
            left.append(
                breach if breach.signal in UNBILLABLE else breach._replace(broken=breach.broken & ~spared)
            )
    return left
