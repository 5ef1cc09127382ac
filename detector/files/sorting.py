"""Batches put in event-time order, by way of the disk where they do not fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from detector.events.batch import IS_READABLE, ClickBatch, batch_of

RUN_BYTES = 2**27
PIECES_PER_RUN = 64
BATCH_ROWS = 2**16

_KEY = ["sort.time", "row"]


def in_time_order(batches: Iterable[ClickBatch], scratch: Callable[[], Path]) -> Iterator[ClickBatch]:
    """Ties keep their order. Records that are no clicks come first."""
    for frame in _sorted_frames(map(_with_key_and_event, batches), scratch):
        for part in frame.iter_slices(BATCH_ROWS):
            yield batch_of(part.drop(_KEY[0]))


def _with_key_and_event(batch: ClickBatch) -> pl.DataFrame:
    time = pl.when(IS_READABLE).then("timestamp").otherwise(np.iinfo(np.int64).min).alias(_KEY[0])
    return batch.frame_with_events().with_columns(time)


def _sorted_frames(frames: Iterable[pl.DataFrame], scratch: Callable[[], Path]) -> Iterator[pl.DataFrame]:
    run: list[pl.DataFrame] = []
    pieces: list[tuple[tuple[int, int], Path]] = []
    size = 0.0
    for frame in frames:
        run.append(frame)
        size += frame.estimated_size() + 16 * frame.width * frame.height
        if size >= RUN_BYTES:
            _spill(run, pieces, scratch())
            size = 0
    if not pieces:
        yield from [pl.concat(run).sort(_KEY)] if run else []
        return
    _spill(run, pieces, scratch())
    yield from _merged(sorted(pieces))


def _spill(run: list[pl.DataFrame], pieces: list[tuple[tuple[int, int], Path]], folder: Path) -> None:
    """Empty `run` into sorted pieces on disk, each listed with its first key."""
    if not run:
        return
    frame = pl.concat(run).sort(_KEY)
    run.clear()
    for piece in frame.iter_slices(frame.height // PIECES_PER_RUN + 1):
        path = folder / f"piece-{len(pieces)}.arrow"
        piece.write_ipc(path, compression="lz4", compat_level=pl.CompatLevel.oldest())
        pieces.append((piece.select(_KEY).row(0), path))


def _merged(pieces: list[tuple[tuple[int, int], Path]]) -> Iterator[pl.DataFrame]:
    """Read pieces in order of their first keys. All that lies before the next one's is then complete."""
    held: list[pl.DataFrame] = []
    step = max(PIECES_PER_RUN // 4, len(pieces) // PIECES_PER_RUN, 1)
    for first in range(0, len(pieces), step):
        for _, path in pieces[first : first + step]:
            held.append(pl.read_ipc(path.read_bytes()))
            path.unlink()
        if first + step >= len(pieces):
            yield pl.concat(held).sort(_KEY)
            return
        counts = [_rows_before(piece, *pieces[first + step][0]) for piece in held]
        yield pl.concat(piece[:count] for piece, count in zip(held, counts, strict=True)).sort(_KEY)
        held = [piece[count:] for piece, count in zip(held, counts, strict=True) if count < piece.height]


def _rows_before(piece: pl.DataFrame, time: int, row: int) -> int:
    times, rows = (piece[key].to_numpy() for key in _KEY)
    return int(np.count_nonzero((times < time) | ((times == time) & (rows < row))))
