"""The end of the demo: whom to hold, why, and how right that is. It fits 80 columns by 24 lines."""

from collections.abc import Iterator

import polars as pl
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from detector.billing.statement import sum_of
from detector.evaluation.evaluation import Evaluation
from detector.evaluation.tables import side_by_side
from detector.report.wording import counted, money, publisher_name, short
from detector.results.data import ReportData

_NAMED = 3
_SENTENCES = 2


def print_answer(console: Console, data: ReportData, evaluation: Evaluation) -> None:
    table = data.statement()
    holds = table.filter(advice="hold").sort("blamed_cost", descending=True, maintain_order=True)
    truth = [Text("Against the simulator's truth", "bold"), side_by_side(evaluation)]
    for section in (list(_advice(data, holds, table)), list(_evidence(data, holds)), truth):
        if section:
            console.print()
        for part in section:
            console.print(part)


def _advice(data: ReportData, holds: pl.DataFrame, table: pl.DataFrame) -> Iterator[Text]:
    currency = data.settings.currency
    if len(holds):
        blamed = money(sum_of(holds)["blamed_cost"], currency)
        yield Text(
            f"Hold payment on {counted(len(holds), 'publisher')}, blamed for {blamed} of fraud", "bold red"
        )
        largest = holds.select("publisher_id", "blamed_cost").head(_NAMED).iter_rows()
        names = ", ".join(f"{publisher_name(name)} ({money(cost)})" for name, cost in largest)
        yield Text(f"  {names}" + f" and {len(holds) - _NAMED:,} more" * (len(holds) > _NAMED))
    else:
        yield Text("No publisher's payment needs holding", "bold")
    if len(deductions := table.filter(advice="deduct")):
        fraud = money(sum_of(deductions)["fraud_cost"], currency)
        yield Text(f"  Deduct {fraud} of fraud from {counted(len(deductions), 'other')}, and pay the rest.")


def _evidence(data: ReportData, holds: pl.DataFrame) -> Iterator[RenderableType]:
    """Of the largest hold that has a finding."""
    findings = data.views.by_publisher()
    for name in [name for name in holds["publisher_id"] if findings[name]][:1]:
        finding = findings[name][0]
        cost = money(finding.cost_micros, data.settings.currency)
        size = f": {counted(finding.clicks, 'click')} that cost {cost}"
        yield Text.assemble((f"The case against {publisher_name(name)}", "bold"), size)
        points = Table.grid("", "")
        for each in finding.evidence[:_SENTENCES]:
            points.add_row("  - ", Text(short(each.text, 240)))
        yield points
