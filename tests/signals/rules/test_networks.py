import ipaddress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from detector.errors import UsageError
from detector.settings import load_settings
from detector.signals.rules.networks import load_networks
from detector.signals.rules.range_files import read_ranges
from detector.signals.rules.ranges import IPV4_MAPPED, Ranges, parse_range
from tests.traffic import clicks, engine, names


def groups_of(numbers):
    packed = b"".join(number.to_bytes(16) for number in numbers)
    return np.frombuffer(packed, ">u2").astype(np.uint16).reshape(-1, 8)


def described(settings, addresses):
    parsed = map(ipaddress.ip_address, addresses)
    groups = groups_of(int(each) + (IPV4_MAPPED if each.version == 4 else 0) for each in parsed)
    return load_networks(load_settings(None, {"networks": settings})).describe(groups).rows()


def written(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def database(path, records, version=6, kind="GeoLite2-ASN"):
    writer = MMDBWriter(ip_version=version, database_type=kind, ipv4_compatible=version == 6)
    for network, record in records.items():
        writer.insert_network(IPSet([network]), record)
    writer.to_db_file(str(path))
    return path


places = st.integers(1, 40).map(lambda number: number // 7 * 2**64 + number % 7 * 2**61 + 1)


@given(st.lists(st.tuples(places, places).map(sorted), max_size=12), st.lists(places, min_size=1))
def test_ranges_agree_with_a_plain_search(ranges, addresses):
    expected = [
        max((at for at, (first, stop) in enumerate(ranges) if first <= address < stop), default=-1)
        for address in addresses
    ]
    assert Ranges(ranges, range(len(ranges)), -1).look_up(groups_of(addresses)).tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        "203.0.113.0/24",
        "\ufeff# Hosting\r\n\r\n203.0.113.9/24  # a note\r\n",
        b"; H\xe9bergeurs\n203.0.113.0/24 ; SBL1\n",
        'ipv4_network,owner\n"203.0.113.0/24","Example, Inc."',
        "203.0.113.0-203.0.113.255",
        "203.0.113.0 - 203.0.113.255\tExample",
        "203.0.113.0/24 - Example",
        "203.0.113.0,203.0.113.255,Example,http://example.com/",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read_ranges(written(tmp_path / "list", text)) == [parse_range("203.0.113.0/24")]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("10.0.0.0/8\n\n10.0.0.300", "line 3: cannot read '10.0.0.300'"),
        ("10.0.0.0/8\nnetwork", "line 2"),
        ("Example,10.0.0.0/8", "line 1"),
        ("10.0.0.9-10.0.0.1", "line 1"),
        ("10.0.0.1, 99.0.0.1", "line 1"),
        ("10.0.0.0 255.0.0.0 Example", "line 1"),
        ("<html>Not found</html>", "line 1"),
        ("# nothing\n", "holds no address"),
    ],
)
def test_a_bad_list_is_refused_by_line(tmp_path, text, complaint):
    with pytest.raises(UsageError, match=complaint):
        read_ranges(written(tmp_path / "list", text))


def test_only_a_givt_list_convicts_and_an_allow_entry_lifts_it(tmp_path):
    judge = engine(
        networks__givt={"cloud {x}": written(tmp_path / "a", "203.0.113.0/24\n2001:db8::/32")},
        networks__evidence={"vpn": written(tmp_path / "b", "198.51.100.7")},
        rules__lists=written(tmp_path / "lists.toml", '[[allow]]\naddresses = ["203.0.113.9"]'),
    )
    ips = ["203.0.113.1", "2001:DB8::1", "203.0.113.9", "198.51.100.7", "opaque", None]
    verdicts = judge.process(clicks(range(6), ip=ips, device_id=names("d", range(6))))
    assert verdicts.category.tolist() == [2, 2, 0, 0, 0, 0]
    [reason] = verdicts.flags.reasons[0]
    assert (reason.code, reason.entity) == ("listed_network", "address:203.0.113.1")
    assert reason.text.endswith('called "cloud {x}"')


def test_addresses_are_described_by_lists_and_databases(tmp_path):
    example = {"autonomous_system_number": 64500, "autonomous_system_organization": "Example Hosting"}
    systems = {"203.0.113.0/25": example, "2001:db8::/32": {"traits": {"autonomous_system_number": 64501}}}
    flags = {"203.0.113.0/24": {"is_anonymous": True, "is_anonymous_vpn": True}}
    settings = {
        "givt": {"hosting": written(tmp_path / "a", "203.0.113.1")},
        "evidence": {"relay": written(tmp_path / "b", "203.0.113.0/30")},
        "databases": [
            database(tmp_path / "c", systems),
            database(tmp_path / "d", flags, 4, "GeoIP2-Anonymous-IP"),
        ],
    }
    expected = {
        "2001:db8::9": ("AS64501", None),
        "203.0.113.128": (None, "anonymous_vpn"),
        "203.0.113.127": ("AS64500 Example Hosting", "anonymous_vpn"),
        "203.0.113.2": ("AS64500 Example Hosting", "relay"),
        "203.0.113.1": ("AS64500 Example Hosting", "hosting"),
        "203.0.112.255": (None, None),
        "2001:db9::": (None, None),
        "::": (None, None),
    }
    assert described(settings, [*expected] * 2) == [*expected.values()] * 2
    assert described(settings, []) == []
    assert described({}, ["203.0.113.1"]) == [(None, None)]


def test_what_is_no_database_of_networks_is_refused(tmp_path):
    city = database(tmp_path / "city", {"10.0.0.0/8": {"city": "x"}}, kind="GeoLite2-City")
    for path, complaint in (
        (city, "only places addresses"),
        (written(tmp_path / "asn.tar.gz", "packed"), "not a MaxMind database"),
        (tmp_path / "absent", "cannot read"),
    ):
        with pytest.raises(UsageError, match=complaint):
            described({"databases": str(path)}, [])


def test_a_name_is_of_one_kind():
    with pytest.raises(UsageError, match="`vpn` is under both"):
        load_settings(None, {"networks.givt.vpn": "a", "networks.evidence.vpn": "b"})
