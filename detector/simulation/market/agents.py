"""User agents: a few current releases, a long tail of old ones, webviews, and an update on its way."""

from typing import NamedTuple

import numpy as np
import polars as pl

from detector.simulation.chance import Floats, Indexes, Keys, Weights, unit
from detector.simulation.market.inventory import segment_of
from detector.simulation.people import ANDROID, COUNTRIES, DAY_S, DESKTOP, IOS
from detector.simulation.software import CRAWLERS

_SETTINGS = 3
BROWSER, APP, SOCIAL = range(_SETTINGS)

PREVIEWERS = (
    "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)",
    "Twitterbot/1.0",
    "TelegramBot (like TwitterBot)",
    "Mozilla/5.0 (compatible; Discordbot/2.0; +https://discordapp.com)",
)
TOOLS = ("python-requests/2.31.0", "curl/8.11.1", "Go-http-client/2.0", "axios/1.7.9", "Wget/1.21.4")
DECLARED = (*CRAWLERS, *PREVIEWERS, *TOOLS)

_BLINK = "Mozilla/5.0 ({}) AppleWebKit/537.36 (KHTML, like Gecko) {}Safari/537.36{}"
_WEBKIT = "Mozilla/5.0 ({}) AppleWebKit/605.1.15 (KHTML, like Gecko) {}"
_WINDOWS, _MAC = "Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7"
_ANY_ANDROID = "Linux; Android 10; K"
# Newest first. The first comes out during the run.
_CHROMES = range(146, 116, -1)
_SAFARIS = "26.4 26.3 26.2 18.7 26.1 18.6 18.5 17.7 18.3 17.6 16.7 18.1 17.4 16.6 15.8 15.6 14.8"
_MODELS = (
    "SM-A165F SM-S931B SM-A556B SM-A155M SM-S921B SM-A065F 24117RN76G CPH2631 SM-A266B RMX3834 SM-S911U "
    "V2352 SM-A536E 23053RN02A SM-G990B XT2423 SM-A135F CPH2579 SM-X210 2312DRA50G SM-A047M V2310 SM-T510"
)
_UPDATES_ITSELF = 3
_MEAN_UPDATE_S = 3 * DAY_S


class _Family(NamedTuple):
    platform: int
    setting: int
    share: float
    releases: list[str]


def _blink(system: str, product: str = "Chrome/{0}.0.0.0 ", suffix: str = "") -> list[str]:
    builds = ((n, f"{n}.0.{7680 - 57 * (146 - n)}.{40 + n * 37 % 130}") for n in _CHROMES)
    return [_BLINK.format(system, product.format(*build), suffix.format(*build)) for build in builds]


def _webkit(system: str, product: str) -> list[str]:
    releases = _SAFARIS.split()
    # From release 26, Safari no longer tells the system's version.
    systems = (system.format(min(n, "18.7").replace(".", "_")) for n in releases)
    return [_WEBKIT.format(name, product.format(n)) for name, n in zip(systems, releases, strict=True)]


def _families() -> list[_Family]:
    firefox = [f"Mozilla/5.0 ({_WINDOWS}; rv:{n + 3}.0) Gecko/20100101 Firefox/{n + 3}.0" for n in _CHROMES]
    samsung = [
        _BLINK.format(_ANY_ANDROID, f"SamsungBrowser/{29 - n}.0 Chrome/{136 - 5 * n}.0.0.0 Mobile ", "")
        for n in range(8)
    ]
    rows = [
        (DESKTOP, BROWSER, 0.5, _blink(_WINDOWS)),
        (DESKTOP, BROWSER, 0.13, _blink(_MAC)),
        (DESKTOP, BROWSER, 0.03, _blink("X11; Linux x86_64")),
        (DESKTOP, BROWSER, 0.15, _blink(_WINDOWS, suffix=" Edg/{0}.0.0.0")),
        (DESKTOP, BROWSER, 0.07, firefox),
        (DESKTOP, BROWSER, 0.12, _webkit(_MAC, "Version/{} Safari/605.1.15")),
        (ANDROID, BROWSER, 0.88, _blink(_ANY_ANDROID, "Chrome/{0}.0.0.0 Mobile ")),
        (ANDROID, BROWSER, 0.12, samsung),
        (ANDROID, APP, 0.2, [f"okhttp/{n}" for n in ("5.3.0", "4.12.0", "4.11.0", "4.9.2", "3.14.9")]),
    ]
    for rank, model in enumerate(_MODELS.split()):
        system, share = f"Linux; Android {16 - rank // 4}; {model}; wv", 1 / (rank + 2)
        webview = "Version/4.0 Chrome/{1} Mobile "
        rows += [
            (ANDROID, APP, share, _blink(system, webview)),
            (ANDROID, SOCIAL, share, _blink(system, webview, " [FB_IAB/FB4A;FBAV/549.0.0.41.68;]")),
        ]
    for apple, share in (("iPhone; CPU iPhone OS {}", 0.92), ("iPad; CPU OS {}", 0.08)):
        system = apple + " like Mac OS X"
        rows += [
            (IOS, BROWSER, share * 0.85, _webkit(system, "Version/{} Mobile/15E148 Safari/604.1")),
            (IOS, BROWSER, share * 0.15, _webkit(system, "CriOS/145.0.7632.55 Mobile/15E148 Safari/604.1")),
            (IOS, APP, share, _webkit(system, "Mobile/15E148")),
            (IOS, SOCIAL, share, _webkit(system, "Mobile/15E148 [FBAN/FBIOS;FBAV/549.0.0.33.70;FBSV/{}]")),
        ]
    return [_Family(*row) for row in rows]


_FAMILIES = _families()
AGENTS = pl.Series([*DECLARED, *(agent for family in _FAMILIES for agent in family.releases)])
_RELEASES = np.array([len(family.releases) for family in _FAMILIES])
_NEWEST = len(DECLARED) + np.cumsum(_RELEASES) - _RELEASES
_AGES = Weights(np.arange(1, len(_CHROMES)) ** -1.6)


class Agents:
    """Who runs what. Tastes differ by country."""

    def __init__(self, rng: np.random.Generator, start: float, end: float) -> None:
        shares = [
            [family.share * (family[:2] == _runs_as(platform, setting)) for family in _FAMILIES]
            for platform in (ANDROID, IOS, DESKTOP)
            for setting in (BROWSER, APP, SOCIAL)
        ]
        taste = rng.lognormal(0, 0.5, (len(COUNTRIES), 1, len(_FAMILIES)))
        self._families = Weights((taste * shares).reshape(-1, len(_FAMILIES)))
        self._released = rng.uniform(start - _MEAN_UPDATE_S, end)

    def of(self, software: Keys, setting: Indexes | int, time: Floats, behind: int = 0) -> Indexes:
        """Positions in `AGENTS`. `software` is a device's key; `behind` makes it so many releases older."""
        row = np.asarray(segment_of(software) * _SETTINGS + setting)
        family = self._families.pick(unit("family", software), row)
        age = 1 + _AGES.pick(unit("age", software))
        updated = time > self._released - _MEAN_UPDATE_S * np.log1p(-unit("updates", software))
        age = age - (updated & (age <= _UPDATES_ITSELF) & (behind == 0)) + behind
        return np.asarray(_NEWEST[family] + np.minimum(age, _RELEASES[family] - 1))


def _runs_as(platform: int, setting: int) -> tuple[int, int]:
    """A desktop opens social links in its browser, and runs an app in an Android emulator."""
    if platform == DESKTOP:
        return (ANDROID, APP) if setting == APP else (DESKTOP, BROWSER)
    return platform, setting
