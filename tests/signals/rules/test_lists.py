import ipaddress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.api import new_engine
from detector.errors import UsageError
from detector.settings import load_settings
from detector.signals.rules.lists import Entry, Lists, load_lists
from tests.traffic import bots, clicks, crowd, engine, judged, mixed

LISTS = """
[[deny]]
addresses = ["203.0.113.0/24", "2001:db8::/32", 83230]
note = "a data centre"

[[deny]]
devices = ["007"]
publishers = [42]
until = 2027-01-02T11:00:00Z

[[allow]]
addresses = ["203.0.113.128/25"]
devices = ["bot0"]
"""


@pytest.fixture
def lists(tmp_path):
    path = tmp_path / "lists.toml"
    path.write_bytes(b"\xef\xbb\xbf" + LISTS.replace("\n", "\r\n").encode())
    return path


@pytest.mark.parametrize(
    ("second", "fields", "expected"),
    [
        (0, {"ip": "203.0.113.7"}, ["denied_address"]),
        (0, {"ip": "::ffff:203.0.113.7"}, ["denied_address"]),
        (0, {"ip": "2001:DB8:5::1"}, ["denied_address"]),
        (0, {"ip": "83230"}, ["denied_address"]),
        (0, {"ip": "203.0.114.0"}, []),
        (0, {"ip": "203.0.113.200", "user_agent": "curl/8"}, []),
        (0, {"device_id": "7"}, []),
        (3599, {"device_id": "007", "publisher_id": "42"}, ["denied_device", "denied_publisher"]),
        (3600, {"device_id": "007", "publisher_id": "42"}, []),
    ],
)
def test_lists_match_and_expire_on_event_time(lists, second, fields, expected):
    result = judged(clicks([second], **fields), engine(rules__lists=lists, state__memory_mb=1))
    assert result["codes"].to_list() == [expected]


def test_all_of_ipv6_is_not_ipv4():
    judge = engine(state__memory_mb=1)
    judge.lists = Lists([], [Entry(["::/0"])])
    assert judge.process(clicks([0, 0, 0], ip=["2001:db8::1", "9.9.9.9", "83230"])).verdict.tolist() == [
        1,
        0,
        0,
    ]


def test_lists_change_verdicts_and_nothing_else(lists):
    frame = mixed(crowd(5000, 3600), bots(2, 200, 2000, 3600))
    plain, listed = judged(frame), judged(frame, engine(rules__lists=lists))
    assert plain.filter(device_id="bot0")["fraud"].any()
    assert not listed.filter(device_id="bot0")["fraud"].any()
    assert listed.filter(device_id="bot1")["fraud"].any()
    np.testing.assert_array_equal(plain["score"], listed["score"])


@given(
    st.lists(st.tuples(st.integers(0, 255), st.sampled_from([0, 24, 26, 29, 32]), st.booleans()), max_size=6)
)
def test_nested_ranges_hold_while_any_of_them_does(ranges):
    networks = [
        (ipaddress.ip_network(f"9.9.9.{host}/{bits}", strict=False), live) for host, bits, live in ranges
    ]
    judge = engine(state__memory_mb=1)
    judge.lists = Lists(
        [], [Entry([str(net)], until="2030-01-01" if live else "2020-01-01") for net, live in networks]
    )
    ips = [ipaddress.ip_address(f"9.9.9.{host}") for host in range(256)]
    denied = judge.process(clicks([0] * 256, ip=[str(ip) for ip in ips])).verdict > 0
    assert denied.tolist() == [any(live and ip in net for net, live in networks) for ip in ips]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[deny]]\naddresses = ["203.0.113.0/33"]', "203.0.113.0/33"),
        ('[[deny]]\nadresses = ["1.2.3.4"]', "adresses"),
        ('[[deny]]\ndevices = ["a"]\nuntil = "soon"', "soon"),
        ("[[deny]]\nuntil = 5", "until"),
        ("[[deny]", "line 1"),
        ('[[deny]]\ndevices = ["a"]\nof_publisher = "p"', "of_publisher"),
        ('[[deny]]\ndevices = ["a"]\nhashed = ["device_id"]', "HASH_KEY"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "lists.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"lists\.toml: .*{cause}"):
        load_lists(load_settings(overrides={"rules.lists": tmp_path / "lists.toml"}))


def test_several_files_add_up_and_may_name_placements_and_keyed_hashes(tmp_path):
    key = {"output.hash_key": "sixteen letters or more"}
    hashed = load_settings(overrides=key).output.hasher()
    (tmp_path / "own.toml").write_text('[[deny]]\nplacements = ["anywhere"]\n[[allow]]\nplacements = ["qa"]')
    (tmp_path / "block.toml").write_text(
        f'[[deny]]\nplacements = ["top"]\nof_publisher = "{hashed("p7")}"\nhashed = ["publisher_id"]\n'
        f'[[deny]]\ndevices = ["{hashed("bot")}"]\nhashed = ["device_id"]'
    )
    judge = new_engine(
        load_settings(None, key | {"rules.lists": f"[{tmp_path}/own.toml,{tmp_path}/block.toml]"})
    )
    rows = [
        ("p7", "top", "a"),
        ("p8", "top", "b"),
        (None, "anywhere", "c"),
        ("p7", None, "bot"),
        ("p7", "qa", "bot"),
    ]
    publishers, placements, devices = map(list, zip(*rows, strict=True))
    frame = clicks([0, 10, 20, 30, 40], publisher_id=publishers, placement_id=placements, device_id=devices)
    flags = judge.process(frame).flags
    found = {
        row: [why.code for why in reasons] for row, reasons in zip(flags.rows, flags.reasons, strict=True)
    }
    assert found == {0: ["denied_placement"], 2: ["denied_placement"], 3: ["denied_device"]}
