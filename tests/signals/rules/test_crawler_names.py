import gzip

import polars as pl
import pytest

from detector.signals.rules import crawler_names
from detector.signals.rules.crawler_names import is_tool, name_robots

LISTED = crawler_names._listed()
WEB_VIEW = "AppleWebKit/537.36 (KHTML, like Gecko) Version/4.0 Chrome/140.0.7339.207 Mobile Safari/537.36"
HANDSETS = [
    f"Mozilla/5.0 (Linux; Android 15; NAME Build/NAME; wv) {WEB_VIEW}",
    f"Mozilla/5.0 (Linux; Android 9; moto g(7) NAME) {WEB_VIEW} Instagram 406 Android (HTC; NAME)",
    f"Mozilla/5.0 (Linux; Android 9) {WEB_VIEW} [FB_IAB/FB4A;FBDV/NAME;]",
    "Dalvik/2.1.0 (Linux; U; Android 13; NAME Build/TP1A)",
]
DESKTOP = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0"


def named(agents):
    agents = pl.Series(agents)
    return agents.filter(name_robots(agents)).to_list()


@pytest.fixture
def update(monkeypatch):
    def update(entries):
        monkeypatch.setattr(crawler_names, "_listed", lambda: [*LISTED, *entries])
        crawler_names._patterns.cache_clear()

    yield update
    crawler_names._patterns.cache_clear()


@pytest.mark.parametrize("vetted_until", [crawler_names.VETTED_UNTIL, "9999"])
def test_no_real_device_is_a_robot(real_data, monkeypatch, update, vetted_until):
    """While it holds for 9999 too, `VETTED_UNTIL` may be raised to the installed list's latest entry."""
    monkeypatch.setattr(crawler_names, "VETTED_UNTIL", vetted_until)
    update([])
    agents = gzip.decompress((real_data / "device-agents.txt.gz").read_bytes()).decode().splitlines()
    assert len(agents) > 30_000
    assert named(agents) == ["Wget/1.11.4 Red Hat modified"]  # a script, on a real desktop


def test_a_handset_may_be_called_by_any_name_on_the_list():
    words = [entry["pattern"] for entry in LISTED if entry["pattern"].isalnum()]
    assert {"Butterfly", "Fever", "HeadlessChrome"} < set(words)
    assert (
        named([agent.replace("NAME", word) for agent in HANDSETS for word in [*words, "AP3A.240617.008"]])
        == []
    )


def test_an_app_may_be_called_by_a_plain_word_on_the_list():
    assert (
        named(["Fever/5.1 CFNetwork/1494 Darwin/23.4.0", f"Mozilla/5.0 (Android 9) {WEB_VIEW} Butterfly/2"])
        == []
    )


def test_the_lists_own_examples_are_still_found():
    entries = (entry for entry in LISTED if entry["pattern"] not in crawler_names._ALSO_PEOPLE)
    examples = [agent for entry in entries for agent in entry["instances"]]
    assert len(named(examples)) >= 0.998 * len(examples) > 2000


@pytest.mark.parametrize("dated", [{}, {"addition_date": "2099/01/01"}])
def test_an_update_finds_new_robots_and_no_people(update, dated):
    people = [*HANDSETS, DESKTOP, "Podcasts/4.1"]
    robot = "Mozilla/5.0 (compatible; Newcomer/1.0)"
    assert named([robot]) == []
    patterns = ("NAME", "Instagram", r"Chrome\/140", "Win64", "Dalvik", "Podcasts", "Newcomer")
    update({"pattern": pattern, "instances": people, **dated} for pattern in patterns)
    assert named([*people, robot]) == [robot]


def test_tools_are_told_from_crawlers_and_people():
    tools = ["curl/8.4.0", "python-requests/2.31.0", DESKTOP.replace("Chrome", "HeadlessChrome")]
    others = ["Googlebot/2.1", "Twitterbot/1.0", "okhttp/4.12.0", HANDSETS[0].replace("NAME", "Jetty"), None]
    assert is_tool(pl.Series(tools + others)).to_list() == [True] * 3 + [False] * 5
