"""Reviews and overturns of one archive take turns, since each reads what the last one wrote.

Writers of clicks, and whatever only reads, take none.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from detector.archive.reading import Archive
from detector.archive.store import OWNERS_FILE
from detector.errors import DetectorError

_LOCK = "_lock"


@contextmanager
def taking_turn(root: Path) -> Iterator[None]:
    """Waits as long as another has its turn. The system ends the turn of a process that is killed."""
    # Opening the archive first refuses any other folder.
    path = Archive(root).store.location(_LOCK)
    lock = FileLock(path, mode=OWNERS_FILE, preserve_lock_file=True)
    try:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"{root}: waiting for another review or overturn of it to end", file=sys.stderr)
            lock.acquire()
    except OSError as error:
        raise DetectorError(
            f"{path}: cannot lock the archive ({error.strerror}). Reviews and overturns need to write to it; "
            "`review --dry-run` does not"
        ) from None
    try:
        yield
    finally:
        lock.release()
