import polars as pl
import pytest

from detector.events.batch import ClickBatch
from detector.files.clock_check import ClockCheck
from tests.files.reading import source_of
from tests.traffic import crowd, judged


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


def as_scanned(folder, log):
    source = source_of(folder, log.drop("label", "skipped", "rejection").write_csv())
    return source.consume(lambda batches: pl.concat(batch.frame for batch in batches)), source.notes


@pytest.mark.parametrize("minutes", [180, 15, -15])
def test_clicks_whose_clock_disagrees_with_their_impressions_are_not_flagged(tmp_path, minutes):
    log, wrong = crowd(), pl.col("publisher_id").is_in(["p1", "p2"])
    misdated = log.with_columns(pl.col("timestamp") + wrong.cast(pl.Int64) * minutes * 60 * 10**6)
    frame, notes = as_scanned(tmp_path, misdated)
    assert judged(frame).filter(wrong)["fraud"].mean() < 0.005
    assert frame.filter(~wrong)["impression_time"].null_count() < 10
    assert any(f"{frame['impression_time'].null_count():,} of 20,000 impression" in note for note in notes)


@pytest.mark.parametrize("order", ["impression_time", "device_id", ["publisher_id", "timestamp"]])
def test_stale_clicks_keep_their_impressions_in_an_export_in_another_order(tmp_path, order):
    stale = (pl.int_range(pl.len()) % 10 == 0).cast(pl.Int64) * 3600 * 10**6
    log = crowd(6000).with_columns(pl.col("impression_time") - stale).sort(order)
    assert as_scanned(tmp_path, log)[0]["impression_time"].null_count() < 30
