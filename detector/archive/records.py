"""What reviews and decisions leave in an archive: JSON records with their format's version, and tables."""

from typing import TypeVar

import msgspec
import polars as pl

from detector.archive.store import Store
from detector.errors import DetectorError, UsageError

FORMAT = 1


class Record(msgspec.Struct, kw_only=True):
    format: int = FORMAT


Kind = TypeVar("Kind", bound=Record)


def read_record(store: Store, name: str, kind: type[Kind]) -> Kind | None:
    """None if there is no such file."""
    try:
        content = store.read(name)
        if msgspec.json.decode(content, type=Record).format > FORMAT:
            raise UsageError(f"{store.location(name)}: it was written by a newer release. Upgrade")
        return msgspec.json.decode(content, type=kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise DetectorError(f"{store.location(name)}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise DetectorError(f"{store.location(name)}: damaged ({error}). Restore it from a backup") from None


def table_location(store: Store, name: str, mend: str) -> str:
    """That of a Parquet file, once it is seen to be whole."""
    location = store.location(name)
    try:
        pl.scan_parquet(location, glob=False).collect_schema()
    except (OSError, pl.exceptions.ComputeError):
        raise DetectorError(f"{location}: cannot read it. Restore it from a backup, or {mend}") from None
    return location


def encoded(record: Record) -> bytes:
    return msgspec.json.encode(record) + b"\n"
