"""Sends simulated clicks down every path that the commands take, so that numba compiles and caches each."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from detector.api import new_engine
from detector.cli.main import app
from detector.events.messages import MessageDecoder
from detector.kafka.headers import last_header
from detector.kafka.ordering import clamp, interleave
from detector.kafka.packing import encode_headers, pack
from detector.kafka.records import unpack
from detector.settings import Settings
from detector.simulation import json_values, simulate
from detector.simulation.formats import with_times

clicks = pl.concat(simulate(clicks=20_000, attacks="blatant", fraud_share=0.1))


def as_the_service_does() -> None:
    settings = Settings()
    values = [*json_values(clicks), b"unreadable"]
    times = np.zeros(len(values), np.int64)
    (body,) = pack([None] * len(values), values, [encode_headers({})] * len(values), times, 1, 2**30)
    records = unpack([(0, 0, 0, -1, body.count, len(body.data), 0)], [body.data])
    last_header(records, "any")
    bounds, order = np.array([0, len(times)]), np.empty_like(times)
    clamp(times, order)
    interleave(times, bounds, bounds[1:], np.array([False]), np.empty((2, 1), np.int64), order)
    decoder = MessageDecoder(settings.input)
    batch = decoder.decode(records.buffer, records.starts, records.lengths, records.times_ms)
    engine = new_engine(settings)
    engine.process(batch.frame)
    engine.restore_state(engine.export_state())
    # A few rows take another path through the forest than many.
    engine.process(batch.frame[:1])


def as_scan_does(folder: Path) -> None:
    written = with_times(clicks, "iso")
    written.write_csv(folder / "clicks.csv")
    written.write_json(folder / "clicks.json")
    written.write_ndjson(folder / "clicks.jsonl")
    for file in sorted(folder.iterdir()):
        app(["scan", str(file)], standalone_mode=False)


as_the_service_does()
with tempfile.TemporaryDirectory() as scratch:
    as_scan_does(Path(scratch))
