"""Evidence in sentences for a publisher: what was observed, what was expected, and of whom."""

from datetime import UTC, datetime

from detector.review.aims import HOUNDING_CLICKS
from detector.review.conversions import INSTANT_SECONDS, LAG_RANKS
from detector.review.conviction import MIXED, Fact
from detector.review.devices import DOMINANT_CLICKS, SLEEPLESS_HOURS, THROWAWAY_CLICKS, VOLLEY_SECONDS
from detector.review.features import BINS_PER_DOUBLING, SHORTEST_DELAY, Features
from detector.review.peers import DELAY_BINS
from detector.review.records import SECOND
from detector.review.rings import RING_PARTNERS
from detector.review.traits import CROWD, TRAITS

_SEVERAL = 3
_PHRASES = {trait.code: trait.phrase for trait in TRAITS}
_CONVERTED = "{Observed} of {these} converted; {expected} would be usual for their campaigns"
_CREDITED = "{Observed} of the {among} conversions credited to these clicks came "
_LAG = _CREDITED + "%s; {expected} would be usual"
_RISE = (
    "From {start} to {end} UTC the publisher had {among} clicks; its own traffic at other times "
    "would suggest {about}"
)
# Each with its summary and its sentence.
_OTHERS = {
    "no_conversions": ("None of the clicks converted", _CONVERTED),
    "few_conversions": ("Far too few of the clicks converted", _CONVERTED),
    "too_many_conversions": ("Far too many of the clicks converted", _CONVERTED),
    "ring_conversions": (
        "Clicks by the devices that several publishers share hardly convert",
        "{Observed} of the {among} clicks that such devices made here and on the publishers that share them "
        "converted; {expected} would be usual for their campaigns",
    ),
    "instant_conversions": (
        "Conversions follow the clicks within seconds",
        _CREDITED + f"within {INSTANT_SECONDS} s of the click; "
        "no more than {expected} would be usual for their campaigns",
    ),
    "quick_conversions": (
        "Conversions follow the clicks too soon",
        _LAG % "as soon as the quickest {width} in their campaigns",
    ),
    "slow_conversions": (
        "Conversions follow the clicks too late",
        _LAG % "as late as the slowest {width} in their campaigns",
    ),
    "alike_conversions": (
        "Conversions follow the clicks after much the same time",
        _LAG % "after much the same time, a range that holds {width} of their campaigns' conversions",
    ),
    "unlike_delays": (
        "The clicks follow the ad after other delays than the publisher's visitors take",
        "{share} of {these} came {delays} after the ad was shown, against {usual} of the publisher's "
        "other clicks",
    ),
    "dear_campaigns": (
        "The clicks go to the campaigns that pay most",
        "{share} of {these} went to the campaigns that pay most, against {usual} of the publisher's "
        "other clicks",
    ),
    "one_platform": (
        "The clicks all come from one platform",
        "{share} of {these} came from one platform, against {usual} of the publisher's other clicks",
    ),
    "convicted_devices": (
        "The devices belong to a botnet",
        "All of {these} came from devices whose other clicks were found to be fraud",
    ),
    "one_placement": (
        "One placement or sub-source fails to convert, where the others do",
        "All of {these} came through one placement or sub-source; the publisher's other clicks "
        "brought {observed} conversions, where {expected} would be usual",
    ),
    MIXED: (
        "The fraud is mixed with people's clicks, so its size is an estimate",
        "An estimated {observed} clicks are of this kind, but they cannot all be told from people's. "
        "Only the {among} likeliest were deducted, and some of those are people's",
    ),
    "one_period": (
        "The clicks all fall in one part of the period",
        "{share} of {these} came from {start} to {end} UTC, against {usual} of the publisher's other clicks",
    ),
    "surge": ("The publisher's traffic rose while the clicks came", _RISE),
    "steady_rise": ("The publisher's traffic rose to a new level for hours while the clicks came", _RISE),
    "lasting_rise": ("The publisher's traffic rose for days while the clicks came", _RISE),
    "new_traffic": ("The publisher had hardly any traffic before or after the clicks", _RISE),
}
_TRAIT = "{share} of {these} %s, against {usual} at a typical publisher, in the same countries and platforms"

MEANINGS = {trait.code: trait.summary for trait in TRAITS} | {code: each[0] for code, each in _OTHERS.items()}
"""Every code that evidence can have."""


def _percent(share: float) -> str:
    """
    >>> [_percent(share) for share in (0.0001, 0.004, 0.25, 0.998, 1)]
    ['under 0.1%', '0.4%', '25%', '99%', '100%']
    """
    if share < 0.01:
        return "under 0.1%" if share < 0.001 else f"{share:.1%}"
    return f"{share if share >= 1 else min(share, 0.99):.0%}"


def _number(count: float) -> str:
    return f"{count:,.0f}" if count >= 9.95 or count == round(count) else f"{max(count, 0.1):.1f}"


def _delays(first: int, stop: int) -> str:
    low, high = (
        f"{float(f'{SHORTEST_DELAY * 2 ** (edge / BINS_PER_DOUBLING):.2g}'):g}" for edge in (first, stop)
    )
    return (
        f"under {high} s" if first == 0 else f"over {low} s" if stop == DELAY_BINS else f"{low} to {high} s"
    )


def sentence(fact: Fact, features: Features) -> str:
    limits, among = features.limits, max(fact.among, 1)
    words: dict[str, object] = {
        "Observed": _number(round(fact.observed)) if fact.observed >= 0.5 else "None",
        "observed": _number(round(fact.observed)),
        "expected": _number(fact.expected),
        "about": f"about {fact.expected:,.0f}" if fact.expected >= _SEVERAL else "almost none",
        "among": _number(round(among)),
        "these": f"these {among:,.0f} clicks",
        "share": _percent(fact.observed / among),
        "usual": _percent(fact.expected / among),
        "limits": limits,
        "sleepless": SLEEPLESS_HOURS,
        "hounding": HOUNDING_CLICKS,
        "volley": VOLLEY_SECONDS,
        "ring": RING_PARTNERS,
        "dominant": DOMINANT_CLICKS,
        "throwaway": THROWAWAY_CLICKS,
    }
    if fact.span:
        first, stop = fact.span
        words["width"], words["delays"] = _percent((stop - first) / LAG_RANKS), _delays(first, stop)
        if fact.family == CROWD:
            slots = features.peers.slots
            for name, slot in (("start", slots[first]), ("end", slots[stop - 1] + 1)):
                words[name] = (
                    f"{datetime.fromtimestamp(int(slot) * features.slot_width // SECOND, UTC):%Y-%m-%d %H:%M}"
                )
    template = _TRAIT % _PHRASES[fact.code] if fact.code in _PHRASES else _OTHERS[fact.code][1]
    return template.format_map(words)
