"""The statement with its reasons, and as a CSV."""

import csv
import io
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from detector.billing.statement import AMOUNTS, UNITS
from detector.messages.findings import NO_PUBLISHER, FindingMessage
from detector.report.wording import escaped
from detector.results.data import ReportData

_CATEGORIES = {"givt": "invalid", "sivt": "suspicious"}
_COLUMNS = [
    *("publisher_id", "advice", "fraud_share", *AMOUNTS, "reasons", "example"),
    *(f"{name}_{unit}" for name in (*_CATEGORIES, "blamed") for unit in UNITS),
    *("findings", "rank", "watch", "reviewed"),
]
_MOST_FINDINGS = 1000  # a spreadsheet's cell holds 32,767 characters
_NOT_SENT = dict.fromkeys(("advice", "blamed_clicks", "blamed_cost", "rank", "watch"))
_FORMULA_STARTS = ("=", "+", "-", "@", "\N{FULLWIDTH EQUALS SIGN}")


@dataclass(frozen=True)
class Why:
    """The clicks whose strongest reason has this code, and the sentence on the strangest of them."""

    code: str
    clicks: int
    cost: int
    text: str


def reasons_by_publisher(data: ReportData) -> defaultdict[str | None, list[Why]]:
    """Why clicks were called fraud, the commonest reason first."""
    reasons = defaultdict(list)
    fraud = data.reasons().filter(~pl.col("unbillable"))
    for publisher, *why in fraud.select("publisher_id", "code", "clicks", "cost", "text").iter_rows():
        reasons[publisher].append(Why(*why))
    return reasons


def reasons_overall(data: ReportData, *, unbillable: bool) -> list[Why]:
    rows = data.reasons().filter(pl.col("unbillable") == unbillable)
    rows = rows.sort("score", "text", descending=True)
    summed = rows.group_by("code").agg(pl.sum("clicks", "cost"), pl.first("text"))
    return [Why(*row) for row in summed.sort("clicks", "code", descending=[True, False]).iter_rows()]


def lead_sentence(findings: list[FindingMessage], whys: list[Why]) -> str:
    """The strongest evidence in a publisher's first finding, or else an example of its commonest reason."""
    texts = (each.text for finding in findings for each in finding.evidence)
    return next(texts, whys[0].text if whys else "")


def publisher_csv(data: ReportData) -> bytes:
    """The whole table. Text is quoted, and gains an apostrophe where a spreadsheet would run it."""
    reasons, findings = reasons_by_publisher(data), data.views.by_publisher()
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    text.write(",".join(_COLUMNS) + "\r\n")
    for row in data.statement().iter_rows(named=True):
        whys, own = reasons[row["publisher_id"]], findings[row["publisher_id"] or NO_PUBLISHER]
        row |= {
            f"{name}_{unit}": row[f"{kind}_{unit}"] for name, kind in _CATEGORIES.items() for unit in UNITS
        }
        row |= {name: Decimal(f"{row[name]}e-6") for name in _COLUMNS if name.endswith("_cost")}
        row |= {
            "publisher_id": _inert(row["publisher_id"] or ""),
            "fraud_share": round(row["fraud_share"], 4),
            "reasons": _inert(" ".join(why.code for why in whys)),
            "example": _inert(lead_sentence(own, whys)),
            "findings": " ".join(finding.finding_id for finding in own[:_MOST_FINDINGS]),
            "watch": str(row["watch"]).lower(),
            "reviewed": str(data.reviewed).lower(),
        }
        if data.publisher is not None:
            row |= _NOT_SENT
        writer.writerow([row[name] for name in _COLUMNS])
    # The byte-order mark is how Excel knows UTF-8.
    return text.getvalue().encode("utf-8-sig")


def _inert(text: str) -> str:
    text = escaped(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
