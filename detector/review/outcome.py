"""What a review decides, and the live verdicts amended by it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.verdicts import Reason, Verdict, Verdicts
from detector.review.amending import charged, cleared, paid, voided
from detector.review.blocking import BLOCKABLE
from detector.review.conversions import Joined
from detector.review.findings import Finding
from detector.review.maturity import Maturity
from detector.review.overturns import NO_OVERTURN, OVERTURNED
from detector.review.repeats import COPIES
from detector.signals.rules.repeated_click_id import repeated_click_id

LIFTED = -1
PUBLISHERS = pl.Schema(
    {
        "publisher_id": pl.String,
        "rank": pl.Int64,
        "score": pl.Float64,
        "plain_sum": pl.Float64,
        "odd": pl.Boolean,
        "blamed_clicks": pl.Int64,
        "blamed_cost": pl.Int64,
    }
)
_MOST_REASONS = 3


class Amended(NamedTuple):
    verdicts: Verdicts
    findings: pl.Series
    """For each row, the id of the finding that charges it, or null."""
    overturns: NDArray[np.int64]
    """For each row, the number of the decision by which it is paid, or `NO_OVERTURN`."""


@dataclass(frozen=True, slots=True)
class Outcome:
    findings: list[Finding]
    """The costliest first."""
    publishers: pl.DataFrame
    """`PUBLISHERS`. Rank 1 is the least like its peers, and the `odd` are worth watching.

    The blamed clicks and their cost, in millionths, are the fraud that a publisher is behind, GIVT included.
    """
    conversions: Joined
    positions: NDArray[np.int64]
    """Among the judged clicks, of those whose verdict the review decides; in order."""
    decisions: NDArray[np.int32]
    """For each of those, its finding's index or `LIFTED`."""

    copies: pl.DataFrame = field(default_factory=COPIES.to_frame)
    """Repeats that the live pass missed, in order."""
    overturned: pl.DataFrame = field(default_factory=OVERTURNED.to_frame)
    """In order."""
    blockable: pl.DataFrame = field(default_factory=BLOCKABLE.to_frame)
    """Empty unless it was asked for."""
    maturity: Maturity | None = None

    @property
    def lifted(self) -> int:
        return int(np.count_nonzero(self.decisions == LIFTED))

    def amend(self, position: int, live: Verdicts, frame: pl.DataFrame | None = None) -> Amended:
        """A batch's reviewed verdicts. `position` clicks came before it, and `frame` names its copies."""
        clicks = np.flatnonzero(live.readable)

        def among(table: pl.DataFrame) -> tuple[NDArray[np.int64], pl.DataFrame]:
            positions = table["row"].to_numpy()
            first, stop = np.searchsorted(positions, (position, position + len(clicks)))
            return clicks[positions[first:stop] - position], table[int(first) : int(stop)]

        rows, own = among(pl.DataFrame({"row": self.positions, "decision": self.decisions}))
        lifted = own["decision"].to_numpy() == LIFTED
        numbers = own["decision"].filter(~lifted).to_list()
        reasons = {number: _reasons(self.findings[number]) for number in set(numbers)}
        verdicts = charged(cleared(live, rows[lifted]), rows[~lifted], [reasons[each] for each in numbers])
        findings = pl.repeat(None, len(live.verdict), dtype=pl.String, eager=True).alias("finding")
        findings.scatter(
            rows[~lifted], pl.Series([self.findings[each].finding_id for each in numbers], dtype=pl.String)
        )

        rows, own = among(self.copies)
        ids = [""] * len(rows) if frame is None else frame["click_id"].gather(rows)
        verdicts = voided(verdicts, rows, list(map(_copy_reasons, ids, own["gap"])))

        rows, own = among(self.overturned)
        verdicts = paid(cleared(verdicts, rows), rows[own["outright"].to_numpy()])
        overturns = np.full(len(live.verdict), NO_OVERTURN)
        overturns[rows] = np.where(verdicts.verdict[rows] == Verdict.VALID, own["overturn"], NO_OVERTURN)
        return Amended(verdicts, findings, overturns)


def _copy_reasons(click_id: str | None, gap: float) -> list[Reason]:
    rule = repeated_click_id
    return [Reason(rule.code, f"{rule.entity}:{click_id or ''}", gap, 0.0, rule.text.format(observed=gap))]


def _reasons(finding: Finding) -> list[Reason]:
    return [
        Reason(each.code, finding.subject, each.observed, each.expected, each.text)
        for each in finding.evidence[:_MOST_REASONS]
    ]
