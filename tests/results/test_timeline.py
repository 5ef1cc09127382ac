import polars as pl
import pytest

from detector.results import timeline
from tests.judged import HOUR_US, MINUTE_US, START_US


def bars(*batches):
    line = timeline.Timeline()
    for times in batches:
        line.add(pl.DataFrame({"timestamp": times}).with_columns(kind=0, clicks=1))
    return line.bars()


@pytest.mark.parametrize("span_us", [1, MINUTE_US, 3 * HOUR_US, 9000 * HOUR_US])
def test_any_period_fits_a_chart_and_keeps_every_click(span_us):
    drawn = bars([START_US + step * span_us // 1000 for step in range(1000)])
    assert (drawn.clicks.sum(), drawn.strays) == (1000, 0)
    assert len(drawn.clicks) <= 182


def test_wild_dates_do_not_flatten_the_chart():
    drawn = bars([0, *range(START_US, START_US + HOUR_US, MINUTE_US), 2**52])
    assert (drawn.first_us, drawn.strays, drawn.clicks.sum()) == (START_US, 2, 60)


def test_widening_to_save_memory_changes_no_bar(monkeypatch):
    batches = [
        range(START_US + hour * HOUR_US, START_US + (hour + 1) * HOUR_US, 7_000_000) for hour in range(9)
    ]
    roomy = bars(*batches)
    monkeypatch.setattr(timeline, "_MOST_ROWS", 300)
    assert bars(*batches).clicks.tolist() == roomy.clicks.tolist()
