"""A device that keeps its id and borrows a new address for each click."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import RECENT, address_clicks
from detector.state.aggregators import Previous, WindowedCount
from detector.state.arrays import Floats, Mask
from detector.state.hashing import Keys, changed
from detector.state.inputs import derived


@derived(keys.subnet_id, Previous("subnet", keys.DEVICE, keys.subnet_id), address_clicks)
def _hopped(subnet: Keys, previous: Keys, at_address: Floats) -> Mask:
    """Phones and relays change network too, but among addresses that are in use."""
    return changed(subnet, previous) & (at_address <= 1)


@signal(
    WindowedCount("hops", keys.DEVICE, RECENT, _hopped),
    limit=6,  # simulated keen people on the move reach 5
    basis=Basis.DEVICE,
    entity="device",
    needs=("ip", "device_id"),
    summary="One device keeps changing network",
    text="This device moved to another network at least {observed:,.0f} times in 3 h, as rented proxies do; "
    "most devices keep to one",
)
def device_disguise(hops: Floats) -> Evidence:
    return Evidence(hops, hops)
