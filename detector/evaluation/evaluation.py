"""Runs both passes and the baselines over labelled clicks, and grades them all."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from detector.engine.backfill import with_first_model
from detector.engine.core import Engine
from detector.engine.verdicts import Category, Verdict
from detector.errors import UsageError
from detector.evaluation import baselines
from detector.evaluation.grades import Grade, Mask, Truth
from detector.evaluation.guilt import Guilt, HoldGrade, Ranking
from detector.evaluation.labelling import Labelling
from detector.evaluation.passes import Judged, Pass, Watcher, run_passes
from detector.evaluation.sides import Side
from detector.events.batch import ClickBatch
from detector.messages.privacy import Privacy
from detector.results.data import ReportData

if TYPE_CHECKING:
    from detector.review.conversions import Joined


@dataclass(frozen=True, slots=True)
class PublisherGrades:
    guilty_column: str | None
    passing: list[str]
    guilty: int
    innocent: int
    borderline: int
    innocent_cost: float | None
    methods: dict[str, HoldGrade]
    """`detector` and `live`."""
    ranking: Ranking | None


@dataclass(frozen=True, slots=True)
class Evaluation:
    label_column: str
    clicks: int
    rejected: int
    skipped: int
    sides: dict[str, Side]
    reviewed: bool
    conversions: "Joined | None"
    methods: dict[str, Grade]
    """`detector`, which is what `scan` gives; `live`; and the baselines that clicks and settings support."""
    publishers: PublisherGrades | None
    """None where no labelled click names a publisher."""


def evaluate(
    engine: Engine,
    batches: Iterable[ClickBatch],
    conversions: Iterable[pl.DataFrame],
    labelling: Labelling,
    *,
    with_baselines: bool = False,
    watch: Watcher | None = None,
) -> tuple[Evaluation, ReportData]:
    """The grades, and what a report of the same clicks would show. `watch` sees the live verdicts."""
    kept: list[pl.DataFrame] = []
    live, final = run_passes(
        engine, _judged(engine, batches, labelling, kept, with_baselines), conversions, watch
    )
    records = pl.concat(kept) if kept else pl.DataFrame(schema={"verdict": pl.UInt8})
    rejected, skipped = (int((records["verdict"] == v).sum()) for v in (Verdict.REJECTED, Verdict.SKIPPED))
    if records.height == rejected + skipped:
        raise UsageError("no click to grade")
    records = records.with_columns(live=live.category, detector=final.category)
    clicks = records.filter(pl.col("verdict") < Verdict.REJECTED).sort("timestamp", maintain_order=True)

    unbillable = clicks["detector"] == Category.UNBILLABLE
    truth = Truth(
        clicks["label"], labelling.named, labelling.column, unbillable, clicks["timestamp"], clicks["cost"]
    )
    passes = {"detector": final, "live": live}
    flags = {name: clicks[name].to_numpy() != Category.VALID for name in passes}
    if with_baselines:
        flags |= _baselines(clicks, truth, engine.settings.forest.enabled)
    grades = {method: truth.grade(flagged) for method, flagged in flags.items()}
    grades["detector"] = _timed_as(grades["detector"], grades["live"])
    outcome = final.data.outcome
    return Evaluation(
        labelling.column,
        clicks.height,
        rejected,
        skipped,
        dict(sorted(truth.sides.items())),
        final.data.reviewed,
        outcome.conversions if outcome else None,
        grades,
        _publishers(clicks, truth, labelling, passes, flags, Privacy(engine.settings)),
    ), final.data


def _judged(
    engine: Engine, batches: Iterable[ClickBatch], labelling: Labelling, kept: list[pl.DataFrame], sums: bool
) -> Judged:
    """Neither pass is shown the truth. It goes to `kept`, with what else grading needs of each record."""

    def unlabelled(batch: ClickBatch) -> ClickBatch:
        frame, truth = labelling.split(batch.frame)
        kept.append(truth)
        return ClickBatch(frame, batch.events)

    for number, batch in enumerate(with_first_model(engine, map(unlabelled, batches))):
        columns = [
            pl.col("timestamp", "cost"),
            pl.col("publisher_id").cast(pl.Categorical).alias("publisher"),
        ]
        if sums:
            verdicts, units = engine.strangeness(batch.frame)
            ids = (pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash()) for name in baselines.IDS)
            columns += [
                pl.col("impression_time"),
                *ids,
                pl.lit(np.maximum(units, 0).sum(axis=1)).alias("sum"),
            ]
        else:
            verdicts = engine.process(batch.frame)
        kept[number] = kept[number].hstack(batch.frame.select(*columns, verdict=pl.Series(verdicts.verdict)))
        yield batch, verdicts


def _baselines(clicks: pl.DataFrame, truth: Truth, forest: bool) -> dict[str, Mask]:
    flags = baselines.simple_methods(baselines.without_placeholders(clicks, truth.honest))
    if forest and truth.honest.any():
        invalid, suspicious = (
            clicks["verdict"].to_numpy() == v for v in (Verdict.INVALID, Verdict.SUSPICIOUS)
        )
        flags["plain_sum"] = baselines.plain_sum(clicks["sum"].to_numpy(), invalid, suspicious, truth.honest)
    return flags


def _timed_as(final: Grade, live: Grade) -> Grade:
    """The review charges an attack's first click in hindsight, which says nothing of how soon it was seen."""
    labels = {
        name: replace(label, seconds_to_detect=live.labels[name].seconds_to_detect)
        for name, label in final.labels.items()
    }
    return replace(final, labels=labels)


def _publishers(
    clicks: pl.DataFrame,
    truth: Truth,
    labelling: Labelling,
    passes: dict[str, Pass],
    flags: dict[str, Mask],
    privacy: Privacy,
) -> PublisherGrades | None:
    def as_shown(ids: pl.Series) -> pl.Series:
        shown = {name: privacy.value("publisher_id", name) for name in ids.unique().drop_nulls()}
        return ids.cast(pl.String).replace(shown)

    guilt = Guilt(truth, as_shown(clicks["publisher"]), clicks["behind"])
    if not (guilt.guilty or guilt.innocent or guilt.borderline):
        return None
    ranking = None
    if outcome := passes["detector"].data.outcome:
        ranking = guilt.ranking(outcome.publishers.with_columns(as_shown(outcome.publishers["publisher_id"])))
    return PublisherGrades(
        labelling.guilty_column,
        truth.passing,
        len(guilt.guilty),
        len(guilt.innocent),
        len(guilt.borderline),
        guilt.innocent_cost,
        {name: guilt.grade(flags[name], each.held) for name, each in passes.items()},
        ranking,
    )
