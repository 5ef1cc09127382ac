import numpy as np
import polars as pl
import pytest

from tests.traffic import START, addresses, clicks, crowd, judged, names

DAY = 86_400
ABSURD = {"2099": 4_070_908_800, "9999": 253_402_300_799, "1970": 0, "-1": -1, "next week": START + 7 * DAY}
PLAUSIBLE = {"yesterday": START - DAY, "the start": START, "soon": START + 600, "midnight": START + 50_400}


def outcome(impression_us, which):
    given = pl.when(which).then(pl.lit(impression_us, pl.Int64)).otherwise("impression_time")
    return judged(crowd(6000).with_columns(impression_time=given))


@pytest.mark.parametrize("name", ABSURD)
def test_an_absurd_time_is_as_good_as_none(name):
    which = pl.col("publisher_id") == "p0"
    found, expected = (outcome(time, which).drop("impression_time") for time in (ABSURD[name] * 10**6, None))
    assert found.equals(expected)


@pytest.mark.parametrize("name", PLAUSIBLE)
@pytest.mark.parametrize("which", [pl.col("publisher_id") == "p0", pl.int_range(pl.len()) % 5 == 0])
def test_a_constant_is_missing_once_it_has_shown_itself(name, which):
    wronged = outcome(PLAUSIBLE[name] * 10**6, which).filter("fraud")
    assert wronged.height <= 3


@pytest.mark.parametrize("hours", [-3, 3])
def test_a_click_stamped_by_a_wrong_clock_has_no_delay(hours):
    wrong = pl.int_range(pl.len()) % 300 >= 270
    assert not judged(
        crowd(6000).with_columns(pl.col("timestamp") + wrong.cast(pl.Int64) * hours * 3600 * 10**6)
    )["fraud"].any()


def test_an_impression_in_another_time_zone_is_missing():
    assert not judged(crowd(500).with_columns(pl.col("impression_time") + 3600 * 10**6))["fraud"].any()


def test_backdating_is_no_constant_even_in_a_busy_stream_of_whole_seconds():
    rng, count = np.random.default_rng(0), 3000
    frame = clicks(
        np.arange(count) // 20,
        delay=-rng.integers(2, 30, count),
        device_id=names("d", range(count)),
        ip=addresses(range(count)),
        publisher_id="p",
    )
    assert (judged(frame)["category"] == "givt").mean() > 0.95
