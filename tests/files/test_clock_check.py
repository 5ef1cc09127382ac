import polars as pl
import pytest

from detector.clicks.batch import ClickBatch
from detector.files.clock_check import ClockCheck
from tests.traffic import crowd


def notes(frame):
    check = ClockCheck()
    list(check.watched(ClickBatch(part, None) for part in frame.iter_slices(1000)))
    return check.notes


@pytest.mark.parametrize(("hours", "words"), [(3, "3 hours ahead"), (-72, "3 days behind")])
def test_a_wrong_clock_is_named(hours, words):
    wrong = (pl.int_range(pl.len()) % 300).is_between(200, 229)
    [note] = notes(
        crowd(6000).with_columns(pl.col("timestamp") + wrong.cast(pl.Int64) * hours * 3600 * 10**6)
    )
    assert note.startswith("600 clicks were dated far")
    assert words in note


def test_an_export_in_another_order_is_not_blamed_on_a_clock():
    day = crowd(20_000, 86_400)
    for frame in (
        day.reverse(),
        day.sort("device_id"),
        day.sort("publisher_id", "timestamp"),
        pl.concat([day[9000:], day[:9000]]),
    ):
        assert notes(frame) == []
