"""A household that clicks one publisher's ads all day, as an owner does on their own site."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import arrived, focus, one_person, publisher_share
from detector.signals.shared.keys import FEW
from detector.state.aggregators import WindowedCount
from detector.state.arrays import Floats, Mask
from detector.units import DAY

_clicks = WindowedCount("clicks", keys.ADDRESS_PUBLISHER, DAY)


@signal(
    _clicks,
    WindowedCount("arrivals", keys.ADDRESS_PUBLISHER, DAY, arrived),
    WindowedCount("clicks", keys.ADDRESS, DAY),
    publisher_share,
    one_person,
    limit=50,  # simulated players of a rewarded game make up to about 30 a day
    basis=Basis.ORIGIN,
    entity="address",
    needs=("ip", "publisher_id"),
    summary="Devices at one address click one publisher again and again, and little else",
    text="At least {observed:,.0f} clicks in 24 h from this address on this one publisher, by devices that "
    "click again and again; 1 is typical",
)
def address_repetition(
    clicks: Floats, arrivals: Floats, in_all: Floats, share: Floats, one_person: Mask
) -> Evidence:
    # An office, or a server that forwards a publisher's clicks, has a new device for almost every click.
    repetitive = one_person & (clicks > FEW * arrivals)
    return Evidence(clicks * focus(clicks, in_all, share) * repetitive, clicks, typical=1)
