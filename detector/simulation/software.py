"""User agents, in the shapes that real browsers and apps send."""

import numpy as np
import polars as pl

from detector.simulation.chance import Indexes, Keys, Weights, unit
from detector.simulation.people import ANDROID, DESKTOP, IOS

CRAWLERS = (
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
    "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)",
    "Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)",
    "facebookexternalhit/1.1 (+http://www.facebook.com/externalhit_uatext.php)",
    "Scrapy/2.11.2 (+https://scrapy.org)",
)

_CHROME = "Mozilla/5.0 ({}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0.0.0 {}Safari/537.36"
_IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS {} like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
_WINDOWS, _MAC = "Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7"
_RELEASES = range(143, 131, -1)
_IOS_RELEASES = ("18.6", "18.5", "18.3", "17.7", "18.1", "17.6", "16.7", "15.8")
_MODELS = ("SM-A155F", "SM-S921B", "Pixel 8", "SM-A546B", "moto g54", "CPH2591", "23129RAA4G", "V2333")
_PHONES = [f"Android {release}; {model}" for release in (15, 14, 13, 12) for model in _MODELS]

# Families of agents, most common first, with their shares on each platform, on the web and in apps.
_FAMILIES: list[tuple[int, bool, float, list[str]]] = [
    (ANDROID, False, 0.8, [_CHROME.format("Linux; Android 10; K", n, "Mobile ") for n in _RELEASES]),
    (ANDROID, False, 0.2, [_CHROME.format(f"Linux; {phone}", 141, "Mobile ") for phone in _PHONES]),
    (ANDROID, True, 0.6, [f"okhttp/{n}" for n in ("4.12.0", "4.11.0", "4.9.2", "5.1.0", "3.14.9")]),
    (ANDROID, True, 0.4, [f"Dalvik/2.1.0 (Linux; U; {phone})" for phone in _PHONES]),
    (
        IOS,
        False,
        1.0,
        [
            _IPHONE.format(n.replace(".", "_")) + f"Version/{n} Mobile/15E148 Safari/604.1"
            for n in _IOS_RELEASES
        ],
    ),
    (IOS, True, 0.3, [_IPHONE.format(n.replace(".", "_")) + "Mobile/15E148" for n in _IOS_RELEASES]),
    (IOS, True, 0.7, [f"AdKit/7.2 CFNetwork/3826.{n}00 Darwin/24.{n}.0" for n in (6, 5, 4, 3)]),
    (DESKTOP, False, 0.55, [_CHROME.format(_WINDOWS, n, "") for n in _RELEASES]),
    (DESKTOP, False, 0.17, [_CHROME.format(_MAC, n, "") for n in _RELEASES]),
    (DESKTOP, False, 0.16, [_CHROME.format(_WINDOWS, n, "") + f" Edg/{n}.0.0.0" for n in _RELEASES]),
    (
        DESKTOP,
        False,
        0.12,
        [f"Mozilla/5.0 ({_WINDOWS}; rv:{n}.0) Gecko/20100101 Firefox/{n}.0" for n in _RELEASES],
    ),
]


def _weights(platform: int, in_app: bool) -> list[float]:
    weights: list[float] = [0.0] * len(CRAWLERS)
    for family_platform, family_in_app, share, agents in _FAMILIES:
        popularity = np.arange(1, len(agents) + 1) ** -1.3
        fits = (family_platform, family_in_app) == (platform, in_app)
        weights.extend(fits * share * popularity / popularity.sum())
    return weights


USER_AGENTS = pl.Series([*CRAWLERS, *(agent for *_, agents in _FAMILIES for agent in agents)])
# What clicks in an app from a desktop is an Android emulator.
_CHOICE = Weights(
    [_weights(platform, False) for platform in (ANDROID, IOS, DESKTOP)]
    + [_weights(platform, True) for platform in (ANDROID, IOS, ANDROID)]
)


def agent_for(software: Keys, platform: Indexes, in_app: Indexes) -> Indexes:
    """Positions in `USER_AGENTS`, which starts with the crawlers."""
    return _CHOICE.pick(unit("agent", software), in_app * 3 + platform)
