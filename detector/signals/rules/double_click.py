"""A second tap on the same ad."""

from detector.settings import Settings
from detector.signals.declaration import Basis, Evidence, rule
from detector.signals.shared import keys
from detector.signals.shared.activity import one_person
from detector.signals.shared.timing import gap_in, resolution
from detector.state.arrays import Floats, Mask
from detector.state.batch import SETTINGS


@rule(
    gap_in(keys.DEVICE_CAMPAIGN),
    resolution,
    one_person,
    SETTINGS,
    basis=Basis.DOUBLE_CLICK,
    entity="device",
    needs=("campaign_id",),
    summary="The same device clicked the same campaign a moment before; unbillable, not fraud",
    text="A double click: {observed:g} s from this device's last click on the same campaign; "
    "clicks within {typical:g} s are billed once",
)
def double_click(gap: Floats, resolution: Floats, one_person: Mask, settings: Settings) -> Evidence | None:
    limit = settings.rules.double_click_seconds
    return Evidence((gap + resolution <= limit) & one_person, gap, limit) if limit else None
