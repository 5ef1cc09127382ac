"""What a rule reports."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.signals.evidence import Signal


class Breach(NamedTuple):
    signal: Signal
    broken: NDArray[np.bool_]
    observed: NDArray[np.float32] | float
    typical: float
