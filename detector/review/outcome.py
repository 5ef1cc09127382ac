"""What a review decides, and the live verdicts amended by it."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.verdicts import Flags, Reason, Verdict, Verdicts
from detector.review.conversions import Joined
from detector.review.findings import Finding
from detector.signals.rules.rulebook import UNBILLABLE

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
_UNBILLABLE = {rule.code for rule in UNBILLABLE}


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
    """In the judged stream, of the clicks whose verdict the review decides; in order."""
    decisions: NDArray[np.int32]
    """For each of those, its finding's index or `LIFTED`."""

    @property
    def lifted(self) -> int:
        return int(np.count_nonzero(self.decisions == LIFTED))

    def amend(self, position: int, live: Verdicts) -> tuple[Verdicts, pl.Series]:
        """The reviewed verdicts of the batch that starts at `position`, and each row's finding id or null."""
        count = len(live.verdict)
        first, stop = np.searchsorted(self.positions, (position, position + count))
        rows, decisions = self.positions[first:stop] - position, self.decisions[first:stop]
        verdict, unbillable = live.verdict.copy(), live.unbillable.copy()
        finding, flag = np.full(count, LIFTED), np.full(count, -1)
        verdict[rows] = np.where(decisions == LIFTED, Verdict.VALID, Verdict.SUSPICIOUS)
        finding[rows], flag[live.flags.rows] = decisions, np.arange(len(live.flags.rows))

        # What was no fraud after all may still be a double click.
        own = live.flags.reasons.copy()
        for row in rows[decisions == LIFTED].tolist():
            own[flag[row]] = [reason for reason in own[flag[row]] if reason.code in _UNBILLABLE]
            if own[flag[row]]:
                verdict[row], unbillable[row] = Verdict.INVALID, True

        numbers = np.unique(decisions[decisions != LIFTED])
        reasons = {number: _reasons(self.findings[number]) for number in numbers.tolist()}
        flagged = np.flatnonzero((verdict == Verdict.INVALID) | (verdict == Verdict.SUSPICIOUS))
        were, charged = flag[flagged].tolist(), finding[flagged].tolist()
        models, culprits = [*live.flags.models, None], [*live.flags.culprits, None]
        flags = Flags(
            flagged,
            [reasons.get(number) or own[was] for was, number in zip(were, charged, strict=True)],
            [models[was] for was in were],
            [culprits[was] for was in were],
        )
        ids = pl.Series(
            "finding", [None, *(self.findings[number].finding_id for number in numbers)], pl.String
        )
        return replace(live, verdict=verdict, unbillable=unbillable, flags=flags), ids[
            np.searchsorted(numbers, finding, side="right")
        ]


def _reasons(finding: Finding) -> list[Reason]:
    return [
        Reason(each.code, finding.subject, each.observed, each.expected, each.text)
        for each in finding.evidence[:_MOST_REASONS]
    ]
