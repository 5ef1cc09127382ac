import msgspec
import pytest

from detector.messages.flags import FlagWriter
from detector.messages.totals import Totals
from detector.messages.wire import iso_time
from detector.published.retention import Clock, Retained
from detector.settings import Settings
from tests.judged import HOUR_US, START_US, judged

CUT_MS = (START_US + 100 * HOUR_US) // 1000


def time(hour):
    return iso_time(START_US + int(hour * HOUR_US))


def flags(*hours, source=0):
    batch, verdicts = judged([{"verdict": "invalid"}])
    [flag] = FlagWriter(Settings()).describe(batch.frame, verdicts)
    return [
        msgspec.structs.replace(flag, timestamp=time(hour), source={"partition": source}) for hour in hours
    ]


def clock(hour, worker="a"):
    return [Clock(1, worker, time(hour))]


def totals(hour, flagged):
    return [Totals(1, "p", time(hour), None, {"gross": 50, "net": 50 - flagged}, {}, {}, [])]


# Each step is a partition, the seconds since the cut, and messages. Partition 0 was cut.
@pytest.mark.parametrize(
    ("steps", "whole_from"),
    [
        pytest.param([(1, -60, clock(1.5)), (0, 0, totals(1, 0)), (1, 5, clock(2.5))], 3, id="next clock"),
        pytest.param([(0, 0, flags(*[2.5] * 9, *[7] * 9)), (1, 5, clock(9))], 3, id="backlog"),
        pytest.param([(0, 0, flags(0, 0, 2.5, 0))], 3, id="late flags"),
        pytest.param([(0, 0, flags(2.5, 900, 2.5, 2.5)), (1, 5, clock(2.5))], 3, id="dated ahead"),
        pytest.param([(0, 0, flags(*[0.5] * 9) + flags(*[2.5] * 4, source=1))], 3, id="an input lags"),
        pytest.param([(0, 0, flags(0.5)), (1, 5, clock(2.5))], 3, id="one late flag"),
        pytest.param(
            [(1, 0, flags(*[1.5] * 9)), (1, 1, flags(*[2.5] * 9)), (0, 0, totals(1, 0)), (1, 5, clock(9))],
            3,
            id="later flags of another partition",
        ),
        pytest.param(
            [(0, 0, totals(0, 0)), (1, 2, clock(0.5, "behind")), (1, 9, clock(2.5))], 3, id="two workers"
        ),
        pytest.param([(0, 0, flags(*[0.5] * 9, 2.5)), (1, 5, totals(2, 2))], 3, id="flags are missing"),
        pytest.param([(0, 0, clock(2.5)), (1, 5, totals(900, 2))], 3, id="flags dated ahead are missing"),
        pytest.param([(1, 5, clock(2.5))], None, id="nothing left in the partition"),
    ],
)
def test_the_topic_is_whole_from_the_hour_after_the_cut(steps, whole_from):
    retained = Retained([0])
    for partition, seconds, messages in steps:
        for message in messages:
            retained.add(message, partition, CUT_MS + 1000 * seconds)
    assert retained.whole_from_us() == (whole_from and START_US + whole_from * HOUR_US)
