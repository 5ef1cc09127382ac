"""A new group commits nothing until its clicks prove readable, so a wrong mapping costs none of them."""

import logging
import time
from collections import Counter
from collections.abc import Callable

import numpy as np

from detector.errors import UsageError
from detector.service.judging import Outcome

log = logging.getLogger(__name__)

NEARLY_ALL = 0.95
FEWEST_RECORDS = 20
_MOST_RECORDS = 10_000
_MOST_BYTES = 32 << 20
_GRACE_SECONDS = 3
_ALERT_SECONDS = 60


class ParseFailureGuard:
    def __init__(self, topic: str, proven: bool, diagnose: Callable[[list[bytes]], str | None]) -> None:
        self.proven = proven
        self._topic, self._diagnose = topic, diagnose
        self._examples: list[bytes] = []
        self._causes: Counter[str] = Counter()
        self._readable = self._held_bytes = 0
        self._since: float | None = None
        self._next_alert = 0.0

    def observe(self, outcome: Outcome) -> None:
        if outcome.counted:
            self._readable += int(np.count_nonzero(outcome.counted.verdicts.readable))
        if outcome.dead_letters:
            self._causes.update(letter.cause.partition(": ")[0] for letter in outcome.dead_letters)
            self._examples = [
                (letter.schema_id or b"") + (letter.value or b"")
                for letter in outcome.dead_letters[:FEWEST_RECORDS]
            ]
            self._held_bytes += sum(len(letter.value or b"") for letter in outcome.dead_letters)
            self._since = self._since or time.monotonic()

    def allows_commit(self, last_chance: bool) -> bool:
        """False while there is too little to go by. Raises where a new group rejects nearly everything."""
        rejected = self._causes.total()
        seen = rejected + self._readable
        if not self._since or rejected < NEARLY_ALL * seen:
            self.proven |= self._readable > 0
            self._start_over()
            return True
        waited = time.monotonic() - self._since > _GRACE_SECONDS
        if not self.proven and not (
            last_chance or waited or seen >= _MOST_RECORDS or self._held_bytes > _MOST_BYTES
        ):
            return False
        if seen >= FEWEST_RECORDS:
            summary = f"{self._topic}: {rejected:,} of {seen:,} records are no readable clicks"
            cause = self._causes.most_common(1)[0][0]
            if not self.proven:
                why = (
                    self._diagnose(self._examples) or f"{cause}. `detector check` shows how records are read"
                )
                raise UsageError(f"{summary}, so they stay uncommitted: {why}")
            if time.monotonic() >= self._next_alert:
                self._next_alert = time.monotonic() + _ALERT_SECONDS
                log.error("%s, and go to the dead-letter topic. The commonest cause: %s", summary, cause)
            self._start_over()
        return True

    def _start_over(self) -> None:
        self._causes.clear()
        self._readable = self._held_bytes = 0
        self._since = None
