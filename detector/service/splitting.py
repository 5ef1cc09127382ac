"""Dividing a judged batch whose messages are too many for one transaction."""

from collections.abc import Iterable
from dataclasses import fields, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.engine.verdicts import Flags, Status, Verdict, Verdicts
from detector.messages.wire import Message
from detector.service.judging import Counted, Outcome
from detector.service.outbox import DeadLetter

_FLAG_OVERHEAD = 64  # its key, headers and framing, roughly
_LETTER_OVERHEAD = 256


def message_bytes(outcome: Outcome) -> int:
    """Roughly what an outcome adds to a transaction."""
    return sum(chain(_sizes(outcome.flags), _sizes(outcome.incidents), _letter_sizes(outcome.dead_letters)))


def split(outcome: Outcome, room: int, before: Status) -> tuple[Outcome, Outcome | None]:
    """The first clicks, whose messages just fill `room`, and the rest if there are any.

    Incidents go with the first part, since a recovery would replay it in silence. `before` is the engine's
    status before the batch, which is the latest that holds for all of the rest.
    """
    if not (clicks := outcome.counted):
        return outcome, None
    flagged, rejected = (
        clicks.verdicts.flags.rows,
        np.flatnonzero(clicks.verdicts.verdict == Verdict.REJECTED),
    )
    sizes = np.zeros(len(clicks.frame), np.int64)
    sizes[flagged], sizes[rejected] = list(_sizes(outcome.flags)), list(_letter_sizes(outcome.dead_letters))
    cut = int(np.cumsum(sizes).searchsorted(room - sum(_sizes(outcome.incidents)))) + 1
    if cut >= len(sizes):
        return outcome, None
    flags, letters = int(flagged.searchsorted(cut)), int(rejected.searchsorted(cut))
    step = outcome.step
    positions = step.positions | _first_offsets(clicks.partitions[cut:], clicks.offsets[cut:])
    lag = {each: step.lag[each] + step.positions[each] - positions[each] for each in positions}
    first = Outcome(
        replace(step, positions=positions, lag=lag, caught_up=False),
        before,
        counted=_rows(clicks, 0, cut),
        flags=outcome.flags[:flags],
        incidents=outcome.incidents,
        notices=outcome.notices,
        archived=outcome.archived and _rows(outcome.archived, 0, cut),
        dead_letters=outcome.dead_letters[:letters],
    )
    rest = replace(
        outcome,
        counted=_rows(clicks, cut, len(sizes)),
        flags=outcome.flags[flags:],
        incidents=[],
        notices=[],
        archived=outcome.archived and _rows(outcome.archived, cut, len(sizes)),
        dead_letters=outcome.dead_letters[letters:],
    )
    return first, rest


def _sizes(messages: list[Message]) -> Iterable[int]:
    return (len(value) + _FLAG_OVERHEAD for _, value in messages)


def _letter_sizes(letters: list[DeadLetter]) -> Iterable[int]:
    return (len(letter.key or b"") + len(letter.value or b"") + _LETTER_OVERHEAD for letter in letters)


def _first_offsets(partitions: NDArray[np.int64], offsets: NDArray[np.int64]) -> dict[int, int]:
    present, rows = np.unique(partitions, return_index=True)
    return dict(zip(present.tolist(), offsets[rows].tolist(), strict=True))


def _rows(clicks: Counted, start: int, stop: int) -> Counted:
    rows, whole = slice(start, stop), clicks.verdicts
    flagged = slice(*whole.flags.rows.searchsorted([start, stop]))
    flags = Flags(*(getattr(whole.flags, field.name)[flagged] for field in fields(Flags)))
    members = {field.name: getattr(whole, field.name) for field in fields(Verdicts)}
    arrays: dict[str, Any] = {
        name: each[rows] for name, each in members.items() if isinstance(each, np.ndarray)
    }
    verdicts = replace(whole, flags=replace(flags, rows=flags.rows - start), **arrays)
    places = (clicks.partitions[rows], clicks.offsets[rows], clicks.times_ms[rows])
    return Counted(clicks.frame[rows], verdicts, *places)
