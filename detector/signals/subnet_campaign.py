"""A network whose devices use up one campaign's budget between them."""

from detector.signals.declaration import Basis, Evidence, signal
from detector.signals.shared import keys
from detector.signals.shared.activity import (
    campaign_share,
    focus,
    publishers_differ,
    subnet_clicks,
    subnet_publishers,
)
from detector.state.aggregators import WindowedCount
from detector.state.arrays import Floats, Mask
from detector.state.inputs import derived
from detector.units import DAY


@derived(subnet_publishers, publishers_differ)
def _sought(publishers: Floats, publishers_differ: Mask) -> Mask:
    """The readers of one page all click the ad that it shows, and have not looked for it."""
    return (publishers > 1) | ~publishers_differ


@signal(
    WindowedCount("clicks", keys.SUBNET_CAMPAIGN, DAY),
    subnet_clicks,
    campaign_share,
    _sought,
    limit=60,  # a simulated network reaches about 30 when a campaign is launched in its country
    basis=Basis.ORIGIN,
    entity="subnet",
    needs=("ip", "campaign_id"),
    aimed_at_campaign=True,
    summary="One subnet clicks one campaign again and again, and little else",
    text="Of this subnet's {detail:,.0f} clicks in 24 h, {observed:,.0f} were on this one campaign; "
    "people's clicks go to many",
)
def subnet_campaign(on_campaign: Floats, in_all: Floats, share: Floats, sought: Mask) -> Evidence:
    strength = on_campaign * focus(on_campaign, in_all, share) ** 2 * sought
    return Evidence(strength, on_campaign, typical=1, detail=in_all)
