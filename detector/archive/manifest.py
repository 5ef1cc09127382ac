"""The list of an archive's files. Writers change it without a lock, and may be killed or frozen anywhere.

    1. write data files under _staged/, where no reader looks
    2. create the next numbered manifest, which only one writer can: this is the commit
    3. delete the files that it retires, and move those that it adds into place

Every writer does step 3 for the latest manifest before it makes another, so a dead one's is finished for it.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec.structs import replace

from detector.archive.cut import Cut, Table
from detector.archive.store import STAGED, Store
from detector.errors import DetectorError, UsageError

FORMAT = 1
MANIFESTS = "_manifests"

# A folder that changes while it is listed must still show one of them.
_KEPT_MANIFESTS = 8


class DataFile(msgspec.Struct, frozen=True):
    path: str
    table: Table
    rows: int
    first_us: int
    last_us: int
    """The least and the greatest `timestamp`."""
    written_us: int
    """By the wall clock, when the last of its rows came into the archive."""

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def staged(self) -> str:
        """Its name until it is moved into place."""
        return f"{STAGED}/{self.path.rpartition('/')[2].removesuffix('.parquet')}"


class Hidden(msgspec.Struct, frozen=True):
    """What an archive was made to hide, which stays the same for its life."""

    fields: dict[str, Literal["dropped", "hashed"]] = {}
    """Those of its columns that are hidden."""
    drop_fields: tuple[str, ...] = ()
    hash_fields: tuple[str, ...] = ()
    key_check: str | None = None
    """Tells whether a hash key is the same one."""


class Manifest(msgspec.Struct, frozen=True):
    format: int = FORMAT
    number: int = 0
    hidden: Hidden = Hidden()
    cut: Cut = Cut()
    files: tuple[DataFile, ...] = ()
    retired: tuple[str, ...] = ()
    """The paths that the manifest before this one was the last to list."""


class _Format(msgspec.Struct):
    format: int


def latest_manifest(store: Store) -> Manifest | None:
    while names := _names(store):
        with suppress(FileNotFoundError):
            return _decoded(store, names[-1])
    return None


def start_manifests(store: Store, hidden: Hidden) -> Manifest:
    """The latest manifest, which is a first one if there was none."""
    while not (latest := latest_manifest(store)):
        store.make(MANIFESTS)
        _create(store, Manifest(hidden=hidden))
    return latest


def commit(store: Store, change: Callable[[Manifest], Manifest | None]) -> Manifest:
    """Apply `change` to the latest manifest until it gives None, and give the manifest for which it did.

    So `change` must give None once it has taken effect, and also where it no longer can. The caller tells
    which from the result. A successful `create` proves nothing: a writer that was frozen may have taken a
    number that was long since used and deleted.
    """
    while changed := change(latest := finish_commit(store)):
        retired = {file.path for file in latest.files} - {file.path for file in changed.files}
        # Deleting first leaves room for the next manifest on a full disk.
        for name in _names(store)[: 1 - _KEPT_MANIFESTS]:
            store.delete(name)
        _create(store, replace(changed, number=latest.number + 1, retired=tuple(sorted(retired))))
    return latest


def discard(store: Store, staged: Collection[DataFile]) -> None:
    """Delete those of these files that no manifest has listed."""
    if left := {file.staged for file in staged} & staged_names(store):
        finish_commit(store)
        for name in left:
            store.delete(name)


def staged_names(store: Store) -> set[str]:
    return {f"{STAGED}/{name}" for name in store.names_in(STAGED)}


def finish_commit(store: Store) -> Manifest:
    """The latest manifest, with its files in place."""
    if not (latest := latest_manifest(store)):
        raise FileNotFoundError(f"{store.location(MANIFESTS)} is gone")
    # In this order, one who reads the folder directly never meets a row twice.
    for path in latest.retired:
        store.delete(path)
    if waiting := staged_names(store):
        for file in latest.files:
            if file.staged in waiting:
                store.move(file.staged, file.path)
    return latest


def _create(store: Store, manifest: Manifest) -> None:
    store.create(f"{MANIFESTS}/{manifest.number:012}.json", msgspec.json.encode(manifest))


def _names(store: Store) -> list[str]:
    names = store.names_in(MANIFESTS)
    return [f"{MANIFESTS}/{name}" for name in names if name.removesuffix(".json").isdecimal()]


def _decoded(store: Store, name: str) -> Manifest:
    content = store.read(name)
    try:
        if msgspec.json.decode(content, type=_Format).format > FORMAT:
            raise UsageError(f"{store.root}: the archive was written by a newer release. Upgrade")
        return msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise DetectorError(
            f"{store.location(name)}: damaged ({error}). Restore the archive from a backup"
        ) from None
