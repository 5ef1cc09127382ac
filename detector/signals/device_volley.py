"""Several ads clicked at once: stacked ads, or a scanner that opens every link."""

import numpy as np

from detector.settings.detection import REACTION_SECONDS
from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import personal
from detector.signals.shared.timing import device_gap, resolution
from detector.state.aggregators import Previous, WindowedCount
from detector.state.arrays import Floats, Mask
from detector.state.hashing import Keys, changed
from detector.state.inputs import derived
from detector.units import HOUR


@derived(device_gap, resolution, keys.campaign_id, Previous("campaign", keys.DEVICE, keys.campaign_id))
def _at_once(gap: Floats, resolution: Floats, campaign: Keys, previous: Keys) -> Mask:
    return changed(campaign, previous) & (gap < REACTION_SECONDS) & (resolution <= 1)


@signal(
    WindowedCount("volleys", keys.DEVICE, HOUR, _at_once),
    resolution,
    personal,
    limit=1.5,  # once may be a slip, or two people who share a fallback device
    basis=Basis.DEVICE,
    entity="device",
    needs=("campaign_id",),
    summary="One device clicks several ads at the same instant",
    text="At least {observed:,.0f} of this device's clicks in 1 h came within {detail:.1g} s of its click on "
    "another ad; a person clicks one ad at a time",
)
def device_volley(volleys: Floats, resolution: Floats, personal: Floats) -> Evidence:
    # Two clicks in the same whole second need not be at the same instant.
    within = np.maximum(resolution, REACTION_SECONDS)
    return Evidence(volleys * (REACTION_SECONDS / within) * personal, volleys + 1, detail=within)
