"""Delivery through Apprise. Each receiver has a thread of its own, so a dead one holds up nothing."""

import logging
import threading
import time
from collections.abc import Callable
from hashlib import sha256
from queue import Full, Queue

from detector.errors import UsageError
from detector.notifications.notices import Notice
from detector.settings import Settings

_PATIENCE_SECONDS = 3.0
_POLL_SECONDS = 0.02
_MOST_WAITING = 1000

_log = logging.getLogger(__name__)


class Receiver:
    def __init__(self, number: int, url: str) -> None:
        import apprise

        # Their log lines may quote a URL, or a receiver's answer.
        for library in ("apprise", "urllib3"):
            logging.getLogger(library).setLevel(logging.CRITICAL + 1)
        # Apprise's own threads would be waited for at exit.
        asset = apprise.AppriseAsset(async_mode=False, service_timeout=0)
        self._apprise = apprise.Apprise(asset=asset)
        if (service := apprise.Apprise.instantiate(url, asset=asset)) is None:
            raise UsageError(
                f"notify.urls: number {number} is no URL that Apprise knows. A webhook is written "
                "jsons://host/path, Slack slack://token/token/token, and e-mail mailtos://user:password@host"
            )
        self._apprise.add(service)
        self.name = f"receiver {number} ({service.service_name})"
        self.key = sha256(self._apprise.urls(privacy=True)[0].encode()).hexdigest()[:16]
        """Tells it from other receivers in later runs, and is made without its secrets."""
        self.asked = self.sent = 0
        self.last_sent = 0.0
        self._queue = Queue[tuple[Notice, Callable[[], None]]](_MOST_WAITING)
        threading.Thread(target=self._deliver, name="notifier", daemon=True).start()

    @property
    def waiting(self) -> int:
        return self._queue.unfinished_tasks

    def send(self, notice: Notice, then: Callable[[], None] = lambda: None) -> None:
        """Never blocks. `then` is called, on another thread, if it is delivered."""
        self.asked += 1
        try:
            self._queue.put_nowait((notice, then))
        except Full:
            _log.warning("A notification was dropped, since %s is far behind", self.name)

    def _deliver(self) -> None:
        while True:
            notice, then = self._queue.get()
            if self._apprise.notify(notice.body, notice.title, "warning", body_format="text"):
                self.sent, self.last_sent = self.sent + 1, time.monotonic()
                then()
            else:
                _log.warning("A notification did not reach %s. Check notify.urls", self.name)
            self._queue.task_done()


class Notifier:
    """It does nothing without `notify.urls`. Making one checks them, and contacts nobody."""

    def __init__(self, settings: Settings) -> None:
        urls = dict.fromkeys(url.get_secret_value() for url in settings.notify.urls)
        self.receivers = [Receiver(number, url) for number, url in enumerate(urls, 1)]

    @property
    def sent(self) -> int:
        return sum(each.sent for each in self.receivers)

    @property
    def failed(self) -> int:
        return max(0, sum(each.asked - each.waiting - each.sent for each in self.receivers))

    def send(self, notice: Notice) -> None:
        """To every receiver. Never blocks."""
        for receiver in self.receivers:
            receiver.send(notice)

    def close(self) -> None:
        """Wait for receivers that are taking their notices, and a few seconds at most for any that is not."""
        began = time.monotonic()
        while any(
            each.waiting and time.monotonic() - max(began, each.last_sent) < _PATIENCE_SECONDS
            for each in self.receivers
        ):
            time.sleep(_POLL_SECONDS)
