import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.messages.spellings import Secrets

UUID = "6d92078a-8246-4ba4-ae5b-76104861e7dc"
IPV6 = "2001:db8::8a2e:370:7334"


def without(value, text):
    return Secrets([(value, "*")]).without(text)


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        ("ann.lee@example.org", "Ann.Lee@Example.ORG"),
        ("ann.lee@example.org", "ann.lee%40example.org"),
        ("ann.lee@example.org", "%61nn%252Elee%2540example.org"),
        ("ann.lee@example.org", "ann.lee\\u0040example.org"),
        ("ann.lee@example.org", "ann.lee%5Cu0040example.org"),
        ("ann.lee@example.org", "ann.lee&#64;example.org"),
        ("ann.lee%40example.org", "ann.lee@example.org"),
        ("Zoë Strauß", "ZOE\u0308+STRAUSS"),
        ("Zoë Strauß", "Zo%C3%AB%20Strau%C3%9F"),
        ("Zoë Strauß", "Zo%EB%20Strau%DF"),
        (UUID, UUID.upper().replace("-", "")),
        (UUID.replace("-", ""), UUID.replace("-", "_")),
        ("00012345678", "12345678"),
        ("12345678.0", "12345678"),
        ("203.0.113.77", "203-0-113-77"),
        ("203.0.113.77", "203.000.113.077"),
        ("203.0.113.77", "77.113.0.203"),
        ("203.0.113.77", "CB00714D"),
        ("203.0.113.77", "3405803853"),
        ("3405803853", "203.0.113.77"),
        ("203.0.113.77:443, 10.0.0.1", "203.0.113.77"),
        ("::ffff:cb00:714d", "203.0.113.77"),
        ("::ffff:203.0.113.77", "203_0_113_77"),
        ("8.8.4.4", "8%2E8%2E4%2E4"),
        (IPV6, "2001:0DB8:0000:0000:0000:8A2E:0370:7334"),
        (IPV6, "2001%3Adb8%3A0%3A0%3A0%3A8a2e%3A370%3A7334"),
        ("[2001:0db8:0:0:0:8a2e:0370:7334]:443", IPV6),
    ],
)
def test_a_value_is_found_in_another_spelling(value, spelling):
    assert without(value, f"/c?a%3D{spelling}%26b={spelling}") == "/c?a%3D*%26b=*"


def test_a_percent_sign_before_a_value_is_no_escape():
    assert without("ab12cd34", "100%ab12cd34") == "100%*"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("19", "app=19"),
        ("0.25", "0.25"),
        ("10.0.0.1", "10.0.0.12"),
        ("54321", "1798854321000"),
        ("-----", "-"),
    ],
)
def test_a_short_value_is_not_found_by_chance(value, text):
    assert without(value, text) == text


ENCODINGS = [str.lower, quote, quote_plus, lambda text: json.dumps(text)[1:-1]]


@given(
    st.text(st.characters(categories=["L", "Nd"]), min_size=4),
    st.lists(st.sampled_from(ENCODINGS), max_size=3),
)
def test_nothing_of_a_value_is_left_under_any_layers_of_encoding(middle, encodings):
    text = value = f"wxy {middle}@xyz"
    for encode in encodings:
        text = encode(text)
    assert without(value, f"({text})") == "(*)"


@given(st.text("%\\u&#;0189adcDé: ."))
def test_other_text_is_left_as_it_is(text):
    assert without("zzzzzzz", f"{text} zzzzzzz {text}") == f"{text} * {text}"
