"""User agents that say they are robots."""

import numpy as np

from detector.signals.declaration import Basis, Evidence, rule
from detector.signals.rules.crawler_names import name_robots
from detector.state.arrays import Mask
from detector.state.batch import COLUMNS
from detector.state.columns import AGENT, Columns
from detector.state.inputs import Input, Resources, Step

_CACHE_SLOTS = 1 << 18


class _Robots(Input):
    """Keeps its answers by the user agent's key, since matching costs far more than a click may."""

    def start(self, resources: Resources) -> Step:
        known, answers = np.zeros(_CACHE_SLOTS, np.int64), np.zeros(_CACHE_SLOTS, np.bool_)

        def find(columns: Columns) -> Mask:
            agents = columns.sent_keys[AGENT]
            slots = agents >> 8 & _CACHE_SLOTS - 1
            declared: Mask = answers[slots]
            if len(unknown := np.flatnonzero(known[slots] != agents)):
                _, first, inverse = np.unique(agents[unknown], return_index=True, return_inverse=True)
                rows = unknown[first]
                found = name_robots(columns.frame.get_column("user_agent")[rows]).to_numpy()
                declared[unknown] = found[inverse]
                known[slots[rows]], answers[slots[rows]] = agents[rows], found
            return declared

        return find if resources.settings.rules.crawlers else lambda _: None


@rule(
    _Robots(COLUMNS),
    basis=Basis.CRAWLER,
    entity="address",
    needs=("user_agent",),
    summary="The user agent names a crawler, a script or a headless browser",
    text="The user agent declares itself a crawler or a script, not a person's browser or app",
)
def declared_crawler(declared: Mask | None) -> Evidence | None:
    return None if declared is None else Evidence(declared)
