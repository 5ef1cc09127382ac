"""Convict cohorts, and charge each click to at most one."""

from dataclasses import dataclass

import narwhals as nw
import numpy as np
import polars as pl

from detector.review.blame import is_nobodys, profiting
from detector.review.cases import Case, cases_of, members, pooled_over_rings
from detector.review.evidence import Fact, Judge, weight_of
from detector.review.features import Features
from detector.review.records import MISSING
from detector.review.sample import samples
from detector.review.seeds import cut_seeds
from detector.review.sources import convict_sources, with_targets
from detector.review.statistics import discovery_threshold
from detector.review.tables import Backend, Lazy
from detector.review.tally import tally_by

FALSE_SHARE = 0.05
DEBUG: dict = {}


@dataclass(frozen=True, slots=True)
class Conviction:
    """What a finding is about: a source of one of the `LEVELS`, or a `publisher`."""

    level: str
    key: int
    blamed: bool
    facts: list[Fact]


def charge(backend: Backend, features: Features, judge: Judge) -> tuple[list[Conviction], Lazy]:
    """The convictions, and `row` and `conviction` for each click that one charges.

    Fraud that only passes through comes first, so that no publisher is blamed for it.
    """
    table = with_targets(features.table)
    sizes = backend.fetch(table.group_by("publisher").agg(nw.len()))
    sizes = sizes.select("publisher", size=pl.col("len") / pl.col("len").sum())
    convictions: list[Conviction] = []
    passing, favouring = [], []
    for sources, clicks in convict_sources(backend, features, table, judge, FALSE_SHARE):
        DEBUG.setdefault("sources", []).extend(sources)
        spread = backend.fetch(clicks.group_by("source", "publisher").agg(nw.len().alias("clicks")))
        spread = spread.join(sizes, on="publisher").sort("source", "publisher")
        spread = spread.with_columns(profiting(spread))
        numbers, unblamed, serves = [], {}, []
        for number, publisher, blamed in spread.select("source", "publisher", "blamed").iter_rows():
            source = sources[number]
            if blamed and publisher != MISSING and not is_nobodys(source.cohort):
                numbers.append(len(convictions))
                convictions.append(Conviction("publisher", publisher, True, source.facts))
            else:
                if number not in unblamed:
                    unblamed[number] = len(convictions)
                    convictions.append(Conviction(source.level, source.key, False, source.facts))
                numbers.append(unblamed[number])
            serves.append(convictions[numbers[-1]].blamed)
        spread = spread.select("source", "publisher", conviction=pl.Series(numbers), blamed=pl.Series(serves))
        charged = clicks.join(backend.send(spread), on=["source", "publisher"]).select(
            "row", "conviction", "blamed"
        )
        charged = backend.keep(charged)
        passing.append(charged.filter(~nw.col("blamed")).select("row", "conviction"))
        favouring.append(charged.filter(nw.col("blamed")).select("row", "conviction"))
    if passing:
        table = table.join(nw.concat(passing), on="row", how="anti")

    charges = [*passing, *favouring]
    if cases := _convict_cases(backend, features, table, judge):
        charged = members(backend, table, cases)
        charges.append(charged.select("row", conviction=nw.col("case").cast(nw.Int64) + len(convictions)))
        convictions += [
            Conviction(
                "publisher",
                case.publisher,
                case.publisher != MISSING and not is_nobodys(case.cohort),
                case.facts,
            )
            for case in cases
        ]
    none = backend.send(pl.DataFrame(schema={"row": pl.Int64, "conviction": pl.Int64}))
    return convictions, backend.keep(
        nw.concat([none, *charges]).group_by("row").agg(nw.col("conviction").min())
    )


def _convict_cases(backend: Backend, features: Features, table: Lazy, judge: Judge) -> list[Case]:
    publishers = tally_by(backend, features, table, "publisher")
    seeds = cut_seeds(backend, features, table, publishers)
    sizes = {publisher: publishers[publisher].clicks for publisher in seeds}
    cases = [
        case
        for publisher, sample in samples(backend, features, table, sizes)
        for case in cases_of(publisher, sample, seeds[publisher], judge)
    ]
    cases = pooled_over_rings(cases, features.partners, judge)
    least = discovery_threshold(np.array([weight_of(case.facts) for case in cases]), len(cases), FALSE_SHARE)
    DEBUG.update(cases=cases, least=least, seeds=seeds, publishers=publishers)
    return sorted(
        (case for case in cases if weight_of(case.facts) >= least), key=lambda case: -weight_of(case.facts)
    )
