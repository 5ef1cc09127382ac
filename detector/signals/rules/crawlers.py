"""User agents that say they are robots."""

import numpy as np

from detector.signals.evidence import Signal
from detector.signals.rules.breach import Breach
from detector.signals.rules.crawler_names import name_robots
from detector.state.columns import AGENT, Columns

DECLARED_CRAWLER = Signal(
    "declared_crawler",
    "address",
    ("user_agent",),
    "The user agent names a crawler, a script or a headless browser",
    "The user agent declares itself a crawler or a script, not a person's browser or app",
)

_CACHE_SLOTS = 1 << 18


class Crawlers:
    def __init__(self) -> None:
        # Answers by user agent key, since matching costs far more than a click may.
        self._keys = np.zeros(_CACHE_SLOTS, np.int64)
        self._answers = np.zeros(_CACHE_SLOTS, np.bool_)

    def find(self, columns: Columns) -> Breach:
        keys = columns.sent_keys[AGENT]
        slots = keys >> 8 & _CACHE_SLOTS - 1
        declared = self._answers[slots]
        unknown = np.flatnonzero(self._keys[slots] != keys)
        if len(unknown):
            _, first, inverse = np.unique(keys[unknown], return_index=True, return_inverse=True)
            rows = unknown[first]
            agents = columns.frame.get_column("user_agent")[rows]
            answers = name_robots(agents).to_numpy()
            declared[unknown] = answers[inverse]
            self._keys[slots[rows]], self._answers[slots[rows]] = keys[rows], answers
        return Breach(DECLARED_CRAWLER, declared, 1.0, 0.0)
