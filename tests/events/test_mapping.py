import pytest

from detector.events.mapping import FieldMapping, possible_sources
from detector.events.names import USUAL_NAMES, normalised
from detector.settings import load_settings
from detector.settings.input import InputSettings
from tests.events.reading import CLICK, NOON, decode, read_one


def fields(click):
    return {field: click[field] for field in USUAL_NAMES if click[field] is not None}


@pytest.mark.parametrize("name", ["Click Time", "click_time", "ts", "@timestamp", "EVENT-TIME (UTC)"])
def test_usual_names_in_any_case_or_spacing(name):
    click = read_one({name: NOON, "IP Address": "a", "userAgent": "u", "site_id": 4})
    assert fields(click) == {"timestamp": NOON, "ip": "a", "user_agent": "u", "publisher_id": "4"}


def test_labels_and_doubtful_names_are_not_taken():
    extra = dict.fromkeys(
        ["label", "is_attributed", "attributed_time", "device", "id", "channel", "price"], 1
    )
    assert fields(read_one(CLICK | extra)).keys() == {"timestamp", "ip"}


def test_no_name_serves_two_fields():
    names = [normalised(name) for ranks in USUAL_NAMES.values() for name in " ".join(ranks).split()]
    assert len(names) == len(set(names))


def test_the_best_name_with_a_value_wins():
    clicks = [CLICK | {"user_id": "u", "device_id": value} for value in ("d", "", None)]
    assert decode(clicks).frame["device_id"].to_list() == ["d", "u", "u"]


def test_equally_likely_names_must_agree():
    clicks = [{"ts": 1, "client_ip": "a", "user_ip": other} for other in ("a", None, "b")]
    rejections = decode([*clicks, clicks[2] | {"ip": "c"}]).frame["rejection"].to_list()
    assert [bool(rejection) for rejection in rejections] == [False, False, True, False]
    assert "'client_ip' or 'user_ip'. Choose one with --map ip=COLUMN" in rejections[2]


@pytest.mark.parametrize(
    ("field", "source", "sent", "expected"),
    [
        ("device_id", "a.b.c", {"a": {"B": {"c": 1}}}, "1"),
        ("device_id", "a.b", {"a.b": 1}, "1"),
        ("device_id", "a.b", {"a_b": 1}, "1"),
        ("device_id", "a.b", {"a": []}, None),
        ("device_id", "a", {"A": 1, "a": 2}, "2"),
        ("device_id", "设备", {"设备": 1}, "1"),
        ("device_id", "ip+model", {"model": 1}, "10.0.0.1+1"),
        ("device_id", "ip+model", {}, None),
        ("device_id", "idfa|gaid", {"idfa": "", "gaid": 2}, "2"),
        ("device_id", "a|a.b", {"a": {"b": 2}}, "2"),
        ("device_id", "", {"device_id": 1}, None),
        ("publisher_id", "site+zone", {"site": 1}, "1"),
        ("publisher_id", "site+zone", {"site": 1, "zone": 2}, "1+2"),
        ("timestamp", "day+hour", {"day": "2027-01-02", "hour": "12:00:00"}, NOON),
    ],
)
def test_map(field, source, sent, expected):
    assert read_one(CLICK | sent, map={field: source})[field] == expected
    others = [CLICK | {"a": 5, "b": 5, "model": 5, "zone": 5, "site": 5}, CLICK | {"a": {"b": {"c": 5}}}]
    assert decode([CLICK | sent, *others], map={field: source}).frame[field][0] == expected


def test_a_mapped_column_is_not_also_guessed():
    click = read_one(CLICK | {"user_id": 3}, map={"publisher_id": "user_id"})
    assert (click["publisher_id"], click["device_id"]) == ("3", None)
    assert read_one(CLICK, map={"device_id": "ip"})["ip"] == CLICK["ip"]


def test_the_filter_passes_over_other_events_but_not_garbage():
    settings = load_settings(None, {"input.filter.event.kind": "click,tap (*)"}).input
    kinds = ["click", " CLICK ", "tap (long)", "view", "clicked", None]
    values = [CLICK | {"event": {"kind": kind}} for kind in kinds] + [{"heartbeat": 1}, b"?"]
    frame = decode(values, filter=settings.filter).frame
    assert frame["skipped"].to_list() == [False] * 3 + [True] * 4 + [False]
    assert frame["rejection"].is_null().to_list() == [True] * 7 + [False]


AD_CLICK = "unstruct_event_com_snowplowanalytics_snowplow_ad_click_1"
SNOWPLOW = {
    "event": "unstruct",
    "event_name": "ad_click",
    "event_id": "e",
    "page_urlhost": "news.example",
    "collector_tstamp": "2027-01-02T12:00:09Z",
    "derived_tstamp": "2027-01-02T12:00:00.000Z",
    "user_ipaddress": "a",
    "network_userid": "n",
    "domain_userid": "d",
    "useragent": "u",
    AD_CLICK: {"clickId": "k", "zoneId": "7", "campaignId": "12", "costModel": "cpc", "cost": 0.5},
}
SEGMENT = {
    "type": "track",
    "event": "Ad Clicked",
    "messageId": "k",
    "anonymousId": "d",
    "timestamp": "2027-01-02T12:00:00.000Z",
    "receivedAt": "2027-01-02T12:00:09.000Z",
    "context": {"ip": "a", "userAgent": "u", "campaign": {"name": "12", "source": "news.example"}},
    "properties": {"cost": 0.5},
}
COMMON = {"timestamp": NOON, "ip": "a", "device_id": "d", "user_agent": "u", "campaign_id": "12", "cost": 0.5}
APPSFLYER = {"IP": "a", "Advertising ID": "d", "User Agent": "u", "Media Source": "net", "Campaign": "name"}


@pytest.mark.parametrize(
    ("preset", "event", "expected", "other"),
    [
        (
            "snowplow",
            SNOWPLOW,
            {"click_id": "k", "publisher_id": "news.example", "placement_id": "7"},
            {"event_name": "page_view"},
        ),
        ("segment", SEGMENT, {"click_id": "k", "publisher_id": "news.example"}, {"event": "Signed Up"}),
        (
            "appsflyer",
            APPSFLYER
            | {"Event Name": "install", "Event Time": "2027-01-02 13:00:00", "Attributed Touch Type": "click"}
            | {
                "Attributed Touch Time": "2027-01-02 12:00:00",
                "Campaign ID": 12,
                "Site ID": 4,
                "Cost Value": 0.5,
            },
            {"publisher_id": "net+4"},
            {"Attributed Touch Type": "impression"},
        ),
        (
            "appsflyer",
            APPSFLYER
            | {"event_name": "click", "event_time": "2027-01-02 12:00:00"}
            | {"af_c_id": 12, "af_siteid": 4, "af_cost_value": 0.5},
            {"publisher_id": "net+4"},
            {"event_name": "af_purchase"},
        ),
    ],
)
def test_presets(preset, event, expected, other):
    click, passed_over = decode([event, event | other], preset=preset).frame.rows(named=True)
    assert fields(click) == COMMON | expected
    assert (click["skipped"], passed_over["skipped"]) == (False, True)


def test_a_cost_per_thousand_is_not_taken_for_a_click_s():
    event = SNOWPLOW | {AD_CLICK: {"costModel": "cpm", "cost": 2.5}}
    assert read_one(event, preset="snowplow")["cost"] is None
    assert read_one(event, preset="snowplow", map={"cost": f"{AD_CLICK}.cost"})["cost"] == 2.5


def test_a_fitting_preset_is_suggested():
    columns = tuple((name,) for name in ["ip", "app", "device", "os", "channel", "click_time"])
    assert FieldMapping(InputSettings()).advice(columns).endswith("--preset talkingdata")
    assert FieldMapping(InputSettings()).advice(columns[4:]).endswith("--map publisher_id=channel")


def test_possible_sources_lists_every_part():
    sources = possible_sources(InputSettings(map={"device_id": "ip+context.os|uid"}))
    assert sources["device_id"] == ["ip", "context.os", "uid"]
    assert "ipaddress" in sources["ip"]


def test_a_placement_has_usual_names_and_never_costs_the_click():
    sent = [
        {"Sub Publisher": "s"},
        {"zone_id": 4},
        {"zone_id": 4, "placement_id": "p"},
        {"zone_id": 4, "zoneId": 5},
    ]
    frame = decode([CLICK | extra for extra in sent]).frame
    assert frame["placement_id"].to_list() == ["s", "4", "p", None]
    assert frame["rejection"].count() == 0
    columns = (("ts",), ("ip",), ("zone_id",))
    assert FieldMapping(InputSettings()).advice(columns).endswith("--map publisher_id=zone_id")


def test_an_appsflyer_install_is_a_click_only_if_a_click_won_it():
    install = APPSFLYER | {"Event Name": "install", "Sub Site ID": "s"}
    install |= dict.fromkeys(["Event Time", "Install Time"], "2027-01-02 12:00:09")
    touches = [("click", "2027-01-02 12:00:00"), ("", ""), ("click", "")]
    events = [install | {"Attributed Touch Type": kind, "Attributed Touch Time": at} for kind, at in touches]
    frame = decode([*events, install], preset="appsflyer").frame
    assert frame["skipped"].to_list() == [False, True, True, True]
    assert frame.select("timestamp", "conversion_time", "placement_id").row(0) == (
        NOON,
        NOON + 9 * 10**6,
        "s",
    )


@pytest.mark.parametrize(
    ("settings", "first", "second"),
    [({"preset": "appsflyer"}, "Advertising ID", "IDFV"), ({}, "idfa", "user_id")],
)
def test_an_id_of_zeros_does_not_outrank_a_real_one(settings, first, second):
    zeros = "00000000-0000-0000-0000-000000000000"
    click = {"event_name": "click", "event_time": NOON, "ip": "a"}
    clicks = [click | {first: one, second: other} for one, other in ((zeros, "v"), ("d", "v"), (zeros, ""))]
    assert decode(clicks, **settings).frame["device_id"].to_list() == ["v", "d", zeros]
