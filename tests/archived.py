"""Putting clicks into an archive, and reading its folder as a user's own tools would."""

import json
from collections import Counter

import duckdb
import polars as pl

from detector.api import new_engine
from detector.archive.cut import Source, Span
from detector.archive.files import adding
from detector.archive.manifest import Hidden
from detector.archive.reading import Archive
from detector.archive.writing import append, open_for_writing
from detector.files import open_clicks, open_conversions
from detector.settings import load_settings
from tests.judged import START_US

SECOND_US = 1_000_000


def write_events(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def add_files(root, clicks=(), conversions=(), **overrides):
    """Gives what was added, and the judged batches."""
    settings = load_settings(None, {"forest.enabled": False, "state.memory_mb": 16, **overrides})
    engine, judged = new_engine(settings), []
    with adding(root, settings, {str(path): path for path in (*clicks, *conversions)}) as addition:
        for batch in open_clicks(clicks, settings.input, settings.review.dimensions) if clicks else ():
            judged.append((batch, engine.process(batch.frame)))
            addition.add_clicks(*judged[-1])
        for frame in open_conversions(conversions, settings.input) if conversions else ():
            addition.add_conversions(frame)
        return addition.commit(), judged


def append_clicks(root, start, end, partition=0, time_us=lambda position: START_US + position * SECOND_US):
    """Those at these offsets of a partition."""
    source = Source(f"clicks/{partition}", "clicks", "clicks", partition, (Span(start, end),))
    positions = range(start, end)
    records = pl.DataFrame(
        {"position": positions, "timestamp": map(time_us, positions)}, {"position": int, "timestamp": int}
    ).with_columns(source=pl.lit(source.id), rejected=False, verdict=pl.lit("valid"), allowed=False)
    return append(open_for_writing(root, Hidden()), records, [source])


def read_directly(root, table="clicks", columns="source, position"):
    if not any(root.glob(f"{table}/*/*.parquet")):
        return []
    query = f"SELECT {columns} FROM read_parquet('{root}/{table}/*/*.parquet') ORDER BY ALL"
    with duckdb.connect() as connection:
        return connection.sql(query).fetchall()


def audit(root, clicks, output):
    """The folder holds each click sent once, with the verdict and reasons of its published flag or none."""
    sent = clicks.select("timestamp", "click_id", "ip", "cost").rows()
    assert Counter(read_directly(root, columns="epoch_us(timestamp), click_id, ip, cost")) == Counter(sent)
    rows = Archive(root).query("clicks")
    assert len(rows) == len(rows.unique(["source", "position"])) == len(clicks)
    flagged = rows.filter(pl.col("verdict") != "valid").with_columns(
        partition=pl.col("source").str.extract(r"/(\d+)").cast(int)
    )
    archived = {
        (row["partition"], row["position"]): (row["verdict"], row["category"], json.loads(row["evidence"]))
        for row in flagged.to_dicts()
    }
    assert archived == {
        (flag["source"]["partition"], flag["source"]["offset"]): (
            flag["verdict"],
            flag["category"],
            flag["reasons"],
        )
        for flag in output.flags
    }
    assert not Archive(root).cut.gaps()
