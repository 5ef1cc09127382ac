import csv
import io

import pytest

from detector.report.publishers import publisher_csv


def rows(data):
    return list(csv.DictReader(io.StringIO(publisher_csv(data).decode("utf-8-sig"))))


def traffic(publisher, cost=0.1, blamed=0, passing=0, **counts):
    click = {"publisher_id": publisher, "cost": cost}
    return [
        *({**click, "verdict": verdict} for verdict, count in counts.items() for _ in range(count)),
        *[{**click, "finding": f"publisher:{publisher}"}] * blamed,
        *[{**click, "finding": "address:192.0.2.1"}] * passing,
    ]


def test_only_the_blamed_are_held_and_they_come_first_then_the_costliest(review):
    clicks = [
        *traffic("clean", valid=50),
        *traffic("large", valid=900, blamed=40),
        *traffic("tiny", blamed=9),
        *traffic("repeats", valid=1, unbillable=30),
        *traffic("cleared", suspicious=30),
        *traffic("farm", valid=7, blamed=10, passing=1, invalid=2, unbillable=500),
        *traffic("dear", valid=500),
        *traffic("dear", cost=1, blamed=10),
        *traffic("bystander", valid=1, passing=25, invalid=25),
        *traffic(None, passing=20),
    ]
    table = rows(review(clicks, odd=["cleared", "farm"]))
    assert [(row["publisher_id"], row["advice"], row["watch"]) for row in table] == [
        ("dear", "hold", "false"),
        ("farm", "hold", "false"),
        ("bystander", "deduct", "false"),
        ("large", "deduct", "true"),
        ("", "deduct", "false"),
        ("tiny", "deduct", "true"),
        ("clean", "pay", "false"),
        ("repeats", "pay", "false"),
        ("cleared", "pay", "true"),
    ]
    farm = list(table[1].values())
    assert farm[2:8] == ["0.025", "520", "2", "11", "500", "7"]
    assert farm[8:13] == ["52.000000", "0.200000", "1.100000", "50.000000", "0.700000"]
    assert farm[13:15] == ["no_conversions device_rate", "None of these clicks converted; 44 would be usual"]
    assert dict(list(table[1].items())[15:]) == {
        "givt_clicks": "2",
        "givt_cost": "0.200000",
        "sivt_clicks": "11",
        "sivt_cost": "1.100000",
        "blamed_clicks": "10",
        "blamed_cost": "1.000000",
        "findings": "f2 f3",
        "rank": "6",
        "watch": "false",
        "reviewed": "true",
        "adjusted_clicks": "0",
        "adjusted_cost": "0.000000",
    }


def test_a_denied_publisher_is_held_with_or_without_the_review(gather, review):
    clicks = [{"publisher_id": "banned", "verdict": "invalid", "code": "denied_publisher"}] * 10
    tables = [rows(gathering(clicks))[0] for gathering in (gather, review)]
    assert [(row["advice"], row["reviewed"]) for row in tables] == [("hold", "false"), ("hold", "true")]


def test_hashed_publishers_keep_their_advice_and_findings(review):
    hiding = {"output.hash_fields": "publisher_id", "output.hash_key": "k" * 16}
    [row] = rows(review(traffic("farm", blamed=10), settings=hiding))
    assert (row["advice"], row["findings"]) == ("hold", "f0")
    assert "farm" not in str(row)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+1", "@SUM(1)", " =1", "\t=1", "\r=1"])
def test_no_cell_is_a_formula(gather, name):
    [row] = rows(gather(traffic(name, valid=1)))
    assert row["publisher_id"][0] in "'\\"


def test_a_name_cannot_break_out_of_its_cell(gather):
    assert b'\r\n"a;=1,""b"' in publisher_csv(gather(traffic('a;=1,"b', valid=1)))
