"""Each aggregator against a plain twin, which looks at the whole past of the click's key."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.settings import load_settings
from detector.state import aggregators
from detector.state.arrays import State
from detector.state.batch import TIMES
from detector.state.clock import Clock
from detector.state.inputs import Aggregator, Derived, Input, Key, Plan

SETTINGS = load_settings(None, {"state.memory_mb": 0.1})
SPAN = 240
IDS, VALUES = Input(), Input()
KEY = Key("key", IDS, rows=1)
ODD, LARGE = Derived(lambda values: values % 2 == 1, VALUES), Derived(lambda values: values > 1, VALUES)


def count(past):
    lane = [math.floor(click["time"] * (1 / 60)) for click in past]
    found = sum(click["value"] % 2 for click, at in zip(past, lane, strict=True) if at > max(lane) - 4)
    latest = max(click["time"] for click in past)
    assert found <= sum(click["time"] >= latest - SPAN for click in past), "it is a lower bound"
    return found


def decayed(past):
    return sum(
        click["value"] * math.exp((click["minute"] - past[-1]["minute"]) * 60 / SPAN) for click in past
    )


def proportion(past):
    tried = [click["value"] % 2 for click in reversed(past) if click["value"] > 1]
    return sum(hit * 0.9**age for age, hit in enumerate(tried)), sum(0.9**age for age in range(len(tried)))


def distinct(past):
    halves = [math.floor(click["clock"] * (1 / 120)) for click in past]
    return len({click["value"] for click, at in zip(past, halves, strict=True) if at >= halves[-1] - 1} - {0})


def previous(past):
    return [0, *(click["value"] for click in past[:-1] if click["value"])][-1]


def streak(past):
    members, gains = [], []
    for value in (click["value"] for click in past if click["value"]):
        gain = math.log(1.37 / (abs(value - np.mean(members)) + 0.1)) if members else -math.inf
        if sum(gains) + gain <= 0 or (gain < 0 and gains[-1] < 0):
            members, gains = [value], []
        else:
            members, gains = members + [value] * (gain >= 0), [*gains, gain]
    return (sum(gains), len(members), np.mean(members)) if past[-1]["value"] else (0, 0, 0)


def commonest(past):
    votes, backers = 0, []
    for click in past:
        if votes and click["value"] == backers[0]["value"]:
            votes, backers = min(256, votes + 4), [*backers, click]
        elif click["value"] > 1:
            votes, backers = (votes - 1, backers) if votes > 1 else (4, [click])
    return any(click is past[-1] for click in backers) and any(
        click["number"] % 3 != backers[0]["number"] % 3 and abs(click["time"] - backers[0]["time"]) >= 30
        for click in backers
    )


_floats = Derived(lambda values: np.where(values, values, np.nan).astype(np.float32), VALUES)
_blur = Derived(lambda values: np.full(len(values), 0.1, np.float32), VALUES)
_sources = Derived(lambda times: times["number"] % 3, TIMES)
TWINS = {
    count: aggregators.WindowedCount("it", KEY, SPAN, ODD),
    decayed: aggregators.DecayedSum("it", KEY, SPAN, VALUES),
    proportion: aggregators.RecentProportion("it", KEY, 10, ODD, LARGE),
    distinct: aggregators.DistinctCount("it", KEY, SPAN, Derived(lambda values: values << 8, VALUES)),
    previous: aggregators.Previous("it", KEY, VALUES),
    streak: aggregators.Streak("it", KEY, 1.37, _floats, _blur),
    commonest: aggregators.Commonest("it", KEY, 30, VALUES, LARGE, _sources),
}


def aggregated(aggregator, ids, seconds, values, cut=0):
    """The clicks' times, and what the aggregator gives for them in two batches."""
    plan, ids, values = Plan([aggregator], SETTINGS, state := State()), np.array(ids), np.array(values)
    times = Clock(state).stamp((np.array(seconds) * 1e6).astype(np.int64), np.zeros(len(ids), np.bool_))
    parts = (slice(cut), slice(cut, None))
    found = [plan.run({IDS: ids[at], VALUES: values[at], TIMES: times[at]})[aggregator] for at in parts]
    return times, np.concatenate(found, axis=-1).T


def test_every_aggregator_has_a_twin():
    assert set(map(type, TWINS.values())) == set(Aggregator.__subclasses__())


@pytest.mark.parametrize("twin", TWINS)
@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.integers(-280, 280), st.integers(0, 6)), min_size=20, max_size=60
    ),
    st.integers(0, 20),
)
def test_it_gives_what_its_twin_gives(twin, clicks, cut):
    ids, steps, values = zip(*clicks, strict=True)
    latest = itertools.accumulate((max(step, 0) for step in steps), initial=1.8e9 + 0.5)
    times, found = aggregated(TWINS[twin], ids, [*map(float.__add__, latest, steps)], values, cut)
    clicks = [
        dict(zip(times.dtype.names, at, strict=True), value=value)
        for at, value in zip(times.tolist(), values, strict=True)
    ]
    for row, key in enumerate(ids):
        past = [click for click, other in zip(clicks[: row + 1], ids, strict=False) if other == key]
        np.testing.assert_allclose(found[row] * 1.0, np.array(twin(past), float) if key else 0, 1e-4, 1e-4)


def test_a_count_that_a_wrong_clock_left_in_the_future_starts_again():
    seconds = np.array([0, 1, 2, 200_000, 3, 4, 5]) + 1.8e9
    assert aggregated(TWINS[count], [1] * 7, seconds, [1] * 7)[1].tolist() == [1, 2, 3, 1, 1, 2, 3]


def test_a_plan_computes_an_input_once_and_divides_the_memory_as_declared():
    calls = []
    shared = Derived(lambda values: calls.append(1) or values, VALUES)
    small = Key("small", IDS, rows=1 / 4)
    outputs = [
        aggregators.Previous(name, key, shared) for name, key in (("a", KEY), ("b", KEY), ("a", small))
    ]
    Plan(outputs, SETTINGS, state := State()).run({IDS: np.array([1]), VALUES: np.array([1])})
    sizes = {name: len(array) for name, array in state.export(copy=False).items()}
    assert len(calls) == 1
    assert state.size_bytes == pytest.approx(0.1 * 2**20, rel=0.01)
    assert sizes["key.a.Previous(1)"] == pytest.approx(4 * sizes["small.a.Previous(1)"], rel=0.02)
