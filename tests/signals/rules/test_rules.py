import numpy as np
import pytest

from detector.engine.verdicts import Verdict
from detector.signals.catalogue import RULES
from detector.signals.rules.lists import FIELDS, PLURALS
from tests.traffic import addresses, bots, clicks, crowd, engine, judged, mixed, names


def codes(seconds, judge=None, **fields):
    strangers = {"device_id": names("d", range(len(seconds))), "ip": addresses(range(len(seconds)))}
    frame = clicks(seconds, **(strangers | fields))
    return [";".join(found) for found in judged(frame, judge or engine(state__memory_mb=1))["codes"]]


def test_only_the_copy_of_a_click_id_is_void_and_only_within_the_horizon():
    found = codes([0, 10, 86_400, 86_401, 86_500], click_id="k1")
    assert found == ["", "repeated_click_id", "repeated_click_id", "", "repeated_click_id"]


def test_a_repeat_is_unbillable_and_its_flag_says_so():
    verdicts = engine().process(clicks([0, 7.5], click_id="k1", ip="9.9.9.9"))
    assert verdicts.verdict.tolist() == [Verdict.VALID, Verdict.INVALID]
    assert verdicts.unbillable.tolist() == [False, True]
    [[reason]] = verdicts.flags.reasons
    assert (reason.entity, reason.observed) == ("click:k1", 7.5)
    assert "only this copy is void" in reason.text


def test_a_stream_delivered_twice_makes_nobody_suspicious():
    once = mixed(crowd(5000, 3600), bots(1, 11, 2000, 3600))
    once = once.with_columns(click_id=np.array(names("k", range(once.height))))
    result = judged(mixed(once, once))
    assert (result["verdict"] == Verdict.INVALID).sum() >= once.height
    assert not result["fraud"].any()


@pytest.mark.parametrize(
    ("seconds", "campaigns", "expected"),
    [
        ([0.5, 2.4, 4.5], "aaa", ["", "double_click", ""]),
        ([0.5, 1.0, 1.5], "aba", ["", "", "double_click"]),
        ([5.5, 4.5], "aa", ["", "double_click"]),
        ([0.5, 0.6], [None, None], ["", ""]),
        ([0.5, 0.6], ["{campaign}"] * 2, ["", ""]),
        # In whole seconds, two apart may be nearly three.
        ([1, 11, 21, 22, 24], "aaaaa", ["", "", "", "double_click", ""]),
        ([0, 60, 120, 120], "aaaa", [""] * 4),
    ],
)
def test_double_clicks(seconds, campaigns, expected):
    assert codes(seconds, device_id="d", campaign_id=list(campaigns)) == expected


def test_people_without_ids_at_one_gateway_do_not_double_each_other():
    frame = crowd(3000, 600).with_columns(
        ip=np.array(["9.9.9.9"] * 3000), device_id=np.array(["null"] * 3000)
    )
    assert (judged(frame)["verdict"] > 0).sum() <= 1
    assert codes([0.1, 0.9], device_id=None, ip="9.9.9.9", campaign_id="c") == ["", "double_click"]


@pytest.mark.parametrize(
    ("second", "delay", "expected"),
    [
        (0.5, 0.299, "accidental_tap"),
        (0.5, 0.3, ""),
        (0.5, -4, "click_before_impression"),
        (5, 0.1, "accidental_tap"),
        (5, 0, ""),  # both whole: up to a second may have passed
        (5, -1, "click_before_impression"),
    ],
)
def test_impossible_delays(second, delay, expected):
    assert codes([second], delay=delay) == [expected]


def test_click_times_cut_to_whole_seconds_get_the_benefit_of_the_doubt():
    seconds = [second + 0.5 * (second % 2) for second in range(50)]  # only every other one is cut
    found = codes([*seconds, 60, 61, 62], delay=[7.3] * 50 + [0.1, -0.4, -2.5])
    assert found[50:] == ["", "", "click_before_impression"]


def test_a_publisher_whose_clock_runs_ahead_is_soon_spared_and_injected_clicks_are_not():
    seconds, waits = np.arange(400) + 0.5, np.random.default_rng(1).lognormal(2, 1, 400)
    ahead = codes(seconds, publisher_id="p", delay=waits - 8)
    assert "click_before_impression" in ahead[:20]
    assert not any(ahead[20:])
    injected = codes(seconds, publisher_id="p", delay=np.tile([0.1, 0.1, 0.1, 0.1, -8], 80))
    assert set(injected[20:]) == {"click_too_soon", "click_before_impression"}


def test_in_whole_minutes_nothing_is_a_double_click():
    seconds = [0] * 60 + [7.5] + [60] * 60
    found = codes(seconds, device_id=names("d", [number % 30 for number in range(121)]), campaign_id="c")
    assert not any(found)


def test_a_redelivered_fraud_is_only_a_copy():
    verdicts = engine().process(clicks([0.5] * 20, click_id="k", device_id="d", user_agent="curl/8"))
    assert verdicts.unbillable.tolist() == [False] + [True] * 19
    assert verdicts.incidents == []


def test_placeholders_are_no_culprits_and_hide_no_crawler():
    frame = clicks(range(12), ip="0.0.0.0", publisher_id="p", user_agent="curl/8")
    assert [incident.culprit for incident in engine().process(frame).incidents] == ["publisher:p"]


@pytest.mark.parametrize(
    ("agent", "declared"),
    [
        ("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", True),
        ("Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 HeadlessChrome/120.0.0.0 Safari/537.36", True),
        ("python-requests/2.31.0", True),
        ("curl/8.4.0", True),
        ("Sogou web spider/4.0", True),
        ("okhttp/4.12.0", False),
        ("Dalvik/2.1.0 (Linux; U; Android 13; CUBOT_X30 Build/TP1A)", False),
        ("Mozilla/5.0 (Linux; Android 12) Chrome/114.0 Mobile Safari/537.36 SogouMobileBrowser/6.1", False),
        ("Mozilla/5.0 (Linux; Android 14; wv) Chrome/126.0 Mobile Safari/537.36 MetaIAB Facebook", False),
        (None, False),
    ],
)
def test_declared_crawlers(agent, declared):
    judge, expected = engine(state__memory_mb=1), ["declared_crawler" if declared else ""]
    assert codes([0], judge, user_agent=agent) == codes([9], judge, user_agent=agent) == expected


def test_each_rule_can_be_switched_off():
    fields = {"click_id": "k", "device_id": "d", "campaign_id": "c", "user_agent": "curl/8", "delay": 0.1}
    assert codes([0.5, 0.7], **fields) == [
        "declared_crawler;accidental_tap",
        "repeated_click_id;double_click;accidental_tap",
    ]
    assert codes([0.5, 0.7], engine(rules__enabled=False), **fields) == ["", ""]
    off = engine(
        rules__crawlers=False,
        rules__repeat_seconds=0,
        rules__double_click_seconds=0,
        rules__min_delay_seconds=0,
    )
    assert codes([0.5, 0.7], off, **fields) == ["", ""]


LISTED = {"ip": "9.9.9.9", "device_id": "d", "publisher_id": "p", "placement_id": "z"}
BREACHES = {
    **{f"denied_{kind}": {field: LISTED[field]} for kind, field in FIELDS.items()},
    "listed_network": {"ip": "8.8.8.8"},
    "declared_crawler": {"user_agent": "curl/8"},
    "click_before_impression": {"delay": -3},
    "click_too_soon": {"device_id": "hasty", "delay": 0.1},
    "repeated_click_id": {"click_id": "k"},
    "double_click": {"device_id": "twice", "campaign_id": "c"},
    "accidental_tap": {"delay": 0.1},
}


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.code)
def test_each_rule_is_broken_alone_and_gives_its_category(rule, tmp_path):
    (lists := tmp_path / "lists.toml").write_text(
        "[[deny]]\n" + "".join(f'{PLURALS[kind]} = ["{LISTED[field]}"]\n' for kind, field in FIELDS.items())
    )
    (hosting := tmp_path / "hosting.txt").write_text("8.8.8.0/24")
    judge = engine(state__memory_mb=1, rules__lists=lists, networks__givt={"hosting": hosting})
    frame = clicks(np.arange(6) + 0.5, **{"device_id": names("e", range(6))} | BREACHES[rule.code])
    expected = "unbillable" if rule.basis.unbillable else "givt"
    assert judged(frame, judge).select("codes", "category").row(-1) == ([rule.code], expected)
