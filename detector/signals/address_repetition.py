"""A household that clicks one publisher's ads all day, as an owner does on their own site."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import arrived, focus, personal, publisher_share
from detector.signals.shared.keys import FEW
from detector.state.aggregators import WindowedCount
from detector.state.arrays import Floats
from detector.units import DAY

_clicks = WindowedCount("clicks", keys.ADDRESS_PUBLISHER, DAY)


@signal(
    _clicks,
    WindowedCount("arrivals", keys.ADDRESS_PUBLISHER, DAY, arrived),
    WindowedCount("clicks", keys.ADDRESS, DAY),
    publisher_share,
    personal,
    limit=50,  # simulated comparison shoppers reach 17, and most keen people 25
    basis=Basis.ORIGIN,
    entity="address",
    needs=("ip", "publisher_id"),
    summary="Devices at one address click one publisher again and again, and little else",
    text="At least {observed:,.0f} clicks in 24 h from this address on this one publisher, by devices that "
    "click again and again; 1 is typical",
)
def address_repetition(
    clicks: Floats, arrivals: Floats, in_all: Floats, share: Floats, personal: Floats
) -> Evidence:
    # An office, or a server that forwards a publisher's clicks, has a new device for almost every click.
    repetitive = clicks > FEW * arrivals
    return Evidence(clicks * focus(clicks, in_all, share) * repetitive * personal, clicks, typical=1)
