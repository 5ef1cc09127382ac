"""A device that uses up one campaign's budget."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared.activity import (
    campaign_share,
    clicks_on_campaign,
    focus,
    one_person,
    recent_clicks,
)
from detector.state.arrays import Floats, Mask


@signal(
    clicks_on_campaign,
    recent_clicks,
    campaign_share,
    one_person,
    limit=12,  # simulated shoppers come back to a retargeted ad up to about 8 times
    basis=Basis.DEVICE,
    entity="device",
    needs=("campaign_id",),
    aimed_at_campaign=True,
    summary="One device clicks one campaign again and again, and little else",
    text="At least {observed:,.0f} clicks in 3 h from this device on this one campaign; 1 is typical",
)
def device_campaign(on_campaign: Floats, in_all: Floats, share: Floats, one_person: Mask) -> Evidence:
    return Evidence(on_campaign * focus(on_campaign, in_all, share) * one_person, on_campaign, typical=1)
