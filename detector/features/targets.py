"""Publishers and campaigns: the two things that a click is on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.features.columns import Columns
from detector.features.focus import Focus, Repeats
from detector.features.hashing import Keys
from detector.features.state import State
from detector.features.table import Slots, Table

_ROW_BYTES = 900  # all that the views keep per target, most of it the spread of delays


class TargetBatch(NamedTuple):
    keys: Keys
    slots: Slots
    repeats: Repeats
    shares: NDArray[np.float32]
    """The target's share of recent visitors, once the address view has filled it in."""


class Target:
    def __init__(self, state: State, name: str, field: int, share: float) -> None:
        self.name, self.field = name, field
        self.table = Table(state, name, share, _ROW_BYTES)
        self._focus = Focus(state, f"device_{name}", field)

    def observe(self, columns: Columns) -> TargetBatch:
        keys = columns.keys[self.field]
        shares = np.zeros(columns.count, np.float32)
        return TargetBatch(keys, self.table.locate(keys), self._focus.observe(columns), shares)
