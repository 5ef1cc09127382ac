"""A device whose clicks are evenly spaced. Gaps are compared in octaves: as base-2 logarithms."""

import numpy as np

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.crowds import VISIT
from detector.signals.shared.timing import device_gap, resolution
from detector.state.aggregators import Run, Streak
from detector.state.arrays import Floats
from detector.state.inputs import derived

_CHANCE_OCTAVES = 0.4  # closer than this counts for a timer; people's gaps lie about 2 octaves apart
_JITTER_OCTAVES = 0.02  # what the network adds to any timer


@derived(device_gap, resolution)
def _octaves(gap: Floats, resolution: Floats) -> Floats:
    """A double click is no beat, and people do keep hourly habits."""
    return np.log2(np.where((gap > np.maximum(1, 2 * resolution)) & (gap < VISIT), gap, np.nan))


@derived(device_gap, resolution)
def _blur(gap: Floats, resolution: Floats) -> Floats:
    return _JITTER_OCTAVES + resolution / np.maximum(2 * gap, 1)


@signal(
    Streak("gaps", keys.DEVICE, _CHANCE_OCTAVES, _octaves, _blur),
    limit=9,  # the log of odds of about 8,000 to 1
    basis=Basis.DEVICE,
    entity="device",
    needs=(),
    summary="One device clicks as evenly as a timer",
    text="This device clicked like a timer: {observed:,.0f} clicks, one every {detail:,.0f} s; "
    "people never keep such a beat",
)
def device_cadence(run: Run) -> Evidence:
    return Evidence(run.evidence, run.length + 1, typical=2, detail=np.rint(np.exp2(run.centre)))
