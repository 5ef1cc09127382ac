"""How much one transaction may carry, so that it commits in time however slowly the broker takes it."""

import logging
import time

from detector.kafka.topics import FAILOVER_SECONDS
from detector.monitoring import catalogue
from detector.monitoring.metrics import Metrics

log = logging.getLogger(__name__)

_LEAST_BYTES = 16 << 10
_FIRST_BYTES = 1 << 20
_MOST_BYTES = 16 << 20
# A quota lets a burst through and then holds the client back for up to its whole window, 11 s by default.
# A transaction must still end within its timeout after that.
_TARGET_SECONDS = 2
_LONGEST_TIMEOUT_SECONDS = 240  # under the 5 minutes that a group waits for a member's next poll
_NOTICE_SECONDS = 60


class TransactionSizer:
    """It outlives an assignment, so that a transaction that failed is not tried again at the same size."""

    def __init__(self, metrics: Metrics) -> None:
        self.transaction_bytes = _FIRST_BYTES
        self.timeout_seconds = FAILOVER_SECONDS
        self._metrics = metrics
        self._next_notice = 0.0

    def committed(self, size: int, seconds: float) -> None:
        """Aim at what would take the target time, but at most double what has been seen to work."""
        if seconds > _TARGET_SECONDS:
            self._shrink(size, seconds)
        elif seconds < _TARGET_SECONDS / 2:
            self.transaction_bytes = max(self.transaction_bytes, min(2 * size, _MOST_BYTES))

    def failed(self, size: int, seconds: float, throttled: bool) -> None:
        if seconds > _TARGET_SECONDS:
            self._shrink(size, seconds)
        # Totals cannot be divided among transactions, so these need more time as well.
        if throttled and seconds >= self.timeout_seconds:
            self.timeout_seconds = min(2 * self.timeout_seconds, _LONGEST_TIMEOUT_SECONDS)

    def throttled(self, seconds: float) -> None:
        self._metrics.count(catalogue.THROTTLED, seconds)
        if time.monotonic() >= self._next_notice:
            self._next_notice = time.monotonic() + _NOTICE_SECONDS
            log.warning(
                "The broker is throttling the output, so flags come late. "
                "Raise this client's quota, or set kafka.options.compression_type"
            )

    def _shrink(self, size: int, seconds: float) -> None:
        fitting = round(size * _TARGET_SECONDS / seconds)
        self.transaction_bytes = max(_LEAST_BYTES, min(self.transaction_bytes, fitting))
