"""Clicks that a person has decided to pay, whatever is held against them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import narwhals as nw
import polars as pl

from detector.engine.verdicts import Category
from detector.review.scope import MOST, Scope
from detector.review.tables import Backend, Lazy, case, looked_up

if TYPE_CHECKING:
    from detector.review.charges import Conviction

NO_OVERTURN = -1
OVERTURNED = pl.Schema({"row": pl.Int64, "overturn": pl.Int64, "outright": pl.Boolean})
_SPANS = pl.Schema(dict.fromkeys(("finding", "cover", "first", "last"), pl.Int64))


class Overturns:
    """A click's `overturn` is an index into `decisions`, which has None where one click was overturned."""

    def __init__(self, backend: Backend, decisions: Sequence[Scope | None]) -> None:
        self._backend, self._decisions = backend, decisions
        self._spared: list[pl.DataFrame] = []

    def spare(
        self, convictions: list["Conviction"], charges: Lazy, subject_key: Callable[[str, int, bool], str]
    ) -> Lazy:
        """`charges` less what is overturned. It has `row`, `time`, `category`, `overturn` and `finding`."""
        if not self._decisions:
            return charges
        findings = {number: each for number, each in enumerate(self._decisions) if each}
        subjects = [subject_key(each.level, each.key, each.blamed) for each in convictions]
        related = _about(subjects, findings)
        charges = self._covered(charges, [(*pair, *each.clicks_us) for *pair, each in related])
        # Blame for the same traffic can come or go with the period. Where both are raised, they are two.
        reversals = [subject_key(each.level, each.key, not each.blamed) for each in convictions]
        related += _about([None if each in subjects else each for each in reversals], findings)
        same = {
            (finding, number)
            for finding, number, each in related
            if each.has_grounds(convictions[finding].grounds)
        }
        # Whatever it is called now, a finding that consists mostly of overturned clicks is the same one.
        sizes = self._backend.fetch(charges.group_by("finding", "overturn").agg(nw.len()))
        mostly = sizes.filter(pl.col("len") >= MOST * pl.sum("len").over("finding"))
        same |= {pair for pair in mostly.select("finding", "overturn").rows() if pair[1] in findings}
        charges = self._covered(charges, [(*pair, *findings[pair[1]].reach_us) for pair in same])
        spared = charges.filter(nw.col("overturn") != NO_OVERTURN, nw.col("category") != Category.GIVT)
        self._spared.append(self._backend.fetch(spared.select("row", "overturn")))
        return self._backend.keep(charges.filter(nw.col("overturn") == NO_OVERTURN))

    def rows(self, period: Lazy) -> pl.DataFrame:
        """`OVERTURNED`: the clicks of the period that would go unpaid. Call it after `spare`.

        One that was overturned `outright` is paid even if it is unbillable.
        """
        if not self._decisions:
            return OVERTURNED.to_frame()
        flagged = period.filter(nw.col("overturn") != NO_OVERTURN, nw.col("category") != Category.VALID)
        listed = self._backend.fetch(flagged.select("row", "overturn", "category"))
        outright = pl.col("overturn").is_in(
            [number for number, each in enumerate(self._decisions) if not each]
        )
        listed = listed.filter(outright | (pl.col("category") != Category.UNBILLABLE)).drop("category")
        rows = pl.concat([listed, *self._spared], how="vertical_relaxed").unique("row", keep="first")
        return rows.with_columns(outright=outright).cast(OVERTURNED)

    def _covered(self, charges: Lazy, spans: list[tuple[int, ...]]) -> Lazy:
        """Give each click that has no overturn the first of the `_SPANS` that covers it."""
        if not spans:
            return charges
        inside = charges.join(self._backend.send(pl.DataFrame(spans, _SPANS, orient="row")), on="finding")
        inside = inside.filter(nw.col("time") >= nw.col("first"), nw.col("time") <= nw.col("last"))
        covers = inside.group_by("row").agg(nw.col("cover").min())
        overturn = case(nw.col("overturn") == NO_OVERTURN, nw.col("cover"), nw.col("overturn"))
        covered = looked_up(charges, covers, ["row"], cover=NO_OVERTURN).with_columns(overturn=overturn)
        return self._backend.keep(covered.drop("cover"))


def _about(subjects: Sequence[str | None], scopes: dict[int, Scope]) -> list[tuple[int, int, Scope]]:
    """The index of a subject, with the number and the scope of each decision about it."""
    return [
        (finding, number, each)
        for number, each in scopes.items()
        for finding, subject in enumerate(subjects)
        if subject == each.subject_key
    ]
