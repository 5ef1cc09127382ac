import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from detector.state.counters import STREAK, counted, extend_cadence, total


@given(st.lists(st.floats(-50, 45), min_size=1, max_size=80))
def test_a_windowed_count_is_the_clicks_in_its_last_four_quarters(steps):
    lanes, latest, times = 0, 1e6, []
    for step in steps:
        times.append(latest + step)
        lanes = counted(lanes, 60.0, latest, times[-1], 1)
        latest = max(latest, times[-1])
        assert total(lanes) == sum(int(time * (4 / 60)) > int(latest * (4 / 60)) - 4 for time in times)
        assert total(lanes) <= sum(time >= latest - 60 for time in times)


def test_a_full_lane_does_not_spill_into_the_next():
    lanes = 0
    for _ in range(3):
        lanes = counted(lanes, 60.0, 0.0, 0.0, 30_000)
    assert lanes == total(lanes) == 60_000


def peak_evidence(gaps, resolution=0.0):
    streak, peak = np.zeros(1, STREAK)[0], 0
    for gap in gaps:
        extend_cadence(streak, float(gap), resolution)
        peak = max(peak, streak["evidence"])
    return peak


def test_a_timer_builds_up_evidence_and_chance_does_not():
    rng = np.random.default_rng(0)
    assert peak_evidence(30 * rng.uniform(0.97, 1.03, 10)) > 15
    assert peak_evidence(rng.exponential(30, 5000)) < 12


def test_whole_seconds_and_hourly_habits_are_no_timer():
    assert peak_evidence([1, 1, 2, 1, 1] * 20, resolution=1.0) == 0
    assert peak_evidence([3600] * 24) == 0
