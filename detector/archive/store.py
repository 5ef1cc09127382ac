"""Where the archive's files live. It asks no more of a disk than an object store offers: no lock, no append.

Names are relative, with `/` between their parts. Methods raise `OSError`, and may run on several threads.
"""

import os
import secrets
from contextlib import suppress
from pathlib import Path

STAGED = "_staged"
"""Holds what is being written. Spark and Hive pass over a name that starts with `_`."""

_OWNERS_FOLDER, OWNERS_FILE = 0o700, 0o600


class Store:
    """A folder that only its owner can read. What is written appears whole, and survives a power cut."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def make(self, folder: str) -> None:
        """Create the root with a first folder in it."""
        self.root.mkdir(_OWNERS_FOLDER, parents=True, exist_ok=True)
        # A mounted volume may be another's. What is put in it is still ours alone.
        with suppress(PermissionError):
            self.root.chmod(_OWNERS_FOLDER)
        self._make_folders(self.root / folder)

    def location(self, name: str) -> str:
        """For Polars, DuckDB or Spark to read."""
        return str(self.root / name)

    def names_in(self, folder: str) -> list[str]:
        """Sorted, and without the folder's own name. Empty if there is no such folder."""
        try:
            return sorted(path.name for path in (self.root / folder).iterdir())
        except FileNotFoundError:
            return []

    def written_us(self, name: str) -> int:
        return (self.root / name).stat().st_mtime_ns // 1000

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def stage(self, content: bytes | memoryview) -> str:
        """Write a file under `STAGED`, and give its name."""
        name = f"{STAGED}/{secrets.token_hex(8)}"
        path = self.root / name
        self._make_folders(path.parent)
        try:
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, OWNERS_FILE), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _sync(path.parent)
        except BaseException:
            self.delete(name)
            raise
        return name

    def create(self, name: str, content: bytes) -> bool:
        """False if the name is taken. Of several writers that try at once, one succeeds."""
        path = self.root / name
        self._make_folders(path.parent)
        staged = self.stage(content)
        try:
            os.link(self.root / staged, path)
        except FileExistsError:
            return False
        finally:
            self.delete(staged)
        _sync(path.parent)
        return True

    def write(self, name: str, content: bytes) -> None:
        """Create or replace."""
        self.move(self.stage(content), name)

    def move(self, name: str, new_name: str) -> None:
        """Does nothing if `name` is gone, as it is once another process has moved it."""
        source, path = self.root / name, self.root / new_name
        while source.exists():
            # The folder may be deleted as empty at this very moment.
            with suppress(FileNotFoundError):
                self._make_folders(path.parent)
                source.replace(path)
                _sync(path.parent)

    def delete(self, name: str) -> None:
        """Its folder goes too if that leaves it empty, unless it lies directly under the root."""
        path = self.root / name
        path.unlink(missing_ok=True)
        if self.root not in (path.parent, path.parent.parent):
            with suppress(OSError):
                path.parent.rmdir()

    def _make_folders(self, folder: Path) -> None:
        if folder != self.root and not folder.is_dir():
            self._make_folders(folder.parent)
            folder.mkdir(_OWNERS_FOLDER, exist_ok=True)
            _sync(folder.parent)


def _sync(folder: Path) -> None:
    """A new name is on disk only once its folder is. Windows cannot open a folder, and does not need to."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
