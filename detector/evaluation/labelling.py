"""The columns of a file that hold the truth, and what they say."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from detector.errors import UsageError
from detector.evaluation.sides import (
    BLANK,
    NO,
    YES,
    Named,
    canonical,
    passing_labels,
    refuse_too_many,
    sides_of,
)
from detector.events.batch import IS_READABLE
from detector.events.names import normalised
from detector.files import ClickSource
from detector.report.wording import short
from detector.settings import Settings

GUILTY = "guilty"
"""The simulator's name for the column."""


@dataclass(frozen=True, slots=True)
class Labelling:
    column: str = "label"
    guilty_column: str | None = None
    """It says of each fraudulent click whether its publisher is behind it."""
    named: Named = field(default_factory=Named)
    prefix: str = ""
    """What frames put before the two names."""

    def split(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The clicks without the truth; and `label` and `behind`."""
        label, guilty = self.prefix + self.column, self.prefix + (self.guilty_column or GUILTY)
        behind = pl.lit(True)
        if self.guilty_column:
            texts = frame[guilty].cast(pl.String)
            behind = pl.lit(texts.is_in([text for text in texts.unique() if canonical(text) in YES]))
        truth = frame.select(label=pl.col(label).cast(pl.Categorical), behind=behind.fill_null(False))
        return frame.drop(label, guilty, strict=False), truth


def find_labelling(
    source: ClickSource, settings: Settings, column: str, guilty_column: str | None, named: Named
) -> Labelling:
    """Raise any doubt now, rather than after the long run. `source` keeps the labels and the guilt."""
    guilty = guilty_column or GUILTY
    counts, answers = Counter[str](), set[str]()
    for batch in source.as_written():
        clicks = batch.frame.filter(IS_READABLE)
        for text, count in clicks[f"kept.{column}"].value_counts().iter_rows():
            counts[canonical(text)] += count
        refuse_too_many(counts, column)
        answers.update(map(canonical, clicks[f"kept.{guilty}"].unique()))
        if others := answers - YES - NO - {BLANK}:
            raise UsageError(
                f"`{short(guilty)}` holds `{short(min(others))}`, but must say with true or false whether a "
                "click's publisher is behind it. Name such a column with --guilty, or rename this one"
            )
    for name in (column, guilty):
        _refuse_seen(name, source, settings)
    if counts:
        if set(sides_of(counts, named, column).values()) == {"neutral"}:
            raise UsageError(f"`{column}` labels no click as honest or as fraud")
        passing_labels(counts, named, column)
    has_guilt = guilty_column or answers - {BLANK}
    return Labelling(column, guilty if has_guilt else None, named, "kept.")


def _refuse_seen(column: str, source: ClickSource, settings: Settings) -> None:
    for name, parts in source.mapping.items():
        if column.casefold() in (parts.casefold(), *parts.casefold().split("+")):
            raise UsageError(f"`{column}` is read as `{name}`, and the detector must not see the labels")
    if normalised(column) in map(normalised, settings.review.dimensions):
        raise UsageError(f"`{column}` is in review.dimensions, and the detector must not see the labels")
