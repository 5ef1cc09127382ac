"""Convictions as findings: whose clicks, how much money, what they share, and the evidence."""

import ipaddress
from collections import defaultdict
from dataclasses import dataclass
from hashlib import blake2b

import msgspec
import narwhals as nw
import polars as pl

from detector.engine.verdicts import Category
from detector.review.charges import Conviction
from detector.review.evidence import Fact, Judge
from detector.review.features import Features
from detector.review.records import MISSING
from detector.review.tables import Backend, Lazy, micros
from detector.review.tally import tally_by
from detector.review.wording import sentence

_DIMENSIONS = {
    "placement": "placement_id",
    "asn": "asn",
    "network_list": "network_list",
    "country": "country",
}
_DIMENSIONS |= {"campaign": "campaign_id", "agent": "user_agent"}
_SHARED_BY = 0.2
_KINDS = {"botnet": "botnet", "target": "campaign", "actor": "device", "address": "address", "publisher": "publisher"}
_PREFIXES = {"address": (32, 64), "subnet": (24, 48), "block": (16, 32)}
_NETWORK_CODES = {"few_networks": "asn", "listed_networks": "network_list", "denied": "network_list"}


class Evidence(msgspec.Struct, frozen=True):
    code: str
    observed: float
    expected: float
    text: str
    """It holds no id, and can be sent to a publisher."""


class Shared(msgspec.Struct, frozen=True):
    """A value that a good part of a finding's clicks have."""

    field: str
    value: str
    clicks: int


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
    """`publisher` or `ring`; or, for what came through several, `device`, `address`, `network` or `campaign`."""
    subject: str
    """An entity, as in a reason."""
    start_us: int
    end_us: int
    publishers: dict[str | None, Part]
    partners: list[str]
    """The other publishers of a ring, each of which has a finding of its own."""
    shared: list[Shared]
    evidence: list[Evidence]

    @property
    def clicks(self) -> int:
        return sum(part.clicks for part in self.publishers.values())

    @property
    def cost(self) -> int:
        return sum(part.cost for part in self.publishers.values())


def merged(backend: Backend, convictions: list[Conviction], charges: Lazy) -> tuple[list[Conviction], Lazy]:
    """One conviction for each subject, with the facts of the one that charges most; and `row` and `finding`."""
    sizes = backend.fetch(charges.group_by("conviction").agg(nw.len()))
    subjects: dict[tuple[str, int, bool], int] = {}
    kept, numbers = [], []
    for number in sizes.sort("len", "conviction", descending=[True, False])["conviction"]:
        each = convictions[number]
        finding = subjects.setdefault((each.level, each.key, each.blamed), len(kept))
        kept += [each] * (finding == len(kept))
        numbers.append((number, finding))
    lookup = pl.DataFrame(numbers, {"conviction": pl.Int64, "finding": pl.Int64}, orient="row")
    return kept, backend.keep(charges.join(backend.send(lookup), on="conviction").select("row", "finding"))


class Writer:
    def __init__(
        self,
        backend: Backend,
        features: Features,
        judge: Judge,
        judged: Lazy,
        fields: dict[str, str],
        hidden: bool,
    ) -> None:
        self._backend, self._features, self._judge, self._judged = backend, features, judge, judged
        self._dimensions, self._hidden = _DIMENSIONS | fields, hidden

    def findings(self, convictions: list[Conviction], charges: Lazy) -> dict[int, Finding]:
        """By their numbers. A click that broke a rule stays that rule's, so a conviction may come to nothing."""
        backend, features = self._backend, self._features
        clicks = backend.keep(
            self._judged.filter(nw.col("category") != Category.GIVT).join(charges, on="row")
        )
        sums = (
            nw.len(),
            micros(nw.col("cost")),
            nw.col("time").min().alias("start"),
            nw.col("time").max().alias("end"),
        )
        texts = nw.col(
            "publisher_text", "device_text", "address_text", "campaign_text", "asn_text", "network_list_text"
        )
        parts = backend.fetch(clicks.group_by("finding", "publisher").agg(*sums, texts.min())).sort(
            "finding", "len", "publisher", descending=[False, True, False]
        )
        if parts.is_empty():
            return {}
        table = features.table.join(clicks.select("row", "finding"), on="row")
        cohorts = tally_by(backend, features, backend.keep(table), "finding")
        owners = [each.key for each in convictions if each.level == "publisher"]
        wholes = tally_by(
            backend,
            features,
            features.table.filter(nw.col("publisher").is_in([MISSING, *owners])),
            "publisher",
        )
        names = dict(parts.select("publisher", "publisher_text").iter_rows())
        ringed = {
            each.key
            for each in convictions
            if each.blamed and any(fact.family == "ring" for fact in each.facts)
        }
        shared, first_day = self._shared(clicks), self._first_day()

        found = {}
        for (number,), own in parts.group_by("finding", maintain_order=True):
            conviction, cohort = convictions[number], cohorts[number]
            rest = wholes[conviction.key] - cohort if conviction.level == "publisher" else None
            in_ring = conviction.blamed and conviction.key in ringed
            partners = [
                names[each]
                for each in features.partners.get(conviction.key, ())
                if in_ring and each in ringed and each in names
            ]
            start = int(own["start"].to_numpy().min())
            anchor = start if self._hidden and conviction.level != "publisher" else conviction.key
            identity = f"{conviction.level} {anchor} {conviction.blamed} {first_day}"
            found[number] = Finding(
                finding_id=blake2b(identity.encode(), digest_size=8).hexdigest(),
                kind="ring" if partners else _KINDS.get(conviction.level, "network"),
                subject=_subject(conviction.level, own.row(0, named=True)),
                start_us=start,
                end_us=int(own["end"].to_numpy().max()),
                publishers={
                    name: Part(count, cost, conviction.blamed)
                    for name, count, cost in own.select("publisher_text", "len", "cost").iter_rows()
                },
                partners=sorted(partners),
                shared=shared[number],
                evidence=self._evidence(conviction.facts, self._judge.facts(cohort, rest), shared[number]),
            )
        return found

    def _evidence(self, convicting: list[Fact], final: list[Fact], shared: list[Shared]) -> list[Evidence]:
        """The facts that convicted, counted again on the very clicks that are charged, which can be listed."""
        recounted = {fact.family: fact for fact in final if fact.strength > 0}
        evidence = []
        for fact in (each for each in convicting if each.strength > 0):
            fact = fact if fact.code == "ring_conversions" else recounted.get(fact.family, fact)
            names = ", ".join(each.value for each in shared if each.field == _NETWORK_CODES.get(fact.code))
            text = sentence(fact, self._features) + (f" (mostly {names})" if names else "")
            evidence.append(
                Evidence(fact.code, round(float(fact.observed)), round(float(fact.expected), 1), text)
            )
        return evidence

    def _shared(self, clicks: Lazy) -> dict[int, list[Shared]]:
        shared: dict[int, list[Shared]] = defaultdict(list)
        for column, field in self._dimensions.items():
            counts = clicks.group_by("finding", f"{column}_text").agg(nw.len())
            common = counts.filter(nw.col("len") >= _SHARED_BY * nw.col("len").sum().over("finding"))
            for number, value, count in (
                self._backend.fetch(common).drop_nulls().sort(pl.nth(2, 1), descending=True).iter_rows()
            ):
                shared[number].append(Shared(field, value, count))
        return shared

    def _first_day(self) -> int:
        """It tells one period's findings from another's, and a stray date does not move it."""
        days = self._backend.fetch(self._features.table.group_by("day").agg(nw.len()))
        return int(days.filter(pl.col("len") * 1000 >= pl.col("len").max())["day"].to_numpy().min())


def _subject(level: str, texts: dict[str, str | None]) -> str:
    address = texts["address_text"] or ""
    if level in _PREFIXES:
        try:
            parsed = ipaddress.ip_address(address)
        except ValueError:
            return f"address:{address}"
        network = ipaddress.ip_network((parsed, _PREFIXES[level][parsed.version == 6]), strict=False)
        return (
            f"address:{parsed}"
            if network.num_addresses == 1
            else f"{'address' if level == 'address' else 'subnet'}:{network}"
        )
    if level == "botnet":
        return "network:shared_devices"
    if level == "actor":
        return f"device:{texts['device_text'] or f'~{address}'}"
    column = "campaign" if level == "target" else level
    return f"{column}:{texts[f'{column}_text'] or ''}"
