"""Innocent causes: oddities of several families that honest traffic brings together, and that count once."""

from dataclasses import dataclass

_ANY_APP = "few_user_agents no_device_id no_impression"
_ANY_SITE = f"{_ANY_APP} one_platform"


@dataclass(frozen=True, slots=True)
class Cause:
    name: str
    signs: frozenset[str]
    """It is possible only where one of these is found."""
    explains: frozenset[str]
    converting: bool = False
    """It is possible only where some of the clicks convert."""


def _cause(name: str, signs: str, brings: str, also: str = _ANY_SITE, converting: bool = False) -> Cause:
    return Cause(name, frozenset(signs.split()), frozenset(f"{signs} {brings} {also}".split()), converting)


INNOCENT_CAUSES = (
    _cause(
        "an office, a campus or a proxy",
        "few_addresses few_networks listed_networks",
        "outdated_browsers shared_devices ring_devices bursts repeat_devices one_visit_devices at_night "
        "flagged_crowd",
    ),
    _cause(
        "people who click a lot",
        "busy_devices very_busy_devices dominant_devices sleepless_devices",
        "repeat_devices shared_devices ring_devices changing_networks campaign_sought",
    ),
    _cause("a crowd at an odd hour", "surge bursts", "at_night one_visit_devices"),
    _cause(
        "a viral link",
        "surge bursts",
        "one_click_devices one_visit_devices at_night few_conversions",
        converting=True,
    ),
    _cause("conversions reported in batches", "alike_conversions", "surge bursts one_period"),
    _cause("idle tapping", "busy_devices dominant_devices", "few_conversions", converting=True),
    _cause("a local event", "few_addresses few_networks", "surge bursts repeat_devices one_visit_devices"),
    _cause("sister sites", "shared_devices", "repeat_devices flagged_crowd"),
    _cause("sites on one subject", "ring_devices", "flagged_crowd"),
    _cause(
        "shoppers", "too_many_conversions", "throwaway_devices busy_devices one_visit_devices repeat_devices"
    ),
    _cause(
        "an audience with old devices",
        "outdated_browsers",
        "repeat_devices one_visit_devices one_click_devices",
    ),
    _cause("a new ad format, or a wrong clock", "unlike_delays impossible_timing", "surge one_visit_devices"),
    _cause(
        "visitors who come to buy",
        "quick_conversions",
        "too_many_conversions one_visit_devices one_period surge",
    ),
    _cause("an app that opens at once", "instant_conversions", "one_visit_devices", _ANY_APP),
    _cause("a page that sets no lasting id", "one_click_devices throwaway_devices", "one_visit_devices"),
)
