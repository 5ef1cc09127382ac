"""An evaluation, for the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from detector.report.grading.evaluation import METHODS, Evaluation
from detector.report.wording import counted, duration, percent, short

_HEADINGS = {
    "detector": "detector",
    "address_cap": "IP\ncap",
    "device_cap": "device\ncap",
    "textbook_top_1": "forest\ntop 1%",
    "textbook_half": "forest\nat 0.5",
    "plain_sum": "plain\nsum",
}
_UNDEFINED = "-"


def tables(evaluation: Evaluation) -> Group:
    parts: list[RenderableType] = [*_preamble(evaluation), _by_method(evaluation), _by_label(evaluation)]
    if evaluation.methods["detector"].fraud_clicks:
        parts.append(_by_attack(evaluation))
    if "plain_sum" in evaluation.methods:
        parts.append(
            Text("\nThe plain sum has the rules too, and may flag as many honest clicks as the detector.")
        )
    return Group(*parts)


def _preamble(evaluation: Evaluation) -> Iterator[Text]:
    left_out = {"unreadable": evaluation.rejected, "filtered out": evaluation.skipped}
    yield Text(
        f"{counted(evaluation.clicks, 'click')} graded against `{short(evaluation.label_column)}`"
        + "".join(f"; {count:,} {why}" for why, count in left_out.items() if count)
        + "."
    )
    for side, lead in (
        ("honest", "Taken as honest"),
        ("fraud", "Taken as fraud"),
        ("neutral", "On neither side"),
    ):
        labels = [short(label) for label, its_side in evaluation.sides.items() if its_side == side]
        if labels or side != "neutral":
            yield Text.assemble((f"{lead}: ", "bold"), ", ".join(labels) or "no label")
    if aside := evaluation.methods["detector"].set_aside:
        yield Text(
            f"Set aside as double clicks or repeats, though labelled honest: {counted(aside, 'click')}."
        )


def _table(title: str, first: str, *headings: str) -> Table:
    table = Table(
        title=f"\n{title}",
        title_justify="left",
        title_style="bold",
        box=None,
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )
    table.add_column(first, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _share(value: float | None) -> str:
    return _UNDEFINED if value is None else percent(value)


def _amount(value: float | None) -> str:
    return _UNDEFINED if value is None else f"{value:,.2f}"


def _by_method(evaluation: Evaluation) -> Table:
    headings = ("precision", "recall", "mean\nrecall", "lowest\nrecall", "honest\nflagged", "cost\ncaught")
    table = _table("Methods", "", *headings)
    for method, grade in evaluation.methods.items():
        shares = (
            grade.precision,
            grade.recall,
            grade.mean_recall,
            grade.lowest_recall,
            grade.honest_share_flagged,
        )
        table.add_row(METHODS[method], *map(_share, shares), _amount(grade.fraud_cost_flagged))
    return table


def _by_label(evaluation: Evaluation) -> Table:
    table = _table("Share of each label flagged", "", "clicks", *(_HEADINGS[m] for m in evaluation.methods))
    side = None
    for label, own in evaluation.methods["detector"].labels.items():
        if own.side != side:
            side = own.side
            table.add_row(Text(side, "italic"))
        shares = (_share(grade.labels[label].share_flagged) for grade in evaluation.methods.values())
        table.add_row(Text(f"  {short(label, 32)}"), f"{own.clicks:,}", *shares)
    return table


def _by_attack(evaluation: Evaluation) -> Table:
    table = _table(
        "The detector on each attack", "", "precision", "recall", "time to detect", "cost caught", "of"
    )
    for label, own in evaluation.methods["detector"].labels.items():
        if own.side == "fraud":
            wait = "missed" if own.seconds_to_detect is None else duration(round(own.seconds_to_detect * 1e6))
            figures = (_share(own.precision), _share(own.share_flagged), wait)
            table.add_row(Text(short(label, 32)), *figures, _amount(own.cost_flagged), _amount(own.cost))
    return table
