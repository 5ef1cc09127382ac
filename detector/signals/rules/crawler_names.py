"""Which user agents name a robot, by the `crawler-user-agents` list.

The list is written for web servers, where a false match costs little. Its bare words also match phone models,
build ids and apps, so how much of it applies depends on the agent:

    the agent                   is searched for
    calls itself a robot        every entry
    is a handset's otherwise    the vetted entries for robots that are known to pose as a plain browser
    is anything else            the vetted entries

An entry that an update adds is not vetted, and so matches only agents that call themselves robots.
"""

import json
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

VETTED_UNTIL = "2026/10/22"
"""Entries added up to this day were tried on real devices' agents. A test says when it may be raised."""

# On the list, but also sent on a person's behalf: by apps' HTTP libraries, in-app browsers and CDNs.
_ALSO_PEOPLE = {
    *("okhttp", "HttpUrlConnection", "^Apache-HttpClient", "Amazon CloudFront", "MetaIAB Facebook"),
    *("WhatsApp", "Viber", "Sogou", "Sonic", "Hatena", "Mastodon", "Goodreads", "Podimo", "Fluid", "Devin"),
    *("Feedly", "outbrain", "Magellan", r"mail\.ru", r"Daum\/", r"Tumblr\/", r"Notion\/", r"PayPal\/"),
    *(r"upday\/", r"Bluesky\/", r"Valve\/Steam", r"^Silk\/", r"Code\/1\.", r"Trae\/", r"Asana\/", "GoPay"),
    r"AP3A\.240617\.008",
}
# What tells the robots among those apart.
_ONLY_ROBOTS = (r"^WhatsApp/", r"Sogou.*[sS]pider", r"\+https?://", r"^Feedly/")
# Vetted too, though the list gives them no date.
_UNDATED = (
    *("Mediapartners-Google", "Storebot-Google", "GoogleOther", "[wW]get/", "Python-urllib", "libwww-perl"),
    *("httpunit", "Nutch", "BIGLOTRON", "Gigablast", "ia_archiver", "HTTrack", "panscient", "ips-agent"),
)

_TOOL_TAGS = {"http-library", "browser-automation"}

_CALLS_ITSELF_A_ROBOT = r"[bB]ot\b|(?i:spider|crawl|https?://)|compatible[;,] *[^M ]"
_HANDSET = r"(?i)android|iphone|ipad|\bios\b|mobile\b|cfnetwork|midp"
_BROWSER = r"AppleWebKit|Gecko"
# In brackets a handset gives its maker, model and build, which may be called anything.
_BRACKETS = re.compile(r"\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\]")
_NO_DEVICE = re.compile(r"compatible[;,] *[^M ]|KHTML|https?://|bot[\w-]*/\d")


class _Patterns(NamedTuple):
    every: str
    vetted: str
    posing: str
    tools: str


def name_robots(agents: pl.Series) -> pl.Series:
    """Whether each agent does."""
    patterns = _patterns()
    listed = agents.str.contains(patterns.every).fill_null(False)
    if not listed.any():
        return listed
    suspects = agents.filter(listed)
    handsets = suspects.str.contains(_HANDSET)
    told = pl.Series(
        _without_device(agent) if handset else agent
        for agent, handset in zip(suspects, handsets, strict=True)
    )
    named = (
        (told.str.contains(_CALLS_ITSELF_A_ROBOT) & told.str.contains(patterns.every))
        | (handsets & told.str.contains(patterns.posing))
        | (~handsets & told.str.contains(patterns.vetted))
    )
    return listed.scatter(listed.arg_true(), named)


def is_tool(agents: pl.Series) -> pl.Series:
    """Whether each agent names an HTTP library or a driven browser, rather than a crawler with an owner."""
    return agents.str.contains(_patterns().tools).fill_null(False) & name_robots(agents)


def _listed() -> list[dict[str, Any]]:
    # Importing the package would read this file in the locale's encoding.
    file = distribution("crawler-user-agents").locate_file("crawleruseragents/crawler-user-agents.json")
    entries: list[dict[str, Any]] = json.loads(Path(str(file)).read_bytes())
    return entries


def _without_device(agent: str) -> str:
    return _BRACKETS.sub(lambda part: part[0] if _NO_DEVICE.search(part[0]) else "()", agent)


@cache
def _patterns() -> _Patterns:
    entries = [entry for entry in _listed() if entry["pattern"] not in _ALSO_PEOPLE]
    vetted = [entry for entry in entries if "" < entry.get("addition_date", "") <= VETTED_UNTIL]
    posing = [entry for entry in vetted if any(map(_is_plain_browser, entry["instances"]))]
    return _Patterns(
        "|".join([*(entry["pattern"] for entry in entries), *_ONLY_ROBOTS, *_UNDATED]),
        "|".join([*(entry["pattern"] for entry in vetted), *_ONLY_ROBOTS, *_UNDATED]),
        "|".join(entry["pattern"] for entry in posing),
        "|".join(entry["pattern"] for entry in entries if _TOOL_TAGS.intersection(entry.get("tags", ()))),
    )


def _is_plain_browser(agent: str) -> bool:
    return bool(re.search(_BROWSER, agent)) and not re.search(_CALLS_ITSELF_A_ROBOT, agent)
