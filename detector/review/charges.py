"""Convict cohorts, and charge each click to at most one."""

from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
import polars as pl

from detector.review.blame import FOCUSED, could_be_anyones, is_aimed, is_nobodys, passing_botnets, profiting
from detector.review.botnets import convict_botnets, convict_habits
from detector.review.cases import Case, cases_of, members, pooled_over_rings
from detector.review.conviction import CONVERSIONS, Fact, convicted
from detector.review.evidence import Judge
from detector.review.features import Features
from detector.review.records import MISSING
from detector.review.sample import samples
from detector.review.seeds import cut_seeds
from detector.review.sources import Source, convict_sources
from detector.review.tables import Backend, Lazy
from detector.review.tally import tally_by
from detector.review.traits import RISES

_CHARGES = pl.Schema({"row": pl.Int64, "conviction": pl.Int64})
_DRAINS = ("slot", "one_click_devices", "busy_devices", "outdated_browsers", "changing_networks")
"""What a campaign's cohorts are cut by. Its mix of all else is only that of the publishers that show it."""
_OF_PUBLISHERS = ("delay", "platform", "ring", "network")


@dataclass(frozen=True, slots=True)
class Conviction:
    """What a finding is about: a `publisher`, a `botnet`, a `habit`, or a source of one of the `LEVELS`."""

    level: str
    key: int
    blamed: bool
    facts: list[Fact]

    @property
    def grounds(self) -> list[str]:
        """The families of its evidence. Within one, the strongest fact changes with the period."""
        return sorted({fact.family for fact in self.facts if fact.strength > 0})

    @property
    def is_ring(self) -> bool:
        return self.level == "publisher" and any(fact.family == "ring" for fact in self.facts)


def _is_blamed(publisher: int, found: Source | Case, here: float, alike: int = 1) -> bool:
    return publisher != MISSING and not (
        is_nobodys(found.cohort) or could_be_anyones(found.cohort, found.facts, here, alike)
    )


def _of_a_campaign(facts: list[Fact]) -> list[Fact]:
    """Its budget may be raised at any time, so a rise counts only if conversions did not follow."""
    barren = any(fact.family == CONVERSIONS and fact.strength > 0 for fact in facts)
    return [
        fact for fact in facts if fact.family not in _OF_PUBLISHERS and (barren or fact.code not in RISES)
    ]


class Charges:
    """A click goes to the first conviction that takes it, so their order matters.

    Fraud that only passes through comes first, so that no publisher is blamed for it.
    """

    def __init__(self, backend: Backend, features: Features, judge: Judge) -> None:
        self._backend, self._features, self._judge = backend, features, judge
        self.convictions: list[Conviction] = []
        self.rows = backend.send(_CHARGES.to_frame())
        """`row` and `conviction`."""
        self._sizes = backend.fetch(features.table.group_by("publisher").agg(nw.len().alias("size")))

        found = convict_sources(backend, features, judge)
        blamed = [self._charge_sources(sources, clicks) for sources, clicks in found]
        self._charge_publishers(blamed)
        self._charge_botnets()
        self._charge_campaigns()

    def by_subject(self, period: Lazy) -> tuple[list[Conviction], Lazy]:
        """One conviction for each subject, with the facts of the one that charges most.

        Also the charged rows of `period`, with that conviction's number as `finding`, and `blamed`.
        """
        charges = period.join(self.rows, on="row")
        sizes = self._backend.fetch(charges.group_by("conviction").agg(nw.len()))
        subjects: dict[tuple[str, int, bool], int] = {}
        kept, rows = list[Conviction](), []
        for number in sizes.sort("len", "conviction", descending=[True, False])["conviction"]:
            each = self.convictions[number]
            finding = subjects.setdefault((each.level, each.key, each.blamed), len(kept))
            if finding == len(kept):
                kept.append(each)
            rows.append((number, finding, each.blamed))
        lookup = pl.DataFrame(
            rows, {"conviction": pl.Int64, "finding": pl.Int64, "blamed": pl.Boolean}, orient="row"
        )
        return kept, self._backend.keep(charges.join(self._backend.send(lookup), on="conviction"))

    def _add(self, *charges: Lazy) -> None:
        rows = nw.concat(
            [self.rows, *(each.select("row", nw.col("conviction").cast(nw.Int64)) for each in charges)]
        )
        self.rows = self._backend.keep(rows.group_by("row").agg(nw.col("conviction").min()))

    def left(self) -> Lazy:
        """The reviewed table, less what is charged."""
        return self._features.table.join(self.rows, on="row", how="anti")

    def _charge_sources(self, sources: list[Source], clicks: Lazy) -> Lazy:
        """Charge what passes through. The rest is returned: it belongs to the picture of its publisher."""
        spread = self._backend.fetch(clicks.group_by("source", "publisher").agg(nw.len().alias("clicks")))
        spread = spread.join(self._sizes, on="publisher").sort("source", "publisher")
        numbers: dict[tuple[int, int], int] = {}
        rows = []
        somebodys = np.array([not is_nobodys(each.cohort) for each in sources])[spread["source"]]
        profit = profiting(spread, int(self._sizes["size"].sum())) & pl.Series(somebodys)
        spread = spread.select("source", "publisher", "clicks", profits=profit)
        for number, publisher, here, profits, alike in spread.with_columns(
            alike=pl.sum("profits").over("publisher")
        ).iter_rows():
            source = sources[number]
            blamed = profits and _is_blamed(publisher, source, here, alike)
            at = numbers.setdefault((number, publisher if blamed else MISSING), len(self.convictions))
            if at == len(self.convictions):
                level, key = ("publisher", publisher) if blamed else (source.level, source.key)
                self.convictions.append(Conviction(level, key, blamed, source.facts))
            rows.append((number, publisher, at, blamed))
        lookup = pl.DataFrame(rows, ["source", "publisher", "conviction", "blamed"], orient="row")
        charged = clicks.join(self._backend.send(lookup), on=["source", "publisher"])
        charged = self._backend.keep(charged.select("row", "conviction", "blamed"))
        self._add(charged.filter(~nw.col("blamed")))
        return charged.filter(nw.col("blamed"))

    def _charge_publishers(self, by_sources: list[Lazy]) -> None:
        table = self.left()
        cases = self._cases(table, None)
        cases = convicted(pooled_over_rings(cases, self._features.partners, self._judge))
        self._add(*by_sources)
        if not cases:
            return
        charged = self._backend.keep(members(self._backend, table, cases))
        passing = passing_botnets(self._backend, self._features.table, charged, cases)
        self._add(charged.with_columns(conviction=nw.col("case") + len(self.convictions)))
        for number, case in enumerate(cases):
            blamed = (
                _is_blamed(case.publisher, case, case.cohort.clicks)
                and not is_aimed(case)
                and number not in passing
            )
            self.convictions.append(Conviction("publisher", case.publisher, blamed, case.facts))

    def _charge_botnets(self) -> None:
        backend, features, judge = self._backend, self._features, self._judge

        def botnet(each: Conviction) -> int:
            """A ring has one, and so have all the devices that only pass through publishers."""
            partners = features.partners.get(each.key, []) if each.is_ring else []
            return min([each.key, *partners]) if each.blamed else MISSING

        botnets = [
            (number, botnet(each))
            for number, each in enumerate(self.convictions)
            if each.level == "publisher"
        ]
        lookup = pl.DataFrame(botnets, {"conviction": pl.Int64, "botnet": pl.Int64}, orient="row")
        charged = self.rows.join(backend.send(lookup), on="conviction")
        self._charge_passing(*convict_botnets(backend, features, judge, self.left(), charged))
        self._charge_passing(*convict_habits(backend, features, judge, self.left()))

    def _charge_passing(self, sources: list[Source], clicks: Lazy) -> None:
        if not sources:
            return
        level, first = sources[0].level, len(self.convictions)
        numbers = pl.DataFrame({level: [each.key for each in sources]}).with_row_index("conviction", first)
        self._add(clicks.join(self._backend.send(numbers), on=level))
        self.convictions += [Conviction(level, each.key, False, each.facts) for each in sources]

    def _charge_campaigns(self) -> None:
        """A campaign is reviewed as a publisher is, with the two changing places."""
        table = self.left().filter(nw.col("campaign") != MISSING)
        table = table.rename({"publisher": "campaign", "campaign": "publisher"})
        cases = [
            replace(case, facts=_of_a_campaign(case.facts))
            for case in self._cases(table, _DRAINS)
            # What falls on a publisher or two is their audience, and has been judged as that.
            if case.focus[0] < FOCUSED
        ]
        if cases := convicted(cases):
            charged = members(self._backend, table, cases)
            self._add(charged.with_columns(conviction=nw.col("case") + len(self.convictions)))
            self.convictions += [Conviction("target", case.publisher, False, case.facts) for case in cases]

    def _cases(self, table: Lazy, columns: tuple[str, ...] | None) -> list[Case]:
        backend, features = self._backend, self._features
        publishers = tally_by(backend, features, table, "publisher")
        seeds = cut_seeds(backend, features, table, publishers, columns)
        sizes = {publisher: publishers[publisher].clicks for publisher in seeds}
        return [
            case
            for publisher, sample in samples(backend, features, table, sizes)
            for case in cases_of(publisher, sample, seeds[publisher], self._judge)
        ]
