"""Whether an origin's devices crowd onto one publisher or campaign, more than everybody's do."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.features.columns import Columns
from detector.features.counters import fade, ramp
from detector.features.evidence import Notes, note
from detector.features.hashing import Keys
from detector.features.state import Rows, State, record
from detector.features.table import Slots, Table, row_of
from detector.features.targets import Target, TargetBatch

ORIGIN_TALLY = record(minute="i4", visitors="f4")
_TARGET_TALLY = record(minute="i8", visitors="f8")
_MEMORY_MINUTES = 120.0
_TOLERANCE = 2.5  # times the odds of the target's share: carriers and countries have their favourites


class Concentration:
    def __init__(self, state: State, name: str, share: float, origins: Table, target: Target) -> None:
        self._table = Table(state, name, share, ORIGIN_TALLY.itemsize)
        self._tallies = (
            self._table.rows("tally", ORIGIN_TALLY),
            origins.rows(name, ORIGIN_TALLY),
            target.table.rows(name, _TARGET_TALLY),
            state.zeros(f"{name}.everyone", 1, _TARGET_TALLY),
        )

    def observe(
        self, columns: Columns, keys: Keys, origins: Slots, target: TargetBatch, notes: Notes, feature: int
    ) -> None:
        slots = (self._table.locate(keys, target.keys), origins, target.slots)
        _observe(*self._tallies, *slots, columns.clicks, target.repeats.clicks, notes, feature, target.shares)


@inlined
def _add(tally: Any, minute: int, visitors: float) -> float:
    tally.visitors = tally.visitors * fade(minute - tally.minute, _MEMORY_MINUTES) + visitors
    tally.minute = minute
    return tally.visitors  # type: ignore[no-any-return]


@inlined
def crowding(on_target: float, at_origin: float, share: float) -> float:
    """How far an origin's visitors on a target exceed a generous expectation, in deviations."""
    expected = at_origin * _TOLERANCE * share / (1 + (_TOLERANCE - 1) * share)
    if on_target <= expected:
        return 0.0
    purity = min(1.0, on_target / at_origin)
    # Tastes differ by a fraction, not by a count, so a huge gateway does not become hugely surprising.
    deviation = math.sqrt(1 + expected + (0.2 * expected) ** 2 * (1 - purity))
    return (on_target - expected) / deviation * ramp(purity, 0.03, 0.25)


@kernel
def _observe(
    pairs: Rows,
    origins: Rows,
    targets: Rows,
    totals: Rows,
    pair_slots: Slots,
    origin_slots: Slots,
    target_slots: Slots,
    clicks: Rows,
    repeats: NDArray[np.float32],
    notes: Notes,
    feature: int,
    shares: NDArray[np.float32],
) -> None:
    everyone = totals[0]
    for i in range(len(clicks)):
        click = clicks[i]
        # A device counts once. A stand-in may be one device or many.
        visitors = 1.0 if repeats[i] == 1 else 0.4 if click.anonymous else 0.0
        at_origin = strength = 0.0
        if origin_slots[i] >= 0:
            at_origin = _add(row_of(origins, origin_slots, i), click.minute, visitors)
        if target_slots[i] < 0:
            continue
        target = row_of(targets, target_slots, i)
        share = (_add(target, click.minute, 0.0) + 1) / (_add(everyone, click.minute, 0.0) + 2)
        shares[i] = share
        if pair_slots[i] >= 0:
            on_target = _add(row_of(pairs, pair_slots, i), click.minute, visitors)
            if on_target > 1:
                strength = crowding(on_target, at_origin, share)
                note(notes, feature, i, strength, on_target, at_origin * share)
        # A flood must not raise the share that it is measured against.
        visitors /= 1 + (strength / 4) ** 2
        target.visitors += visitors
        everyone.visitors += visitors
