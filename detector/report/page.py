"""The report: one HTML file that needs nothing else, and whose size has a bound."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import BinaryIO

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from detector.billing.statement import KINDS, sum_of
from detector.engine.verdicts import THRESHOLD
from detector.errors import UsageError
from detector.messages.counting import Kind
from detector.outputs.opening import is_stream
from detector.report import charts, wording
from detector.report.masking import Mask, PublisherMask
from detector.report.publishers import (
    publisher_csv,
    reasons_by_publisher,
    reasons_overall,
)
from detector.results.data import ReportData
from detector.results.origin import Origin

TABLE = "the publisher table"
MOST_PUBLISHERS = 500
MOST_HOLDS = 50
MOST_INCIDENTS = 100
MOST_FINDINGS = 100
_LARGEST_EMBEDDED_CSV = 400_000


def report_targets(option: str, page: Path | None) -> dict[str, Path | None]:
    """The page, and the publisher CSV beside it unless the page goes to a stream."""
    if page is None or is_stream(page):
        return {option: page}
    return {option: page, TABLE: page.with_name(f"{page.stem}-publishers.csv")}


def write_report(data: ReportData, origin: Origin, page: BinaryIO, table: BinaryIO | None) -> None:
    if data.publisher is not None and data.bill().is_empty():
        raise UsageError(f"--publisher {wording.short(data.publisher)}: no click has that publisher_id")
    csv = publisher_csv(data)
    page.write(_render(data, origin, csv).encode())
    if table:
        table.write(csv)


def _render(data: ReportData, origin: Origin, csv: bytes) -> str:
    table = data.statement()
    total = sum_of(table)
    holds = table.filter(pl.col("advice") == "hold")
    incidents = [(case, data.incidents.samples(case)) for case in data.incidents.largest(MOST_INCIDENTS)]
    findings = [(each, data.views.samples(each)) for each in data.views.findings[:MOST_FINDINGS]]
    bars = data.timeline.bars()
    flagged_kinds = [Kind.SUSPICIOUS, Kind.INVALID, Kind.UNBILLABLE]
    for_publisher = data.publisher is not None
    script = (files(__package__) / "templates/page.js").read_text(encoding="utf-8")
    return (
        _templates()
        .get_template("page.html")
        .render(
            publisher=table["publisher_id"][0] if for_publisher else None,
            for_publisher=for_publisher,
            mask=PublisherMask([flag for _, samples in (*incidents, *findings) for flag in samples])
            if for_publisher
            else Mask(),
            statement=origin.statement,
            origin=None if for_publisher else origin,
            settings=data.settings,
            kinds=KINDS,
            labels=wording.LABELS,
            total=total,
            priced=any(total[f"{kind}_cost"] for kind in KINDS),
            named=table["publisher_id"].count() > 0,
            holds=holds.head(MOST_HOLDS).to_dicts(),
            held={**sum_of(holds), "publishers": len(holds)},
            publishers=table.head(MOST_PUBLISHERS).to_dicts(),
            rest={**sum_of(table.slice(MOST_PUBLISHERS)), "publishers": len(table.slice(MOST_PUBLISHERS))},
            watched=table["watch"].sum(),
            reviewed=data.reviewed,
            unreviewed=wording.UNREVIEWED,
            adjustments=data.adjustments.by_decision(),
            most_adjustments=MOST_FINDINGS,
            findings=findings,
            finding_count=len(data.views.findings),
            findings_of=data.views.by_publisher(),
            whys=reasons_by_publisher(data),
            fraud_reasons=reasons_overall(data, unbillable=False),
            unbillable_reasons=reasons_overall(data, unbillable=True),
            incidents=incidents,
            incident_count=len(data.incidents),
            bars=bars,
            clicks_chart=bars and charts.over_time(bars, [*flagged_kinds, Kind.NET]),
            flags_chart=bars and charts.over_time(bars, flagged_kinds),
            scored=int(data.scores.sum()),
            scores_chart=charts.score_distribution(data.scores),
            threshold=THRESHOLD,
            rejections=data.rejections.commonest(),
            rejected=len(data.rejections),
            skipped=data.skipped,
            csv=b64encode(csv).decode() if len(csv) <= _LARGEST_EMBEDDED_CSV else None,
            script=script,
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        )
    )


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("detector.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = "{:,}".format
    for name in (
        "counted",
        "duration",
        "lasted",
        "meaning",
        "moment",
        "money",
        "percent",
        "period",
        "publisher_name",
        "short",
    ):
        templates.filters[name] = getattr(wording, name)
    return templates
