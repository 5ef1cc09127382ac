"""Judged batches that wait on disk for the review's outcome."""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import polars as pl

from detector.engine.verdicts import Reason, Verdicts
from detector.events.batch import ClickBatch, batch_of

_BULKY = ("user_agent", "referrer")

_decode_reasons = msgspec.msgpack.Decoder(list[list[Reason]]).decode


class Spool:
    """Gives back what was added, in order and without incidents. Only this process reads its file."""

    def __init__(self, path: Path, *, events: bool, bulky: bool = False) -> None:
        """Without `events` a batch comes back with none, and then with `_BULKY` only if `bulky`."""
        self._dropped = () if bulky else _BULKY
        self._path, self._events, self._batches = path, events, 0
        path.touch()

    def add(self, batch: ClickBatch, verdicts: Verdicts) -> None:
        frame = batch.frame_with_events() if self._events else batch.frame.drop(self._dropped, strict=False)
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
                yield batch_of(pl.read_ipc(table)), verdicts
