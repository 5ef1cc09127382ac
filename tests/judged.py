"""Batches with verdicts chosen by the test, for everything downstream of the engine."""

import json

import numpy as np
import polars as pl

from detector.engine.verdicts import Flags, Reason, Verdict, Verdicts
from detector.events.batch import SCHEMA, ClickBatch

START_US = 1_798_884_000_000_000  # 2027-01-02T10:00:00Z
MINUTE_US = 60_000_000
HOUR_US = 60 * MINUTE_US


def judged(clicks):
    """Each click is a dict of fields, and optionally `verdict`, `score`, `entity`, `code` and `event`.

    The verdict "unbillable" stands for an invalid click that is only a repeat.
    """
    clicks = [{"timestamp": START_US, "verdict": "valid", "skipped": False, **click} for click in clicks]
    frame = pl.DataFrame({name: [click.get(name) for click in clicks] for name in SCHEMA}, schema=SCHEMA)
    events = [
        json.dumps(click.get("event") or {name: click[name] for name in SCHEMA if click.get(name)}).encode()
        for click in clicks
    ]
    names = [click["verdict"] for click in clicks]
    rows = [row for row, name in enumerate(names) if name in ("invalid", "suspicious", "unbillable")]
    entities = [clicks[row].get("entity", f"device:{clicks[row].get('device_id')}") for row in rows]
    verdicts = Verdicts(
        verdict=np.array(
            [Verdict[name.replace("unbillable", "invalid").upper()] for name in names], np.uint8
        ),
        score=np.array([click.get("score", np.nan) for click in clicks], np.float32),
        unbillable=np.array([name == "unbillable" for name in names], bool),
        allowed=np.array([click.get("allowed", False) for click in clicks], bool),
        flags=Flags(
            rows=np.array(rows, np.int64),
            reasons=[
                [Reason(clicks[row].get("code", "device_rate"), entity, 212, 1, "212 clicks; 1 is typical")]
                for row, entity in zip(rows, entities, strict=True)
            ],
            models=["m1"] * len(rows),
            culprits=[
                None if names[row] == "unbillable" else e for row, e in zip(rows, entities, strict=True)
            ],
        ),
        incidents=[],
    )
    return ClickBatch(frame, lambda wanted: [events[row] for row in wanted]), verdicts
