"""Reloading the allow and deny lists when one of their files changes."""

import logging
import time

from detector.errors import UsageError
from detector.monitoring import catalogue
from detector.monitoring.metrics import Metrics
from detector.settings import Settings
from detector.signals.rules.lists import Lists, load_lists

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.5


class WatchedLists:
    """The last lists that could be read. A broken file is an error at the start, and only reported later."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._paths, self._metrics = settings, settings.rules.lists, metrics
        self._seen = self._loaded = self._stamp()
        self._next_check = 0.0
        self.current: Lists | None = load_lists(settings)

    def refresh(self) -> None:
        if not self._paths or time.monotonic() < self._next_check:
            return
        self._next_check = time.monotonic() + _CHECK_SECONDS
        before, self._seen = self._seen, self._stamp()
        # A file that is still being written can be valid, and miss entries: wait until it is at rest.
        if self._seen != before or self._seen == self._loaded:
            return
        self._loaded = self._seen
        try:
            self.current = load_lists(self._settings)
            log.info("Reloaded the lists from %s", ", ".join(map(str, self._paths)))
        except UsageError as error:
            self._metrics.count(catalogue.LIST_FAILURES)
            log.error("%s. The lists from before stay in force", error)

    def _stamp(self) -> list[tuple[int, ...]] | None:
        try:
            stats = [path.stat() for path in self._paths]
        except OSError:
            return None
        return [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
