"""A device that clicks more in an hour than a keen person does."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared.activity import discount, hourly_clicks
from detector.state.arrays import Floats


@signal(
    hourly_clicks,
    discount,
    limit=26,  # simulated comparison shoppers reach 18
    basis=Basis.DEVICE,
    entity="device",
    needs=(),
    summary="Too many clicks from one device in an hour",
    text="At least {observed:,.0f} clicks in 1 h from this device; {typical:,.0f} is typical",
)
def device_rate(clicks: Floats, discount: Floats) -> Evidence:
    return Evidence(clicks * discount, clicks, typical=None)
