"""A device that uses up one campaign's budget."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared.activity import (
    campaign_share,
    clicks_on_campaign,
    focus,
    personal,
    recent_clicks,
)
from detector.state.arrays import Floats


@signal(
    clicks_on_campaign,
    recent_clicks,
    campaign_share,
    personal,
    limit=15,  # simulated comparison shoppers reach 7, and advertisers' own testers more
    basis=Basis.DEVICE,
    entity="device",
    needs=("campaign_id",),
    aimed_at_campaign=True,
    summary="One device clicks one campaign again and again, and little else",
    text="At least {observed:,.0f} clicks in 3 h from this device on this one campaign; 1 is typical",
)
def device_campaign(on_campaign: Floats, in_all: Floats, share: Floats, personal: Floats) -> Evidence:
    return Evidence(on_campaign * focus(on_campaign, in_all, share) * personal, on_campaign, typical=1)
