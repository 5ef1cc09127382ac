"""A device that looks for one campaign wherever it shows, as an advertiser's rival does."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import (
    RECENT,
    campaign_share,
    clicks_on_campaign,
    daily_clicks,
    focus,
    personal,
)
from detector.state.aggregators import Previous, WindowedCount
from detector.state.arrays import Floats, Mask
from detector.state.hashing import Keys, changed
from detector.state.inputs import derived


@derived(keys.publisher_id, Previous("publisher", keys.DEVICE_CAMPAIGN, keys.publisher_id))
def _moved(publisher: Keys, previous: Keys) -> Mask:
    return changed(publisher, previous)


@signal(
    WindowedCount("moves", keys.DEVICE_CAMPAIGN, RECENT, _moved),
    clicks_on_campaign,
    daily_clicks,
    campaign_share,
    personal,
    limit=3,  # people reach 2 during a simulated campaign's launch
    basis=Basis.DEVICE,
    entity="device",
    needs=("publisher_id", "campaign_id"),
    aimed_at_campaign=True,
    summary="One device follows one campaign from publisher to publisher",
    text="This device clicked this one campaign at least {observed:,.0f} times in 3 h, and changed publisher "
    "{detail:,.0f} times to find it; 1 click is typical",
)
def device_pursuit(
    moves: Floats, on_campaign: Floats, in_all: Floats, share: Floats, personal: Floats
) -> Evidence:
    return Evidence(
        moves * focus(on_campaign, in_all, share) * personal, on_campaign, typical=1, detail=moves
    )
