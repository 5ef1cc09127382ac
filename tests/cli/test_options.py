import time

import pytest
import typer
from typer.testing import CliRunner

from detector.cli.options import StrictCommand, period_from, settings_from
from detector.errors import UsageError

HOUR_US = 3600 * 10**6


def test_a_period_is_exact_to_the_microsecond():
    assert period_from("2027-01-02T15:30:00.000001+05:30", "2027-01-03") == (
        1_798_884_000_000_001,
        1_798_934_400_000_000,
    )


@pytest.mark.parametrize("option", ["start", "end"])
def test_a_time_within_an_hour_is_refused_with_the_nearest_in_its_own_zone(option):
    period = {"start": None, "end": None, option: "2027-01-02T00:00+05:30"}
    with pytest.raises(UsageError, match=r"Use 2027-01-01T23:30\+05:30 or 2027-01-02T00:30\+05:30"):
        period_from(**period, whole_hours=True)


def test_hours_ago_count_from_the_start_of_this_hour():
    before = time.time_ns() // 1000
    start, end = period_from("2d", "24h", whole_hours=True)
    assert (start % HOUR_US, end - start) == (0, 24 * HOUR_US)
    assert before - 25 * HOUR_US < end <= time.time_ns() // 1000 - 24 * HOUR_US


def test_what_may_be_repeated_still_can_be():
    small, calls = typer.Typer(), []

    @small.command(cls=StrictCommand)
    def command(files: list[str], one: str = "", many: list[str] | None = None, flag: bool = False):
        calls.append((files, one, many, flag))

    arguments = "a --one x --many --one --flag --one=x --many z --flag -- --one y"
    CliRunner().invoke(small, arguments.split(), catch_exceptions=False)
    assert calls == [(["a", "--one", "y"], "x", ["--one", "z"], True)]


@pytest.mark.parametrize(
    ("assignments", "mappings"),
    [
        (["output.drop_fields=ip", "output.drop_fields=email"], []),
        ([], ["ip=a", "ip=b"]),
        (["input.map.ip=a"], ["ip=b"]),
    ],
)
def test_a_second_value_for_a_setting_is_refused(assignments, mappings):
    with pytest.raises(UsageError, match="is given two values"):
        settings_from(None, assignments, mappings)


def test_a_later_number_overrides_an_earlier_one():
    assert settings_from(None, ["state.memory_mb=8", "state.memory_mb=16"]).state.memory_mb == 16
