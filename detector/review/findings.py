"""Convictions as findings: whose clicks, how much money, what they share, and the evidence."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import narwhals as nw
import polars as pl

from detector.review.charges import Conviction
from detector.review.conviction import CONVERSIONS, MIXED, Fact
from detector.review.evidence import Judge
from detector.review.exhibits import Evidence, Shared
from detector.review.features import Features
from detector.review.identity import FindingIds, subject_of
from detector.review.records import DAY, MISSING
from detector.review.tables import Backend, Lazy, looked_up
from detector.review.tally import tally_by
from detector.review.traits import Rarity
from detector.review.wording import sentence

_DIMENSIONS = {
    "placement": "placement_id",
    "asn": "asn",
    "network_list": "network_list",
    "country": "country",
    "campaign": "campaign_id",
    "agent": "user_agent",
}
_TEXTS = [f"{name}_text" for name in ("publisher", "device", "address", "campaign", "asn", "network_list")]
_SHARED_BY, _SHARED_LIFT = 0.2, 2
_TELLING_DUE = 5
_LEAST_FACTS = 2
_BEYOND_THE_FINDING = ("ring_conversions", "convicted_devices", "one_placement", MIXED)
_STRAY_SHARE = 0.001
_KINDS = {
    "publisher": "publisher",
    "botnet": "botnet",
    "habit": "botnet",
    "target": "campaign",
    "actor": "device",
    "address": "address",
}
_ABOUT_NETWORKS = ("few_networks", "few_addresses", "listed_networks", "denied")


@dataclass(frozen=True, slots=True)
class Part:
    """One publisher's part in a finding. Costs are in millionths."""

    clicks: int
    cost: int
    blamed: bool


@dataclass(frozen=True, slots=True)
class Finding:
    finding_id: str
    kind: str
    """`publisher`, `ring`, `device`, `address`, `network`, `botnet` or `campaign`."""
    subject: str
    """An entity, as in a reason."""
    start_us: int
    end_us: int
    publishers: dict[str | None, Part]
    partners: list[str]
    """The other publishers of a ring, each of which has a finding of its own."""
    shared: list[Shared]
    evidence: list[Evidence]
    subject_key: str = ""
    grounds: Sequence[str] = ()
    """The families of what convicted it. With `subject_key`, they tell it again in another period."""

    @property
    def clicks(self) -> int:
        return sum(part.clicks for part in self.publishers.values())

    @property
    def cost(self) -> int:
        return sum(part.cost for part in self.publishers.values())


class FindingWriter:
    """`judged` has the reviewed clicks with their texts, and `fields` names the user's own dimensions."""

    def __init__(
        self, backend: Backend, features: Features, judge: Judge, judged: Lazy, fields: dict[str, str]
    ) -> None:
        self._backend, self._features, self._judge, self._judged = backend, features, judge, judged
        self._dimensions = _DIMENSIONS | fields

    def findings(self, convictions: list[Conviction], charges: Lazy, ids: FindingIds) -> dict[int, Finding]:
        """By the number of their conviction, which `charges` gives as `finding` for each `row`."""
        backend, features = self._backend, self._features
        clicks = backend.keep(self._judged.join(charges, on="row"))
        times = nw.col("time").min().alias("start"), nw.col("time").max().alias("end")
        parts = clicks.group_by("finding", "publisher").agg(
            nw.len(), nw.col("cost").sum(), *times, nw.col(_TEXTS).min()
        )
        if (table := backend.fetch(parts)).is_empty():
            return {}
        table = table.sort("finding", "len", "publisher", descending=[False, True, False])
        leads = backend.send(table.unique("finding", keep="first").select("finding", "publisher"))
        cohorts = tally_by(backend, features, backend.keep(features.table.join(charges, on="row")), "finding")
        wholes = tally_by(
            backend, features, features.table.join(leads, on="publisher", how="semi"), "publisher"
        )
        shared, first_day = self._shared(clicks, leads, charges), self._first_day()
        ringed = {each.key for each in convictions if each.blamed and each.is_ring}
        names = {
            key: name
            for key, name in table.select("publisher", "publisher_text").iter_rows()
            if key in ringed
        }

        found = {}
        for (number,), own in table.group_by("finding", maintain_order=True):
            conviction, cohort = convictions[number], cohorts[number]
            level, key, blamed = conviction.level, conviction.key, conviction.blamed
            recounted = self._judge.facts(cohort, wholes[key] - cohort if level == "publisher" else None)
            ring = features.partners.get(key, []) if blamed and conviction.is_ring else []
            partners = sorted(names[each] for each in ring if each in names)
            start, end = own.select(pl.min("start"), pl.max("end")).row(0)
            amounts = own.select("publisher_text", "len", "cost").iter_rows()
            found[number] = Finding(
                finding_id=ids.next(level, key, blamed, start, first_day),
                kind="ring" if partners else _KINDS.get(level, "network"),
                subject=subject_of(level, own.row(0, named=True)),
                start_us=start,
                end_us=end,
                publishers={name: Part(count, cost, blamed) for name, count, cost in amounts},
                partners=partners,
                shared=shared[number],
                evidence=self._evidence(conviction.facts, recounted, shared[number]),
                subject_key=ids.subject_key(level, key, blamed),
                grounds=conviction.grounds,
            )
        return found

    def _evidence(
        self, convicting: list[Fact], recounted: list[Fact], shared: list[Shared]
    ) -> list[Evidence]:
        """Counted again on the very clicks that are charged, which can be listed, wherever that shows it."""
        facts = {fact.family: fact for fact in recounted if fact.strength > 0}
        for fact in (each for each in convicting if each.strength > 0 or each.code == MIXED):
            wanted = fact.family == CONVERSIONS or len(facts) < _LEAST_FACTS
            if fact.code in _BEYOND_THE_FINDING or (wanted and fact.family not in facts):
                facts[fact.family] = fact

        def plainness(fact: Fact) -> float:
            """Conversions that never came need no explaining, however cautiously they are weighed."""
            return fact.strength + (
                Rarity.EXTREME if fact.family == CONVERSIONS and fact.expected >= _TELLING_DUE else 0
            )

        evidence, names = (
            [],
            ", ".join(each.value for each in shared if each.field in ("asn", "network_list")),
        )
        for fact in sorted(facts.values(), key=plainness, reverse=True):
            text = sentence(fact, self._features) + f" (mostly {names})" * (
                bool(names) and fact.code in _ABOUT_NETWORKS
            )
            if fact not in recounted and fact.code not in _BEYOND_THE_FINDING:
                text = text.replace("these ", "the whole cohort's ", 1)
            evidence.append(
                Evidence(fact.code, round(float(fact.observed)), round(float(fact.expected), 1), text)
            )
        return evidence

    def _shared(self, clicks: Lazy, leads: Lazy, charges: Lazy) -> dict[int, list[Shared]]:
        """Values that are far more common in a finding than among the other clicks of its main publisher."""
        others = self._judged.join(leads, on="publisher", how="semi").join(charges, on="row", how="anti")
        others = self._backend.keep(others.select("publisher", *self._dimensions))
        shared: dict[int, list[Shared]] = defaultdict(list)
        for column, field in self._dimensions.items():
            counts = clicks.group_by("finding", column).agg(
                nw.len(), nw.col(f"{column}_text").min().alias("text")
            )
            counts = counts.with_columns(share=nw.col("len") / nw.col("len").sum().over("finding"))
            usual = others.group_by("publisher", column).agg(nw.len().alias("usual"))
            usual = usual.with_columns(nw.col("usual") / nw.col("usual").sum().over("publisher"))
            common = counts.filter(nw.col("share") >= _SHARED_BY, nw.col(column) != MISSING).join(
                leads, on="finding"
            )
            common = looked_up(common, usual, ["publisher", column], usual=0.0)
            rows = self._backend.fetch(common.filter(nw.col("share") >= _SHARED_LIFT * nw.col("usual")))
            for number, count, value in (
                rows.sort("len", "text", descending=True).select("finding", "len", "text").iter_rows()
            ):
                shared[number].append(Shared(field, value, count))
        return shared

    def _first_day(self) -> int:
        """A stray date does not move it."""
        days = self._backend.fetch(self._features.table.group_by("day").agg(nw.len()))
        return (
            int(days.filter(pl.col("len") >= _STRAY_SHARE * pl.col("len").max())["day"].to_numpy().min())
            * DAY
        )
