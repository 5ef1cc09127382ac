"""A device that stays under the hourly limit, and never stops."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared.activity import daily_clicks, discount
from detector.state.arrays import Floats


@signal(
    daily_clicks,
    discount,
    limit=240,  # ten an hour, round the clock; simulated keen people reach 110
    basis=Basis.DEVICE,
    entity="device",
    needs=(),
    summary="Too many clicks from one device in a day",
    text="At least {observed:,.0f} clicks in 24 h from this device; {typical:,.0f} is typical",
)
def device_persistence(clicks: Floats, discount: Floats) -> Evidence:
    return Evidence(clicks * discount, clicks, typical=None)
