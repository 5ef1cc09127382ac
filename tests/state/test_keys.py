import ipaddress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.state.arrays import State
from detector.state.columns import ADDRESS, SUBNET, open_columns
from detector.state.hashing import keys_of
from detector.state.identifier import Identifier
from detector.state.ip import address_names
from detector.state.table import Table
from tests.traffic import clicks


def plain_key(text):
    def mix(key, word):
        key = (key ^ word) * 0x2545F4914F6CDD1D % 2**64
        return key ^ key >> 29

    data = text.encode()
    key = mix(0x3C6EF372, len(data))
    for at in range(0, len(data), 8):
        key = mix(key, int.from_bytes(data[at : at + 8], "little"))
    return mix(key, 0x632BE5AB) | 1 if data else 0


@given(st.lists(st.text(max_size=40), max_size=20))
def test_keys_are_those_that_saved_state_was_made_with(texts):
    assert keys_of(texts).view(np.uint64).tolist() == [plain_key(text) for text in texts]


def identified(*ips):
    with open_columns(clicks([0] * len(ips), ip=ips)) as columns:
        Identifier(()).identify(columns)
        return columns


@settings(max_examples=100)
@given(st.ip_addresses())
def test_every_spelling_of_an_address_is_read_as_the_standard_library_reads_it(address):
    if address.version == 4:
        spellings = [f"{address}", f"{address}:443", f"::ffff:{address}", f"{address}, 10.0.0.1"]
        number = 0xFFFF << 32 | int(address)
    else:
        spellings = [f"{address}", address.exploded.upper(), f"[{address}]:443", f"{address}%eth0"]
        number = int(address)
    if not address.is_unspecified:
        columns = identified(*spellings)
        assert {int.from_bytes(groups.astype(">u2").tobytes()) for groups in columns.ip_groups} == {number}
        assert len(set(columns.keys[ADDRESS])) == 1


@pytest.mark.parametrize(
    "text", ["83230", "1.2.3", "1.2.3.256", "1.2.3.4.5", "a:b", "1::2::3", "12345::", "x" * 900]
)
def test_anything_else_is_an_opaque_id_without_a_subnet(text):
    columns = identified(text)
    assert columns.keys[ADDRESS, 0] != 0
    assert columns.keys[SUBNET, 0] == 0
    assert not columns.ip_groups.any()


def test_an_ipv6_host_is_its_64_and_its_subnet_the_48():
    keys = identified("2001:db8:1:2::1", "2001:db8:1:2:ffff::9", "2001:db8:1:3::1", "2001:db8:2:2::1").keys
    assert keys[ADDRESS, 0] == keys[ADDRESS, 1] != keys[ADDRESS, 2]
    assert keys[SUBNET, 0] == keys[SUBNET, 2] != keys[SUBNET, 3]


@given(st.lists(st.sampled_from([0, 1, 0xDB8, 0xFFFF]), min_size=4, max_size=4).filter(lambda g: any(g[:3])))
def test_ipv6_networks_are_named_in_the_standard_form(groups):
    address = ":".join(f"{group:x}" for group in groups) + "::5"
    expected = tuple(str(ipaddress.ip_network(f"{address}/{bits}", strict=False)) for bits in (64, 48))
    assert address_names([*groups, 0, 0, 0, 5], address) == expected


@given(st.lists(st.integers(0, 30), max_size=100))
def test_a_roomy_table_is_a_dictionary(keys):
    slots = Table(State(), "test", 2**16).locate(np.array(keys, np.int64)).tolist()
    rows = {}
    for key, slot in zip(keys, slots, strict=True):
        if key == 0:
            assert slot == -1
        else:
            assert slot & 1 == (key not in rows)
            assert rows.setdefault(key, slot >> 1) == slot >> 1
    assert len(set(rows.values())) == len(rows)


def test_a_full_table_evicts_one_off_keys_first_and_counts_them():
    table = Table(State(), "test", 1024)
    keys = np.arange(2, 20_002)
    keys[:2] = keys[::1500] = 1  # comes round less often than the table turns over
    slots = table.locate(keys)
    assert (slots[keys == 1] & 1).sum() == 1
    assert table.usage.tolist() == [1024, len(set(keys)) - 1024]


@pytest.mark.parametrize("size", [8, 700, 1024, 1500, 9000])
def test_a_table_restored_at_another_size_keeps_the_keys_that_returned(size):
    def table_of(capacity):
        table = Table(state := State(), "test", capacity)
        return state, table, table.rows("value", np.dtype(np.int64))

    state, table, rows = table_of(1024)
    regulars = np.arange(1, 1 + min(size // 2, 100))
    for keys in (regulars, np.arange(1000, 1300), regulars, np.arange(2000, 2900)):
        rows[table.locate(keys) >> 1] = keys
    other_state, other, other_rows = table_of(size)
    other_state.restore(saved := state.export(copy=True))
    other.restore(saved)
    slots = other.locate(regulars)
    assert not (slots & 1).any()
    assert other_rows[slots >> 1].tolist() == regulars.tolist()
    assert (other.locate(np.arange(5000, 5100)) & 1).all()
