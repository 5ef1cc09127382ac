"""Threads that work a few steps ahead of each other, and how they are cancelled."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Item = TypeVar("Item")

_CHECK_SECONDS = 0.2


class Cancelled(Exception):
    """The work that a thread was doing is no longer wanted."""


class Stage(Generic[Item]):
    """Runs an iterator on a thread of its own, until it ends or `cancelled` is set.

    After each item, `ahead(item)` says how many may wait unread when work on the next begins.
    """

    def __init__(
        self, name: str, items: Iterator[Item], cancelled: threading.Event, ahead: Callable[[Item], int]
    ) -> None:
        self.finished = False
        self._cancelled, self._ahead = cancelled, ahead
        self._waiting: deque[Item | BaseException] = deque()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, args=(items,), name=name, daemon=True)
        self._thread.start()

    def get(self, timeout: float) -> Item | None:
        """The next item, or None if none came in time. Raises what the stage raised."""
        with self._changed:
            if self.finished or not self._changed.wait_for(lambda: self._waiting, timeout):
                return None
            item = self._waiting.popleft()
            self._changed.notify()
        if not isinstance(item, BaseException):
            return item
        self.finished = True
        if isinstance(item, StopIteration):
            return None
        raise item

    def __iter__(self) -> Iterator[Item]:
        while not self.finished:
            if self._cancelled.is_set():
                raise Cancelled
            if (item := self.get(_CHECK_SECONDS)) is not None:
                yield item

    def join(self, timeout: float | None) -> None:
        with self._changed:
            self._changed.notify()  # so that a cancelled stage sees it now
        self._thread.join(timeout)

    def _work(self, items: Iterator[Item]) -> None:
        try:
            while not self._cancelled.is_set():
                self._put(item := next(items))
                self._wait_for_room(self._ahead(item))
        except BaseException as error:  # StopIteration too
            self._put(error)

    def _put(self, item: Item | BaseException) -> None:
        with self._changed:
            self._waiting.append(item)
            self._changed.notify()

    def _wait_for_room(self, ahead: int) -> None:
        with self._changed:
            while len(self._waiting) > ahead and not self._cancelled.is_set():
                self._changed.wait(_CHECK_SECONDS)


@contextmanager
def prefetched(items: Iterable[Item], count: int) -> Iterator[Iterator[Item]]:
    """The same items and errors, made up to `count` ahead on a thread that ends with the block."""
    cancelled = threading.Event()
    stage = Stage("prefetch", iter(items), cancelled, lambda _: count - 1)
    try:
        yield iter(stage)
    finally:
        cancelled.set()
        stage.join(None)
