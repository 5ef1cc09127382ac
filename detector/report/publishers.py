"""The statement with its reasons, and as a CSV."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from detector.billing.statement import AMOUNTS, UNITS
from detector.messages.findings import NO_PUBLISHER, FindingMessage
from detector.report.spreadsheet import spreadsheet_csv
from detector.results.data import ReportData

_CATEGORIES = {"givt": "invalid", "sivt": "suspicious"}
_COLUMNS = [
    *("publisher_id", "advice", "fraud_share", *AMOUNTS, "reasons", "example"),
    *(f"{name}_{unit}" for name in (*_CATEGORIES, "blamed") for unit in UNITS),
    *("findings", "rank", "watch", "reviewed", "adjusted_clicks", "adjusted_cost"),
]
_MOST_FINDINGS = 1000  # a spreadsheet's cell holds 32,767 characters
_NOT_SENT = dict.fromkeys(("advice", "blamed_clicks", "blamed_cost", "rank", "watch"))
_TEXTS = dict.fromkeys(("reasons", "example", "findings"), pl.String)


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
    """The whole statement."""
    table, reasons, findings = data.statement(), reasons_by_publisher(data), data.views.by_publisher()
    texts = []
    for name in table["publisher_id"]:
        whys, own = reasons[name], findings[name or NO_PUBLISHER]
        ids = " ".join(finding.finding_id for finding in own[:_MOST_FINDINGS])
        texts.append((" ".join(why.code for why in whys), lead_sentence(own, whys), ids))
    table = table.with_columns(
        *pl.DataFrame(texts, _TEXTS, orient="row"),
        pl.col("fraud_share").round(4),
        reviewed=data.reviewed,
        **{f"{name}_{unit}": f"{kind}_{unit}" for name, kind in _CATEGORIES.items() for unit in UNITS},
    )
    if data.publisher is not None:
        table = table.with_columns(**_NOT_SENT)
    return spreadsheet_csv(table.select(_COLUMNS))
