"""The inputs that the engine supplies with each batch, and what is read straight from them."""

import numpy as np

from detector.state.arrays import Mask
from detector.state.click_ids import Copies
from detector.state.columns import Columns
from detector.state.inputs import Derived, Input, derived

SETTINGS = Input()
COLUMNS = Input()
"""The clicks as `Columns`, identified."""
TIMES = Input()
"""Records of `clock.TIMES`."""
COPIES = Input()
"""Which click ids were seen before, as `Copies`."""
LISTS = Input()
"""The allow and deny `Lists`, or None."""
NETWORKS = Input()
"""The `NamedLists` of `networks.givt`, or None."""


@derived(COLUMNS)
def every_click(columns: Columns) -> Mask:
    return np.ones(columns.count, np.bool_)


@derived(COPIES)
def first_delivery(copies: Copies) -> Mask:
    return ~copies.redelivered


def id_of(field: int) -> Input:
    """A field's keys. They are 0 where it is missing, and for a click that was delivered before."""
    return Derived(lambda columns, first: columns.keys[field] * first, COLUMNS, first_delivery)
