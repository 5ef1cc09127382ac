import pytest

from detector.errors import UsageError
from detector.messages.hidden_names import guarding_hidden_fields
from detector.settings import load_settings
from tests.judged import judged

COMMON = {"event": {"addr": "192.0.2.1", "note": '"zzyzx": {'}}
RARE = {"event": {"addr": "192.0.2.1", "user": {"E-Mail": None}, "items": [{"sku": 1}]}}


def check(names, *batches, setting="drop_fields"):
    settings = load_settings(None, {f"output.{setting}": names, "output.hash_key": "k" * 16})
    with guarding_hidden_fields(settings, "clicks.jsonl", (judged(each)[0] for each in batches)):
        return "accepted"


@pytest.mark.parametrize("name", ["user.email", "EMAIL", "user", "items.sku", "device_id", "phone?"])
def test_one_click_in_the_input_shows_a_name_to_be_real(name):
    assert check(name, [COMMON] * 3, [COMMON, RARE, COMMON]) == "accepted"


@pytest.mark.parametrize("setting", ["drop_fields", "hash_fields"])
@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("user.emial", "Did you mean `user.E-Mail`"),
        ("emali", "Did you mean `user.E-Mail`"),
        ("devise_id", "Did you mean `device_id`"),
        ("zzyzx", "They have: addr, note, user"),
        ("client_ip", "would hide nothing"),
    ],
)
def test_a_name_that_matches_nothing_is_refused(setting, name, hint):
    with pytest.raises(UsageError, match=rf"clicks.jsonl: output.{setting} names `{name}`.*{hint}"):
        check(f"ip,addr,{name}", [COMMON], [RARE], setting=setting)


def test_no_more_is_read_than_is_needed():
    assert check("ip", None) == check("addr", [COMMON], None) == "accepted"


def test_an_error_quotes_no_value():
    settings = load_settings(None, {"output.drop_fields": "ip"})
    cause = "a.csv, line 2: timestamp is not a time: {}. Set input.time_format"
    with pytest.raises(UsageError) as refusal, guarding_hidden_fields(settings, "a.csv", []):
        raise UsageError(cause.format("'192.0.2.1'"))
    assert str(refusal.value) == cause.format("(hidden)")
