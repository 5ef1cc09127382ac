import pytest

from tests.events.reading import CLICK, NOON, decode
from tests.files.reading import frame_of, read, source_of

MIDDLE = '[02/Jan/2027:12:00:00 +0000] "GET /click HTTP/1.1" 302 5'
COMBINED = f'10.0.0.1 - - {MIDDLE} "-" "Agent"'


@pytest.mark.parametrize(
    ("start", "host"),
    [
        ("1.2.3.4 - -", None),
        ("1.2.3.4 - jo ann", None),
        ('1.2.3.4 - ""', None),
        ("1.2.3.4 ident jo", None),
        ("ads.example.com 1.2.3.4 - -", "ads.example.com"),
        ("ads.example.com:443 1.2.3.4 - jo", "ads.example.com:443"),
        ("10.0.0.9 1.2.3.4 - -", "10.0.0.9"),
        ("- 1.2.3.4 - -", "-"),
        ("1.2.3.4, 10.0.0.1, 10.0.0.2 - -", None),
        ("ads.example.com 1.2.3.4,10.0.0.1 - -", "ads.example.com"),
        ("1.2.3.4 - [1.2.3.4] - -", None),
        ("Jan  2 12:00:00 web nginx[71]: 1.2.3.4 - -", "Jan  2 12:00:00 web nginx[71]:"),
    ],
)
def test_the_client_is_found_whatever_comes_before_it(tmp_path, start, host):
    frame = read(tmp_path, f"{start} {MIDDLE}\n", keep=["host"])
    assert frame.select("ip", "timestamp", "kept.host").rows() == [("1.2.3.4", NOON, host)]


@pytest.mark.parametrize(
    ("end", "agent", "extra"),
    [
        (' "x"', None, "x"),
        (" 0.25", None, "0.25"),
        (' 0.25 "x"', None, '0.25 "x"'),
        (' "-" "Agent" "-"', "Agent", None),
        (' "-" "Agent" "x" 0.25\r', "Agent", '"x" 0.25'),
    ],
)
def test_any_fields_may_follow(tmp_path, end, agent, extra):
    frame = read(tmp_path, f"1.2.3.4 - - {MIDDLE}{end}\n", keep=["extra"])
    assert frame.select("rejection", "user_agent", "kept.extra").rows() == [(None, agent, extra)]


@pytest.mark.parametrize(
    ("end", "source"),
    [
        ('"{}"', "extra"),
        ('"{}" 0.25', "extra"),
        ('0.25 "a b" "{}" "c"', "extra.3"),
        ('note="xff=5.5.5.5" xff="{}" rt=0.25', "extra.xff"),
    ],
)
def test_a_forwarded_address_is_read_bare(tmp_path, end, source):
    sent = ["1.2.3.4", "1.2.3.4, 10.0.0.7", "2001:db8::1,10.0.0.7", "unknown, 1.2.3.4:555, 10.0.0.7", "-"]
    content = "".join(f"{COMBINED} {end.format(value)}\n" for value in sent)
    addresses = read(tmp_path, content, map={"ip": f"{source}|ip"})["ip"].to_list()
    assert addresses == ["1.2.3.4", "1.2.3.4", "2001:db8::1", "1.2.3.4", "10.0.0.1"]


def test_a_list_of_proxies_is_read_so_in_any_format():
    clicks = [CLICK | {"ip": value} for value in ("1.2.3.4, 10.0.0.7", "opaque, id")]
    assert decode(clicks).frame["ip"].to_list() == ["1.2.3.4", "opaque, id"]


def test_one_address_for_every_click_is_pointed_out(tmp_path):
    content = "".join(f'{COMBINED} "1.2.3.{number}"\n' for number in range(100))
    for mapping, noted in (({}, True), ({"ip": "extra"}, False)):
        frame_of(source := source_of(tmp_path, content, map=mapping))
        assert any("the same `ip`" in note for note in source.notes) == noted
