import ipaddress
import uuid
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from detector.errors import UsageError
from detector.events.objects import ObjectReader
from detector.settings.input import InputSettings
from tests.events.reading import CLICK, NOON, decode, events

CLICKS = [
    {"ts": datetime(2027, 1, 2, 12), "ip": " a", "site_id": 7, "cost": 0.1, "more": "x"},
    {"ts": datetime(2027, 1, 2, 13), "ip": "b", "site_id": None, "cost": None, "more": None},
    {"ts": None, "ip": None, "site_id": 8, "cost": 1.0, "more": "z"},
]


def read(clicks, **settings):
    return ObjectReader(InputSettings(**settings)).read(clicks)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        iter,
        pl.DataFrame,
        pl.LazyFrame,
        lambda clicks: pl.DataFrame(clicks).cast(
            {"ip": pl.Categorical, "cost": pl.Float32, "site_id": pl.UInt8}
        ),
        lambda clicks: pl.DataFrame(clicks).cast({"ip": pl.Binary, "cost": pl.Decimal(9, 2)}),
        pd.DataFrame,
        lambda clicks: pd.DataFrame(clicks).convert_dtypes(),
        lambda clicks: pd.DataFrame(clicks).astype(object),
        lambda clicks: pd.DataFrame(clicks).astype({"ip": "category"}).set_index("ts"),
        lambda clicks: pd.DataFrame(clicks).set_index("ts").tz_localize("UTC").tz_convert("Asia/Tokyo"),
        lambda clicks: pd.DataFrame(clicks).to_dict("records"),
    ],
)
def test_every_kind_of_object_reads_as_the_topic_would(convert):
    sent = [click | {"ts": click["ts"] and click["ts"].isoformat()} for click in CLICKS]
    batch = read(convert(CLICKS))
    assert batch.frame.rows() == decode(sent).frame.rows()
    assert events(batch, [0])[0]["more"] == "x"


def test_rich_values_in_a_dict():
    click = {
        "timestamp": datetime(2027, 1, 2, 13, tzinfo=timezone(timedelta(hours=1))),
        "impression_time": np.datetime64("2027-01-02T12:00:00", "ns"),
        "ip": ipaddress.ip_address("10.0.0.1"),
        "device_id": uuid.UUID(int=1),
        "publisher_id": np.int64(4),
        "cost": Decimal("0.25"),
    }
    row = read([click]).frame.select(*click).row(0)
    assert row == (NOON, NOON, "10.0.0.1", str(uuid.UUID(int=1)), "4", 0.25)


def test_a_bad_item_is_rejected_alone():
    loop = {}
    loop["self"] = loop
    frame = read([CLICK, None, "text", loop, {(1, 2): 3}, CLICK | {"x": "\ud800"}, CLICK]).frame
    assert frame["rejection"].is_null().to_list() == [True, *[False] * 5, True]


def test_events_of_a_frame_survive_any_type():
    frame = pl.DataFrame([CLICK]).with_columns(
        raw=pl.lit(b"\xff"),
        nested=pl.struct(inner=pl.concat_list(pl.lit(b"a"))),
        at=pl.lit(datetime(2027, 1, 2, tzinfo=UTC)),
        lasted=pl.lit(timedelta(seconds=1)),
        nan=float("nan"),
        **{"^odd.*$": pl.lit(1), "*": pl.lit(2)},
    )
    [event] = events(read(frame))
    assert (event["raw"], event["nested"], event["nan"], event["*"]) == ("/w==", {"inner": ["YQ=="]}, None, 2)


def test_ids_that_a_float_column_has_rounded_are_not_used():
    frame = read(pl.DataFrame([CLICK | {"click_id": float(2**60 + 1)}, CLICK | {"click_id": 7.0}])).frame
    assert frame["click_id"].to_list() == [None, "7"]


def test_nothing_in_gives_nothing_out():
    assert [read(empty).frame.height for empty in ([], pl.DataFrame(), pd.DataFrame())] == [0, 0, 0]


@pytest.mark.parametrize(
    ("clicks", "message"),
    [(CLICK, "list of dicts"), (pl.DataFrame({"ip": ["a"], "clicked": [1]}), "--map timestamp=clicked")],
)
def test_misuse_is_named(clicks, message):
    with pytest.raises(UsageError, match=message):
        read(clicks)
