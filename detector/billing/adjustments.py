"""Clicks that are in the net because someone overturned their verdict."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from detector.archive.decisions import Decision
from detector.billing.sums import Sums
from detector.messages.privacy import Privacy

_SUMS = pl.Schema({"overturn": pl.Int64, "publisher_id": pl.String, "clicks": pl.Int64, "cost": pl.Int128})


class Adjustment(NamedTuple):
    decision: Decision
    clicks: int
    cost: int
    """In millionths."""


class Adjustments:
    def __init__(self, decisions: Sequence[Decision], privacy: Privacy) -> None:
        self._decisions, self._privacy = decisions, privacy
        self._sums = Sums(_SUMS, ["overturn", "publisher_id"], pl.sum("clicks", "cost"))

    def add(self, sums: pl.DataFrame) -> None:
        """`clicks` and `cost` by `publisher_id` and `overturn`, which is an index into the decisions."""
        self._sums.add(sums)

    def by_decision(self) -> list[Adjustment]:
        """The costliest first."""
        sums = self._sums.table().group_by("overturn").agg(pl.sum("clicks", "cost"))
        rows = sums.sort("cost", "clicks", "overturn", descending=True).iter_rows()
        return [
            Adjustment(self._decisions[index].shown(self._privacy), clicks, cost)
            for index, clicks, cost in rows
        ]

    def added_to(self, statement: pl.DataFrame) -> pl.DataFrame:
        """With `adjusted_clicks` and `adjusted_cost`."""
        sums = (
            self._sums.table().group_by("publisher_id").agg(pl.sum("clicks", "cost").name.prefix("adjusted_"))
        )
        joined = statement.join(sums, "publisher_id", "left", nulls_equal=True, maintain_order="left")
        return joined.with_columns(pl.col("^adjusted_.*$").fill_null(0))
