"""User agents that say they are robots, by the `crawler-user-agents` list."""

from functools import cache

import numpy as np

from detector.features.columns import AGENT, Columns
from detector.features.evidence import Signal
from detector.rules.breach import Breach

DECLARED_CRAWLER = Signal(
    "declared_crawler",
    "address",
    ("user_agent",),
    "The user agent names a crawler, a script or a headless browser",
    "The user agent declares itself a crawler or a script, not a person's browser or app",
)

# On the list, but also sent on a person's behalf: by apps' HTTP libraries, in-app browsers and CDNs.
_ALSO_PEOPLE = {
    *("okhttp", "HttpUrlConnection", "^Apache-HttpClient", "Amazon CloudFront", "MetaIAB Facebook"),
    *("WhatsApp", "Viber", "Sogou", "Sonic", "Hatena", "Mastodon", "Goodreads", "Podimo", "Fluid", "Devin"),
    *("Feedly", "outbrain", "Magellan", r"mail\.ru", r"Daum\/", r"Tumblr\/", r"Notion\/", r"PayPal\/"),
    *(r"upday\/", r"Bluesky\/", r"Valve\/Steam", r"^Silk\/", r"Code\/1\.", r"Trae\/", r"Asana\/", "GoPay"),
}
# What tells the robots among those apart.
_ONLY_ROBOTS = (r"^WhatsApp/", r"Sogou.*[sS]pider", r"\+https?://", r"^Feedly/")

_CACHE_SLOTS = 1 << 18


@cache
def _pattern() -> str:
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA

    listed = (crawler["pattern"] for crawler in CRAWLER_USER_AGENTS_DATA)
    return "|".join([*(pattern for pattern in listed if pattern not in _ALSO_PEOPLE), *_ONLY_ROBOTS])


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
            answers = agents.str.contains(_pattern()).fill_null(False).to_numpy()
            declared[unknown] = answers[inverse]
            self._keys[slots[rows]], self._answers[slots[rows]] = keys[rows], answers
        return Breach(DECLARED_CRAWLER, declared, 1.0, 0.0)
