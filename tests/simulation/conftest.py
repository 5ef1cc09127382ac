import polars as pl
import pytest

from detector.simulation import simulate


@pytest.fixture(scope="package")
def traffic():
    """Six hours with every kind in them, and a few columns that the tests share."""
    frame = pl.concat(simulate(seed=3, hours=6, rate=10, attacks="all", lookalikes="all"))
    return frame.with_columns(
        second=(pl.col("timestamp") - frame["timestamp"][0]) / 1e6,
        delay=(pl.col("timestamp") - pl.col("impression_time")) / 1e6,
        # Placeholders are the ids that devices without one share.
        own_id=pl.col("device_id")
        .is_in(frame.filter(label="no_device_id")["device_id"].drop_nulls().unique().implode())
        .not_()
        .fill_null(False),
    )
