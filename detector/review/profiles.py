"""Publishers ranked by how unlike their peers they are. A rank takes no money: it says whom to watch."""

import numpy as np
import polars as pl

from detector.forest import IsolationForest
from detector.review.conversions import LAG_RANKS
from detector.review.evidence import Judge
from detector.review.lags import crowded_range
from detector.review.quality import apart
from detector.review.seeds import deviations
from detector.review.statistics import Floats
from detector.review.tally import Tally
from detector.review.traits import TRAITS

_ORDINARY = 2.0
"""Deviations up to this are what any publisher shows."""
_TREES, _SAMPLE = 500, 64
_FAR = 50
_WATCH_SHARE = 0.05
_WATCH_DEVIATIONS = 3


def _statistics(publishers: list[Tally], judge: Judge) -> Floats:
    """For each family of traits, then conversions: in deviations, and in the suspicious direction only."""
    far = deviations(publishers, judge.peers)
    families = dict.fromkeys(trait.family for trait in TRAITS)
    columns = [far[:, [trait.family == family for trait in TRAITS]].max(axis=1) for family in families]

    def outcomes(tally: Tally) -> list[float]:
        return [
            judge.quality.shortfall(apart(tally.won, tally.due)),
            judge.quality.surplus(tally.won, tally.due),
            crowded_range(tally.lag_ranks).surprise - np.log(LAG_RANKS),
        ]

    surprises = np.sqrt(2 * np.maximum(0, [outcomes(tally) for tally in publishers]))
    statistics: Floats = np.maximum(np.column_stack([*columns, surprises]) - _ORDINARY, 0)
    return statistics


def rank_publishers(publishers: dict[int, Tally], judge: Judge) -> pl.DataFrame:
    """`publisher`, the forest's `score`, its `rank` from the strangest, `plain_sum`, and `odd`."""
    statistics = _statistics(list(publishers.values()), judge)
    # Far out, twice as far is not twice as strange.
    rows = np.log1p(statistics)
    # All statistics share one range of cuts, or the only small deviation of its kind would stand out most.
    # Small samples keep the members of a ring, who are alike, from hiding each other.
    forest = IsolationForest(
        n_estimators=_TREES,
        max_samples=min(_SAMPLE, len(rows)),
        cut_range=(0, np.log1p(_FAR)),
        random_state=0,
    )
    scores = forest.fit(rows).anomaly_score(rows)
    table = pl.DataFrame(
        {"publisher": list(publishers), "score": scores, "plain_sum": statistics.sum(axis=1)}
    )
    rank = pl.col("score").rank("min", descending=True).cast(pl.Int64)
    marked = pl.Series(statistics.max(axis=1) >= _WATCH_DEVIATIONS)
    return table.with_columns(rank=rank, odd=(rank <= (_WATCH_SHARE * pl.len()).ceil()) & marked)
