"""Cohorts across publishers: the clicks of one device, address or network, or aimed at one campaign."""

from collections.abc import Iterator
from dataclasses import dataclass

import narwhals as nw
import polars as pl

from detector.review.conviction import Fact, convicted
from detector.review.evidence import Judge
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
_SEVERAL_ADDRESSES = 3
_LEAST_DUE = 4
_FEW = 0.3
_POOR_QUALITY = 0.5
_TELLING = [
    trait.code for trait in TRAITS if trait.proven or trait.code in ("campaign_sought", "changing_networks")
]


@dataclass(frozen=True, slots=True)
class Source:
    level: str
    key: int
    facts: list[Fact]
    cohort: Tally


def convict_sources(
    backend: Backend, features: Features, judge: Judge
) -> Iterator[tuple[list[Source], Lazy]]:
    """For each level, the convicted sources, and their clicks with its number among them as `source`."""
    # A source is not to blame for how poorly the publishers that it visits convert.
    sums = features.table.group_by("publisher").agg(counted(nw.col("converted")), nw.col("due").sum())
    quality = ((nw.col("converted") + 1) / (nw.col("due") + 1) / _POOR_QUALITY).clip(0, 1)
    table = features.table.join(
        backend.keep(sums.select("publisher", quality=quality)), on="publisher"
    ).with_columns(
        due=nw.col("due") * nw.col("quality"),
        machine=nw.col("busy_devices") | nw.col("churning_addresses") | nw.col("scripts"),
        target=case(nw.col("campaign_sought"), nw.col("campaign"), MISSING),
    )
    # A subnet of nothing but machines is one source, which its parts would not show to be roaming.
    for level, whole in (("subnet", True), *((level, False) for level in LEVELS)):
        keys, tested = _machine_rooms(backend, table) if whole else _candidates(backend, table, level)
        if keys.is_empty():
            continue
        theirs = table.join(backend.send(keys), on=level, how="semi")
        theirs = backend.keep(theirs.filter(nw.col("machine")) if whole else theirs)
        tallies = tally_by(backend, features, theirs, level, across=True)
        sources = [Source(level, key, judge.facts(tally), tally) for key, tally in tallies.items()]
        if guilty := convicted(sources, tested):
            numbered = backend.send(
                pl.DataFrame({level: [each.key for each in guilty]}).with_row_index("source")
            )
            yield guilty, theirs.join(numbered, on=level)
            table = table.join(theirs.join(numbered, on=level), on="row", how="anti")


def _machine_rooms(backend: Backend, table: Lazy) -> tuple[pl.DataFrame, int]:
    """Subnets in which nearly every address is a machine's, and their number."""
    machine = nw.col("machine").cast(nw.Int32)
    suspects = table.filter(nw.col("machine"), nw.col("subnet") != MISSING).select("subnet").unique()
    addresses = table.join(suspects, on="subnet", how="semi").group_by("subnet", "address")
    subnets = addresses.agg(machine.mean(), nw.len()).group_by("subnet")
    sums = subnets.agg(nw.col("machine").mean(), nw.col("len").sum(), nw.len().alias("addresses"))
    rooms = backend.fetch(
        sums.filter(
            nw.col("machine") >= _MARKED,
            nw.col("addresses") >= _SEVERAL_ADDRESSES,
            nw.col("len") >= LEAST_CLICKS,
        )
    )
    return rooms.top_k(_MOST_CANDIDATES, by=["len", "subnet"]).select("subnet"), len(rooms)


def _candidates(backend: Backend, table: Lazy, level: str) -> tuple[pl.DataFrame, int]:
    """The sources worth a closer look, and how many were tested to find them."""
    known = table.filter(nw.col(level) != MISSING)
    large = known.group_by(level).agg(nw.len()).filter(nw.col("len") >= LEAST_CLICKS)
    sums = known.join(large, on=level, how="semi").group_by(level)
    tallies = sums.agg(nw.len(), nw.col("due").sum(), counted(nw.col("converted", *_TELLING)))
    marked, testable = nw.max_horizontal(_TELLING) >= _MARKED * nw.col("len"), nw.col("due") >= _LEAST_DUE
    suspect = marked | (nw.col("converted") <= _FEW * nw.col("due"))
    tested = backend.fetch(tallies.filter(marked | testable).select(level, "len", suspect=suspect))
    return tested.filter("suspect").top_k(_MOST_CANDIDATES, by=["len", level]).select(level), len(tested)
