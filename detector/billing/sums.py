"""A grouped table that grows with its keys, not with the rows added to it."""

from collections.abc import Callable

import polars as pl

_SLACK_ROWS = 100_000
_SLACK_FRAMES = 256
# Polars' strings point into their batch's buffer, so one kept id would keep the whole batch's.
_COPIED_TEXT = pl.col(pl.String) + ""


class Sums:
    """Rows with equal `keys` are merged by `merges`, which must give the same result when applied again."""

    def __init__(self, schema: pl.Schema, keys: list[str], *merges: pl.Expr) -> None:
        self._schema = schema
        self._keys = keys
        self._merges = merges
        self._frames = [pl.DataFrame(schema=schema)]
        self.rows = 0
        """At least as many as there are keys."""

    def add(self, rows: pl.DataFrame) -> None:
        self._frames.append(rows.select(self._schema.names()).cast(self._schema).with_columns(_COPIED_TEXT))
        self.rows += len(rows)
        if self.rows > 2 * len(self._frames[0]) + _SLACK_ROWS or len(self._frames) > _SLACK_FRAMES:
            self.table()

    def table(self) -> pl.DataFrame:
        if len(self._frames) > 1:
            self._keep(pl.concat(self._frames))
        return self._frames[0]

    def change(self, function: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        self._keep(function(self.table()))

    def _keep(self, rows: pl.DataFrame) -> None:
        merged = rows.group_by(self._keys).agg(*self._merges).select(self._schema.names())
        self._frames, self.rows = [merged.with_columns(_COPIED_TEXT)], len(merged)
