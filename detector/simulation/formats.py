"""Simulated frames as they are sent: JSON values, or a CSV, JSON Lines or Parquet file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Literal

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source

from detector.errors import UsageError
from detector.events.batch import REVIEW_FIELDS, SCHEMA, TIME_FIELDS, ClickBatch
from detector.simulation.render import COLUMNS

Format = Literal["csv", "jsonl", "parquet"]
Times = Literal["iso", "epoch"]

_ENDINGS: dict[str, Format] = {
    ".csv": "csv",
    ".csv.gz": "csv",
    ".jsonl": "jsonl",
    ".jsonl.gz": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
_SPOOL_MEMORY_BYTES = 2**23
_TIMES = cs.by_name(TIME_FIELDS, require_all=False)
_AS_DATETIMES = _TIMES.cast(pl.Datetime("us", "UTC"))


def with_times(frame: pl.DataFrame, times: Times) -> pl.DataFrame:
    """Times as ISO 8601 text or as epoch milliseconds."""
    if times == "epoch":
        return frame.with_columns(_TIMES // 1000)
    return frame.with_columns(_AS_DATETIMES.dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"))


def json_values(frame: pl.DataFrame, times: Times = "epoch") -> list[bytes]:
    """Each click as one JSON object."""
    return with_times(frame, times).write_ndjson().encode().splitlines()


def as_batch(frame: pl.DataFrame) -> ClickBatch:
    """A simulated frame as the engine, the review and the message writers take it. Its labels stay in it."""
    absent = (pl.lit(None, SCHEMA[name]).alias(name) for name in REVIEW_FIELDS if name not in frame.columns)
    return ClickBatch(
        frame.with_columns(*absent, rejection=pl.lit(None, pl.String), skipped=False),
        lambda rows: json_values(frame[rows], "iso"),
    )


def as_conversions(frame: pl.DataFrame) -> pl.DataFrame:
    """Simulated conversions as the review takes them."""
    return frame.with_columns(rejection=pl.lit(None, pl.String))


def format_of(path: Path, option: str = "--out", otherwise: Format | None = None) -> Format:
    """The format that a file's name calls for."""
    for ending, form in _ENDINGS.items():
        if path.name.lower().endswith(ending):
            return form
    if otherwise:
        return otherwise
    raise UsageError(f"{option} {path}: end the name in one of {', '.join(_ENDINGS)}, or give --format")


class Spool:
    """Frames put by, on disk once they are many, to be written after another file."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        self._sizes: list[int] = []
        self.rows = 0

    def add(self, frame: pl.DataFrame) -> None:
        self._sizes.append(self._file.write(frame.write_ipc(None).getvalue()))
        self.rows += frame.height

    def __iter__(self) -> Iterator[pl.DataFrame]:
        self._file.seek(0)
        return (pl.read_ipc(self._file.read(size)) for size in self._sizes)

    def close(self) -> None:
        self._file.close()


def write_stream(
    frames: Iterable[pl.DataFrame],
    file: IO[bytes],
    form: Format,
    times: Times | None = None,
    columns: pl.Schema = COLUMNS,
) -> None:
    """Unless `times` says otherwise, CSV gets ISO times, JSON epoch milliseconds and Parquet its own type."""
    empty = pl.DataFrame(schema=columns)
    if form == "parquet":
        _write_parquet(frames, file, times, empty)
        return
    if form == "csv":
        file.write(empty.write_csv().encode())
    for frame in frames:
        if form == "csv":
            file.write(with_times(frame, times or "iso").write_csv(include_header=False).encode())
        else:
            file.write(with_times(frame, times or "epoch").write_ndjson().encode())
        file.flush()


def _write_parquet(
    frames: Iterable[pl.DataFrame], file: IO[bytes], times: Times | None, empty: pl.DataFrame
) -> None:
    def typed(frame: pl.DataFrame) -> pl.DataFrame:
        return with_times(frame, times) if times else frame.with_columns(_AS_DATETIMES)

    try:
        register_io_source(lambda *_: map(typed, frames), schema=typed(empty).schema).sink_parquet(file)
    except pl.exceptions.ComputeError as error:  # how Polars reports a failed write
        raise OSError(str(error).rpartition("IO error: ")[2]) from None
