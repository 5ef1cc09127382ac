"""Judged batches that wait on disk for the review's outcome."""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.verdicts import Reason, Verdicts
from detector.events.batch import ClickBatch

_EVENT = "spool.event"
_BULKY = ("user_agent", "referrer")

_decode_reasons = msgspec.msgpack.Decoder(list[list[Reason]]).decode


class Spool:
    """Gives back what was added, in order and without incidents. Only this process reads its file."""

    def __init__(self, path: Path, *, events: bool) -> None:
        """Without `events`, a batch comes back with none, and without its user agents and referrers."""
        self._path, self._events, self._batches = path, events, 0
        path.touch()

    def add(self, batch: ClickBatch, verdicts: Verdicts) -> None:
        frame = batch.frame
        if self._events:
            frame = frame.with_columns(pl.Series(_EVENT, batch.events(np.arange(len(frame))), pl.Binary))
        else:
            frame = frame.drop(_BULKY, strict=False)
        # The older layout copies just the batch's own text, not the buffers that it shares with others.
        table = frame.write_ipc(None, compression="lz4", compat_level=pl.CompatLevel.oldest())
        # Pickle would take a Python call for each reason.
        reasons = msgspec.msgpack.encode(verdicts.flags.reasons)
        rest = replace(verdicts, flags=replace(verdicts.flags, reasons=[]), incidents=[])
        with self._path.open("ab") as file:
            pickle.dump((table.getvalue(), reasons, rest), file)
        self._batches += 1

    def __iter__(self) -> Iterator[tuple[ClickBatch, Verdicts]]:
        with self._path.open("rb") as file:
            for _ in range(self._batches):
                table, reasons, verdicts = pickle.load(file)
                verdicts.flags.reasons.extend(_decode_reasons(reasons))
                frame = pl.read_ipc(table)
                yield ClickBatch(frame.drop(_EVENT, strict=False), partial(_events, frame)), verdicts


def _events(frame: pl.DataFrame, rows: NDArray[np.int64]) -> list[bytes]:
    return frame[_EVENT].gather(rows).to_list()
