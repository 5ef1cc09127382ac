"""Threads that work one step ahead of each other, and how they are called off."""

import queue
import threading
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")

_CHECK_SECONDS = 0.2


class CalledOff(Exception):
    """The work that a thread was doing is no longer wanted."""


class Stage(Generic[Item]):
    """Runs an iterator on a thread of its own, until it ends or `called_off` is set."""

    def __init__(self, name: str, items: Iterator[Item], called_off: threading.Event, ahead: int = 1) -> None:
        self.finished = False
        self._called_off = called_off
        self._queue: queue.Queue[Item | BaseException] = queue.Queue(ahead)
        self._thread = threading.Thread(target=self._work, args=(items,), name=name, daemon=True)
        self._thread.start()

    def get(self, timeout: float) -> Item | None:
        """The next item, or None if none came in time. Raises what the stage raised."""
        try:
            item = self._queue.get(not self.finished, timeout)
        except queue.Empty:
            return None
        if not isinstance(item, BaseException):
            return item
        self.finished = True
        if isinstance(item, StopIteration):
            return None
        raise item

    def __iter__(self) -> Iterator[Item]:
        while not self.finished:
            if self._called_off.is_set():
                raise CalledOff
            if (item := self.get(_CHECK_SECONDS)) is not None:
                yield item

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def _work(self, items: Iterator[Item]) -> None:
        try:
            while self._put(next(items)):
                pass
        except BaseException as error:  # StopIteration too
            self._put(error)

    def _put(self, item: Item | BaseException) -> bool:
        while not self._called_off.is_set():
            try:
                self._queue.put(item, timeout=_CHECK_SECONDS)
            except queue.Full:
                continue
            return True
        return False
