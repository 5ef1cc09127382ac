"""Innocent causes: oddities of several families that honest traffic brings together, and that count once."""

from dataclasses import dataclass

from detector.review.traits import RISES

_ANY_APP = "few_user_agents no_device_id no_impression"
_ANY_VISITOR = f"{_ANY_APP} one_platform"
_ANY_SITE = f"{_ANY_VISITOR} dear_campaigns"
_STRANGERS = "one_click_devices one_visit_devices at_night flagged_crowd few_conversions"
_GROWTH = " ".join(RISES)


@dataclass(frozen=True, slots=True)
class Cause:
    signs: list[frozenset[str]]
    """It is possible only where one of each set is found."""
    explains: frozenset[str]
    converting: bool = False
    """It is possible only where conversions show that there are people among the clicks."""

    @property
    def low_intent(self) -> bool:
        """Whether its people seldom buy. It is then possible only where the shortfall is not extreme."""
        return "few_conversions" in self.explains


def _cause(signs: str, brings: str, also: str = _ANY_SITE, converting: bool = False) -> Cause:
    sets = [frozenset(each.split()) for each in signs.split("+")]
    return Cause(sets, frozenset(f"{brings} {also}".split()).union(*sets), converting)


INNOCENT_CAUSES = {
    "an office, a campus or a proxy": _cause(
        "few_addresses few_networks listed_networks",
        "outdated_browsers shared_devices ring_devices bursts repeat_devices one_visit_devices at_night "
        "dominant_devices one_click_devices flagged_crowd",
    ),
    "people who click a lot": _cause(
        "busy_devices very_busy_devices dominant_devices sleepless_devices",
        "repeat_devices ring_devices changing_networks campaign_sought",
        _ANY_VISITOR,
    ),
    "a crowd at an odd hour": _cause("surge bursts", "at_night one_visit_devices"),
    "a viral link": _cause("surge bursts", _STRANGERS),
    "a link that stays on a front page": _cause(
        "steady_rise + one_click_devices one_visit_devices", _STRANGERS, converting=True
    ),
    "a promotion": _cause("steady_rise lasting_rise", "few_conversions", "", converting=True),
    "conversions reported in batches": _cause("alike_conversions", "surge steady_rise bursts one_period"),
    "idle tapping": _cause(
        "busy_devices very_busy_devices dominant_devices",
        "few_conversions",
        _ANY_VISITOR,
    ),
    "a local event": _cause(
        "few_addresses few_networks", f"{_GROWTH} bursts repeat_devices one_visit_devices"
    ),
    "guests on one access point": _cause(
        "churning_addresses",
        f"few_addresses few_networks {_GROWTH} bursts one_click_devices one_visit_devices flagged_crowd",
        converting=True,
    ),
    "a sale": _cause(
        "throwaway_devices busy_devices flagged_crowd",
        "surge steady_rise bursts one_visit_devices",
        converting=True,
    ),
    "retargeting": _cause("campaign_sought", "repeat_devices"),
    "visitors with a routine": _cause("even_gaps", "repeat_devices busy_devices flagged_crowd"),
    "sister sites": _cause("shared_devices", "repeat_devices flagged_crowd"),
    "sites on one subject": _cause("ring_devices", "flagged_crowd"),
    "a family of sites": _cause("ring_devices", "repeat_devices flagged_crowd", converting=True),
    "shoppers": _cause(
        "too_many_conversions", "throwaway_devices busy_devices one_visit_devices repeat_devices"
    ),
    "an audience with old devices": _cause(
        "outdated_browsers", "repeat_devices one_visit_devices one_click_devices"
    ),
    "a new ad format, or a wrong clock": _cause(
        "unlike_delays impossible_timing", f"{_GROWTH} one_visit_devices"
    ),
    "visitors who come to buy": _cause(
        "quick_conversions", f"too_many_conversions one_visit_devices one_period {_GROWTH}"
    ),
    "an app that opens at once": _cause("instant_conversions", "one_visit_devices dear_campaigns", _ANY_APP),
    "a page that sets no lasting id": _cause("one_click_devices throwaway_devices", "one_visit_devices"),
}
