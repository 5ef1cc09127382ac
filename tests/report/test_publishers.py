import csv
import io

import pytest

from detector.report.publishers import publisher_csv


def rows(data):
    return list(csv.DictReader(io.StringIO(publisher_csv(data).decode("utf-8-sig"))))


def traffic(publisher, cost=0.1, **counts):
    return [
        {"publisher_id": publisher, "cost": cost, "verdict": verdict}
        for verdict, count in counts.items()
        for _ in range(count)
    ]


def test_publishers_to_hold_come_first_then_the_costliest(gather):
    clicks = [
        *traffic("clean", valid=50),
        *traffic("large", valid=900, suspicious=40),
        *traffic("tiny", suspicious=9),
        *traffic("repeats", valid=1, unbillable=30),
        *traffic("farm", valid=7, suspicious=10, invalid=2, unbillable=1),
        *traffic("dear", valid=500),
        *traffic("dear", cost=1, invalid=10),
        *traffic(None, suspicious=20),
    ]
    table = rows(gather(clicks))
    assert [(row["publisher_id"], row["advice"]) for row in table] == [
        ("dear", "hold"),
        ("farm", "hold"),
        ("large", "deduct"),
        ("", "deduct"),
        ("tiny", "deduct"),
        ("clean", "pay"),
        ("repeats", "deduct"),
    ]
    farm = list(table[1].values())
    assert farm[2:8] == ["0.6", "20", "2", "10", "1", "7"]
    assert farm[8:] == ["2.000000", "0.200000", "1.000000", "0.100000", "0.700000", "device_rate", farm[-1]]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+1", "@SUM(1)", " =1", "\t=1", "\r=1"])
def test_no_cell_is_a_formula(gather, name):
    [row] = rows(gather(traffic(name, valid=1)))
    assert row["publisher_id"][0] in "'\\"


def test_a_name_cannot_break_out_of_its_cell(gather):
    assert b'\r\n"a;=1,""b"' in publisher_csv(gather(traffic('a;=1,"b', valid=1)))
