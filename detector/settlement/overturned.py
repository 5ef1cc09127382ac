"""Which archived clicks the decisions in force name."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from detector.archive.decisions import Decision, records_of
from detector.archive.layout import TIMES_AS_NUMBERS
from detector.archive.reviewed import IDENTITY
from detector.archive.store import Store
from detector.engine.verdicts import Verdicts
from detector.review.blocking import TESTS
from detector.signals.catalogue import RULES
from detector.signals.rules.lists import list_of
from detector.state.columns import open_columns

_BY_BLOCK_LIST = {f"denied_{kind}" for kind in TESTS}
_BY_OTHER_RULES = {rule.code for rule in RULES if not rule.basis.unbillable} - _BY_BLOCK_LIST


class Overturned:
    def __init__(self, store: Store, decisions: Sequence[Decision]) -> None:
        lists = [
            records_of(store, each).select(TIMES_AS_NUMBERS, *IDENTITY, overturn=pl.lit(index, pl.Int32))
            for index, each in sorted(enumerate(decisions), key=lambda pair: pair[1].target != "click")
        ]
        # A click that is also overturned by itself is paid outright.
        self._records = pl.concat(lists).unique(IDENTITY, keep="first") if lists else None
        self._blocked = [
            (index, list_of(each.blocked), each.scope.reach_us)
            for index, each in enumerate(decisions)
            if each.blocked and each.scope
        ]

    def marked(self, frame: pl.DataFrame, verdicts: Verdicts) -> pl.DataFrame:
        """With the index of each click's decision as `overturn`."""
        if self._records is None:
            return frame
        times = frame["timestamp"]
        meanwhile = self._records.filter(pl.col("timestamp").is_between(times.min(), times.max()))
        frame = frame.join(meanwhile.drop("timestamp"), IDENTITY, "left", maintain_order="left")
        return (
            frame.with_columns(pl.col("overturn").fill_null(self._unblocked(frame, verdicts)))
            if self._blocked
            else frame
        )

    def _unblocked(self, frame: pl.DataFrame, verdicts: Verdicts) -> pl.Series:
        """For clicks that broke no rule but the block list of a finding that is now overturned."""
        codes = ({why.code for why in reasons} for reasons in verdicts.flags.reasons)
        denied = [bool(each & _BY_BLOCK_LIST) and not each & _BY_OTHER_RULES for each in codes]
        rows = verdicts.flags.rows[np.array(denied, np.bool_)]
        overturns = pl.repeat(None, len(frame), dtype=pl.Int32, eager=True)
        if len(rows):
            with open_columns(frame[rows]) as columns:
                for index, blocked, (first_us, last_us) in self._blocked:
                    in_reach = (first_us <= columns.timestamps_us) & (columns.timestamps_us <= last_us)
                    overturns.scatter(rows[np.any(blocked.holds(columns), axis=0) & in_reach], index)
        return overturns
