"""Cohorts that run across publishers: the clicks of one device, address or network, or aimed at one campaign."""

from collections.abc import Iterator
from dataclasses import dataclass

import narwhals as nw
import polars as pl

from detector.review.evidence import Fact, Judge, convicted
from detector.review.features import Features
from detector.review.records import MISSING
from detector.review.seeds import LEAST_CLICKS
from detector.review.tables import Backend, Lazy, case, counted
from detector.review.tally import Tally, tally_by
from detector.review.traits import TRAITS

# From the narrowest to the broadest, so that a bot does not convict its neighbours.
LEVELS = ("target", "actor", "address", "subnet", "block", "asn", "network_list")
_MOST_CANDIDATES = 5000
_MARKED = 0.8
_LEAST_DUE = 4
_FEW = 0.3
_TELLING = [
    trait.code for trait in TRAITS if trait.proven or trait.code in ("campaign_sought", "changing_networks")
]


@dataclass(frozen=True, slots=True)
class Source:
    level: str
    key: int
    facts: list[Fact]
    cohort: Tally


def with_targets(table: Lazy) -> Lazy:
    return table.with_columns(target=case(nw.col("campaign_sought"), nw.col("campaign"), MISSING))


def convict_sources(
    backend: Backend, features: Features, table: Lazy, judge: Judge
) -> Iterator[tuple[list[Source], Lazy]]:
    """For each level, the convicted sources, and their clicks with its number among them as `source`."""
    for level in LEVELS:
        keys = _candidates(backend, table, level)
        if keys.is_empty():
            continue
        tallies = tally_by(
            backend,
            features,
            backend.keep(table.join(backend.send(keys), on=level, how="semi")),
            level,
            across=True,
        )
        sources = [Source(level, key, judge.facts(tally), tally) for key, tally in tallies.items()]
        if guilty := convicted(sources):
            numbered = backend.send(
                pl.DataFrame({level: [each.key for each in guilty]}).with_row_index("source")
            )
            yield guilty, table.join(numbered, on=level)
            table = table.join(numbered, on=level, how="anti")


def _candidates(backend: Backend, table: Lazy, level: str) -> pl.DataFrame:
    known = table.filter(nw.col(level) != MISSING)
    large = known.group_by(level).agg(nw.len()).filter(nw.col("len") >= LEAST_CLICKS)
    sums = (
        known.join(large, on=level, how="semi")
        .group_by(level)
        .agg(
            nw.len(),
            nw.col("due").sum(),
            counted(nw.col("lag_rank") >= 0).alias("won"),
            counted(nw.col(_TELLING)),
        )
    )
    common = nw.max_horizontal(_TELLING) >= _MARKED * nw.col("len")
    barren = (nw.col("due") >= _LEAST_DUE) & (nw.col("won") <= _FEW * nw.col("due"))
    return backend.fetch(
        sums.filter(common | barren).top_k(_MOST_CANDIDATES, by=["len", level]).select(level)
    )
