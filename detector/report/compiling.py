"""A word on why the first run is slow."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

NOTICE = (
    "Compiling the detector for this machine, which takes up to half a minute. "
    "The result is kept, so later runs start at once."
)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, say: Callable[[str], object]) -> None:
        self._say = say
        self._said = False

    def on_start(self, _: object) -> None:
        if not self._said:
            self._said = True
            self._say(NOTICE)

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def compile_notice(
    say: Callable[[str], object] = lambda text: print(text, file=sys.stderr),
) -> Iterator[None]:
    """Within the block, say once, from any thread, that a kernel was not in the cache."""
    with event.install_listener("numba:compile", _FirstCompilation(say)):
        yield
