"""How often one device comes back to one publisher, or to one campaign."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.signals.device import RECENT
from detector.state.arrays import Rows, State, record
from detector.state.columns import DEVICE, Columns
from detector.state.counters import counted, total
from detector.state.table import Slots, Table, is_new, row_of
from detector.state.watermark import MAX_STEP

_PAIR = record(latest="f8", clicks="i8")


class Repeats(NamedTuple):
    clicks: NDArray[np.float32]
    """The device's recent clicks on the target, this one included; 0 without a device or a target."""
    gaps: NDArray[np.float32]
    """Seconds since its click before; infinite where there is none."""


class Focus:
    def __init__(self, state: State, name: str, target: int) -> None:
        self._target = target
        self._table = Table(state, name, 0.07, _PAIR.itemsize)
        self._pairs = self._table.rows("pair", _PAIR)

    def observe(self, columns: Columns) -> Repeats:
        slots = self._table.locate(columns.keys[DEVICE], columns.keys[self._target])
        repeats = Repeats(np.empty(columns.count, np.float32), np.empty(columns.count, np.float32))
        _observe(self._pairs, slots, columns.clicks, *repeats)
        return repeats


@kernel
def _observe(
    pairs: Rows, slots: Slots, clicks: Rows, counts: NDArray[np.float32], gaps: NDArray[np.float32]
) -> None:
    for i in range(len(clicks)):
        counts[i], gaps[i] = 0, np.inf
        if slots[i] < 0:
            continue
        click, pair = clicks[i], row_of(pairs, slots, i)
        time = click.time
        if not is_new(slots[i]) and not click.misdated:
            gaps[i] = abs(time - pair.latest)
        if is_new(slots[i]) or pair.latest > max(time, click.clock + MAX_STEP):
            pair.latest = time
        pair.clicks = counted(pair.clicks, RECENT, pair.latest, time, 1)
        pair.latest = max(pair.latest, time)
        counts[i] = max(1, total(pair.clicks))
