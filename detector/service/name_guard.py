"""Nothing is published until the clicks show that each name in the privacy settings hides something."""

import logging
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from hashlib import sha256

from detector.events.batch import IS_READABLE, ClickBatch
from detector.kafka.merge import Decode
from detector.kafka.reader import read_to_end, sample
from detector.messages.hidden_names import HiddenNames
from detector.monitoring.health import Health
from detector.service.feed import Step
from detector.settings import Settings

log = logging.getLogger(__name__)

_LATEST_RECORDS = 2000
_MOST_RECORDS = 1_000_000
# A field that one click in a hundred carries is missed by this many once in 20,000 starts.
_ENOUGH_CLICKS = 1000
_GRACE_SECONDS = 30
_RETRY_SECONDS = 1
_DIGEST_DIGITS = 8
_MOST_CONFIRMED = 300  # a broker keeps 4,096 bytes beside an offset


class NameGuard:
    """`confirmed` is committed with the offsets, so that a restart need not meet a rare field again."""

    def __init__(
        self, settings: Settings, decode: Decode, health: Health, committed: Collection[str], patient: bool
    ) -> None:
        """`committed` is what the partitions' last holders confirmed. If `patient`, more clicks may come."""
        self._kafka, self._decode, self._health = settings.kafka, decode, health
        self._grace_seconds = _GRACE_SECONDS if patient else 0
        self._names = HiddenNames(settings)
        self._digests = {
            name: sha256(name.encode()).hexdigest()[:_DIGEST_DIGITS] for name in self._names.unseen
        }
        seen_before = set(" ".join(committed).split())
        for name, digest in self._digests.items():
            if digest in seen_before:
                del self._names.unseen[name]

    @property
    def confirmed(self) -> str:
        """Stands for the names that have been seen."""
        seen = [digest for name, digest in self._digests.items() if name not in self._names.unseen]
        return " ".join(seen[:_MOST_CONFIRMED])

    def admitted(self, steps: Iterable[Step]) -> Iterator[Step]:
        """The same steps. Blocks at the first, or for an empty topic at the first click, and may raise."""
        for number, step in enumerate(steps):
            if self._names.unseen and (not number or _has_clicks(step)):
                self._check([step.clicks.batch] if step.clicks else [])
            yield step

    def _check(self, at_hand: list[ClickBatch]) -> None:
        names, topic = self._names, self._kafka.input_topic
        deadline = time.monotonic() + self._grace_seconds
        names.search(at_hand)
        searched, waiting = names.clicks, False
        while names.unseen:
            names.search(self._latest())
            names.clicks = 0  # the topic holds those searched so far, and none is to count twice
            names.search(self._earliest())
            names.clicks = searched = max(searched, names.clicks)
            if not (names.unseen and 0 < searched < _ENOUGH_CLICKS and time.monotonic() < deadline):
                break
            if not waiting:
                waiting, missing = True, ", ".join(name for _, name in names.unseen.values())
                log.warning("Publishing nothing until a click shows the fields to hide: %s", missing)
            time.sleep(_RETRY_SECONDS)
        names.require(topic)

    def _latest(self) -> Iterator[ClickBatch]:
        if len(records := sample(self._kafka, self._kafka.input_topic, _LATEST_RECORDS)):
            yield self._decode(records)

    def _earliest(self) -> Iterator[ClickBatch]:
        left = _MOST_RECORDS
        with closing(read_to_end(self._kafka, self._kafka.input_topic)) as topic:  # type: ignore[type-var]
            for records in topic:
                self._health.beat()
                yield self._decode(records)
                if (left := left - len(records)) <= 0:
                    return


def _has_clicks(step: Step) -> bool:
    return step.clicks is not None and bool(step.clicks.frame.select(IS_READABLE.any()).item())
