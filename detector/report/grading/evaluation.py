"""Runs the engine and the baselines over labelled clicks, and grades them all."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from detector.clicks.batch import IS_READABLE, ClickBatch
from detector.engine.backfill import with_first_model
from detector.engine.core import Engine
from detector.engine.verdicts import Verdict
from detector.errors import UsageError
from detector.files import ClickSource
from detector.report.grading import baselines
from detector.report.grading.grades import Grade, Truth
from detector.report.grading.sides import Named, Side, canonical, refuse_too_many, sides_of


@dataclass(frozen=True, slots=True)
class Evaluation:
    label_column: str
    clicks: int
    rejected: int
    skipped: int
    sides: dict[str, Side]
    methods: dict[str, Grade]
    """`detector` and the baselines. A baseline that the clicks or settings cannot support is left out."""


def check_labels(source: ClickSource, named: Named, column: str) -> None:
    """Raise any doubt about the labels now, rather than after the long run."""
    counts = Counter[str]()
    for batch in source.as_written():
        clicks = batch.frame.filter(IS_READABLE)
        for text, count in clicks[f"kept.{column}"].value_counts().iter_rows():
            counts[canonical(text)] += count
        refuse_too_many(counts, column)
    for field, parts in source.mapping.items():
        if column.casefold() in (parts.casefold(), *parts.casefold().split("+")):
            raise UsageError(f"`{column}` is read as `{field}`, and the detector must not see the labels")
    if counts and set(sides_of(counts, named, column).values()) == {"neutral"}:
        raise UsageError(f"`{column}` labels no click as honest or as fraud")


def evaluate(
    engine: Engine,
    batches: Iterable[ClickBatch],
    named: Named,
    column: str = "label",
    held_in: str | None = None,
) -> Evaluation:
    """`held_in` is the frames' name for the label column, where that is not the user's."""
    judged = [_judge(engine, batch.frame, held_in or column) for batch in with_first_model(engine, batches)]
    records = pl.concat(judged) if judged else pl.DataFrame(schema={"verdict": pl.UInt8})
    rejected, skipped = (int((records["verdict"] == v).sum()) for v in (Verdict.REJECTED, Verdict.SKIPPED))
    if records.height == rejected + skipped:
        raise UsageError("no click to grade")
    clicks = records.filter(pl.col("verdict") < Verdict.REJECTED).sort("timestamp", maintain_order=True)

    truth = Truth(clicks["label"], named, column, clicks["unbillable"], clicks["timestamp"], clicks["cost"])
    invalid, suspicious = (clicks["verdict"].to_numpy() == v for v in (Verdict.INVALID, Verdict.SUSPICIOUS))
    flags = {"detector": invalid | suspicious}
    flags |= baselines.simple_methods(baselines.without_placeholders(clicks, truth.honest))
    if engine.settings.forest.enabled and truth.honest.any():
        flags["plain_sum"] = baselines.plain_sum(clicks["sum"].to_numpy(), invalid, suspicious, truth.honest)
    grades = {method: truth.grade(flagged) for method, flagged in flags.items()}
    return Evaluation(column, clicks.height, rejected, skipped, dict(sorted(truth.sides.items())), grades)


def _judge(engine: Engine, frame: pl.DataFrame, label: str) -> pl.DataFrame:
    """What grading keeps of each record. The engine is not shown the label."""
    verdicts, units = engine.strangeness(frame.drop(label))
    return frame.select(
        "timestamp",
        "impression_time",
        "cost",
        *(pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash()) for name in baselines.IDS),
        label=pl.col(label).cast(pl.Categorical),
        verdict=pl.Series(verdicts.verdict),
        unbillable=pl.Series(verdicts.unbillable),
        sum=pl.Series(np.maximum(units, 0).sum(axis=1)),
    )
