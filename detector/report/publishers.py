"""The publisher table: what each was billed, what is fraud, and what to do about it."""

import csv
import io
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from detector.messages.counting import Kind
from detector.report.findings import Findings
from detector.report.wording import escaped

KINDS = ("gross", "invalid", "suspicious", "unbillable", "net")
AMOUNTS = [f"{kind}_{unit}" for unit in ("clicks", "cost") for kind in KINDS]
_FORMULA_STARTS = ("=", "+", "-", "@", "\N{FULLWIDTH EQUALS SIGN}")


@dataclass(frozen=True)
class Why:
    """The clicks whose strongest reason has this code, and the sentence on the strangest of them."""

    code: str
    clicks: int
    cost: int
    text: str


def publisher_table(findings: Findings) -> pl.DataFrame:
    """A row for each publisher, with `AMOUNTS`: those to hold first, then by the cost of their fraud."""
    table = (
        findings.bill()
        .group_by("publisher_id")
        .agg(
            *(pl.sum(unit).alias(f"gross_{unit}") for unit in ("clicks", "cost")),
            *(
                (pl.col(unit) * (pl.col("kind") == kind)).sum().alias(f"{kind.name.lower()}_{unit}")
                for unit in ("clicks", "cost")
                for kind in Kind
            ),
        )
    )
    table = table.with_columns(
        fraud_clicks=pl.col("invalid_clicks") + pl.col("suspicious_clicks"),
        fraud_cost=pl.col("invalid_cost") + pl.col("suspicious_cost"),
    )
    share = pl.col("fraud_clicks") / pl.col("gross_clicks")
    cost_share = pl.when(pl.col("gross_cost") > 0).then(pl.col("fraud_cost") / pl.col("gross_cost"))
    hold = (
        (pl.max_horizontal(share, cost_share) >= findings.settings.hold_share)
        & (pl.col("fraud_clicks") >= findings.settings.hold_clicks)
        & pl.col("publisher_id").is_not_null()
    )
    deduct = pl.col("net_clicks") < pl.col("gross_clicks")
    advice = pl.when(hold).then(pl.lit("hold")).when(deduct).then(pl.lit("deduct")).otherwise(pl.lit("pay"))
    return table.with_columns(fraud_share=share, advice=advice).sort(
        hold, "fraud_cost", "fraud_clicks", "gross_clicks", "publisher_id", descending=[True] * 4 + [False]
    )


def sum_of(table: pl.DataFrame) -> dict[str, int]:
    """The amounts of some rows of the publisher table, added up."""
    return table.select(pl.sum(*AMOUNTS, "fraud_clicks", "fraud_cost")).row(0, named=True)


def reasons_by_publisher(findings: Findings) -> defaultdict[str | None, list[Why]]:
    """Why clicks were called fraud, the commonest reason first."""
    reasons = defaultdict(list)
    fraud = findings.reasons().filter(~pl.col("unbillable"))
    for publisher, *why in fraud.select("publisher_id", "code", "clicks", "cost", "text").iter_rows():
        reasons[publisher].append(Why(*why))
    return reasons


def reasons_overall(findings: Findings, *, unbillable: bool) -> list[Why]:
    rows = findings.reasons().filter(pl.col("unbillable") == unbillable)
    rows = rows.sort("score", "text", descending=True)
    summed = rows.group_by("code").agg(pl.sum("clicks", "cost"), pl.first("text"))
    return [Why(*row) for row in summed.sort("clicks", "code", descending=[True, False]).iter_rows()]


def publisher_csv(findings: Findings) -> bytes:
    """The whole table. Text is quoted, and gains an apostrophe where a spreadsheet would run it."""
    reasons = reasons_by_publisher(findings)
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    text.write(",".join(["publisher_id", "advice", "fraud_share", *AMOUNTS, "reasons", "example"]) + "\r\n")
    for row in publisher_table(findings).iter_rows(named=True):
        whys = reasons[row["publisher_id"]]
        writer.writerow(
            [
                _inert(row["publisher_id"] or ""),
                row["advice"] if findings.publisher is None else "",
                round(row["fraud_share"], 4),
                *(row[name] if name.endswith("clicks") else Decimal(f"{row[name]}e-6") for name in AMOUNTS),
                _inert(" ".join(why.code for why in whys)),
                _inert(whys[0].text if whys else ""),
            ]
        )
    # The byte-order mark is how Excel knows UTF-8.
    return text.getvalue().encode("utf-8-sig")


def _inert(text: str) -> str:
    text = escaped(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
