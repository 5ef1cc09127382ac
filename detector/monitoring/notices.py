"""Log lines for what the engine, which does no I/O, can only put in its status."""

import logging
from collections.abc import Callable

from detector.engine.verdicts import Status
from detector.state.click_ids import short_horizon_notice
from detector.state.watermark import misdated_notice

log = logging.getLogger(__name__)

_QUIET_SECONDS = 3600


class Notices:
    """Says each thing when it begins, and then at most once an hour while it lasts."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._quiet_until: dict[str, float] = {}
        self._unsaid_misdated = 0

    def compare(self, before: Status | None, status: Status) -> None:
        misdated = status.misdated_clicks - (before.misdated_clicks if before else 0)
        self._unsaid_misdated += max(0, misdated)
        if misdated > 0 and self._is_due("misdated"):
            notice = misdated_notice(self._unsaid_misdated, status.misdated_by_seconds)
            log.warning("%s They did not move the stream's clock", notice)
            self._unsaid_misdated = 0
        if status.forgotten_ids > (before.forgotten_ids if before else 0) and self._is_due("forgotten"):
            log.warning("%s", short_horizon_notice(status.repeat_horizon_seconds or 0))

    def _is_due(self, subject: str) -> bool:
        now = self._clock()
        if due := now >= self._quiet_until.get(subject, now):
            self._quiet_until[subject] = now + _QUIET_SECONDS
        return due
