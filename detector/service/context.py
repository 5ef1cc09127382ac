"""What a worker keeps from one assignment to the next."""

import logging
import threading
from dataclasses import dataclass, field

from detector.api import new_engine
from detector.archive.store import Store
from detector.engine.core import Engine
from detector.kafka.topics import Offsets
from detector.monitoring import catalogue
from detector.monitoring.metrics import Metrics
from detector.notifications import Notifier
from detector.service.lists import WatchedLists
from detector.service.snapshots import Timer
from detector.service.transaction_size import TransactionSizer
from detector.settings import Settings

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Context:
    settings: Settings
    metrics: Metrics
    lists: WatchedLists
    sizer: TransactionSizer
    snapshot_timer: Timer
    notifier: Notifier
    archive: Store | None
    stop: threading.Event = field(default_factory=threading.Event)
    exit_at: Offsets | None = None
    """With --exit-at-end, where the input ended when the worker started."""
    recreated: bool = False
    """Whether the topic was seen to be recreated, and nothing has been committed since."""
    admitted: bool = False
    """Whether the broker has ever let this worker commit. From then on a refusal is waited out."""
    failures: int = 0
    """Times that the worker has had to start over since its last commit."""
    size_divisor: int = 1
    """Grows when the broker refuses a batch, which happens only where its size limit may not be read."""

    def blank_engine(self) -> Engine:
        """Without lists: the worker holds the last good ones, and the file may be broken just now."""
        rules = self.settings.rules.model_copy(update={"lists": None})
        return new_engine(self.settings.model_copy(update={"rules": rules}))

    def report_gap(self, message: str) -> None:
        self.metrics.count(catalogue.INPUT_GAPS)
        log.error("%s", message)
