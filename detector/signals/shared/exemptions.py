"""Clicks that cannot be fraud, whatever else is found."""

import numpy as np

from detector.signals.rules.lists import Lists
from detector.state.arrays import Mask
from detector.state.batch import COLUMNS, COPIES, LISTS
from detector.state.click_ids import Copies
from detector.state.columns import Columns
from detector.state.inputs import derived


@derived(COLUMNS, LISTS)
def allowed(columns: Columns, lists: Lists | None) -> Mask:
    return np.any(lists.allow.holds(columns), axis=0) if lists else np.zeros(columns.count, np.bool_)


@derived(allowed, COPIES)
def chargeable(allowed: Mask, copies: Copies) -> Mask:
    """A copy is only void: whatever is wrong with the click was charged to the original."""
    return ~(allowed | copies.repeated)
