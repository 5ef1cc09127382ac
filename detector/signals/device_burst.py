"""A flurry of clicks from one device."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import personal
from detector.state.aggregators import WindowedCount
from detector.state.arrays import Floats
from detector.units import MINUTE


@signal(
    WindowedCount("clicks", keys.DEVICE, MINUTE),
    personal,
    limit=15,  # a click every 4 s, which leaves no time to see a landing page
    basis=Basis.DEVICE,
    entity="device",
    needs=(),
    summary="Too many clicks from one device in a minute",
    text="At least {observed:,.0f} clicks in 1 min from this device; {typical:,.0f} is typical",
)
def device_burst(clicks: Floats, personal: Floats) -> Evidence:
    return Evidence(clicks * personal, clicks, typical=None)
