"""The heavy part is written once, and decides the same wherever its tables live."""

from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from detector.review.scope import Scope
from detector.review.tables import DuckDB
from detector.units import DAY_US
from tests.review.backends import Spark
from tests.review.market import small_day
from tests.review.passes import Passes

_SPARK = {
    "spark.master": "local[1]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # With tables this small, the time goes on planning and compiling.
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}


@pytest.fixture(scope="module")
def on_duckdb(day, tmp_path_factory):
    with DuckDB(tmp_path_factory.mktemp("duckdb"), memory_mb=128) as backend:
        return day.outcome(backend=backend)


@pytest.fixture
def spark(tmp_path, monkeypatch):
    sql = pytest.importorskip("pyspark.sql", reason="pyspark is not installed")
    pytest.importorskip("pyarrow", reason="pyarrow, which brings Spark's tables to Polars, is not installed")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    with sql.SparkSession.builder.config(map=_SPARK).getOrCreate() as session:
        yield Spark(session, tmp_path)


def assert_same(one, other):
    assert one.findings
    assert one.findings == other.findings
    assert one.conversions == other.conversions
    np.testing.assert_array_equal(one.positions, other.positions)
    np.testing.assert_array_equal(one.decisions, other.decisions)
    assert_frame_equal(one.publishers, other.publishers)


def test_polars_decides_as_duckdb_does(outcome, on_duckdb):
    assert_same(outcome, on_duckdb)


@pytest.mark.cluster
def test_spark_decides_as_duckdb_does(day, spark, on_duckdb):
    assert_same(day.outcome(backend=spark), on_duckdb)


@pytest.mark.cluster
@pytest.mark.parametrize("other", ["duckdb", "spark"])
def test_copies_overturns_and_the_block_list_are_the_same_too(other, request, tmp_path):
    clicks, conversions = small_day()
    copies = clicks.head(30).with_columns(pl.col("timestamp") + 2 * DAY_US)
    day = Passes(tmp_path, pl.concat([clicks, copies]), conversions)
    finding = day.outcome().findings[0]
    first_half = finding.start_us, (finding.start_us + finding.end_us) // 2
    options = {"overturns": [Scope(finding.subject_key, (), first_half, first_half)], "blocking": True}
    with (
        DuckDB(tmp_path, 128) if other == "duckdb" else nullcontext(request.getfixturevalue(other)) as backend
    ):
        ours, theirs = day.outcome(**options), day.outcome(backend, **options)
    assert_same(ours, theirs)
    assert ours.maturity == theirs.maturity
    for table in ("copies", "overturned", "blockable"):
        assert len(getattr(ours, table))
        assert_frame_equal(getattr(ours, table), getattr(theirs, table))
