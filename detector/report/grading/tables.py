"""An evaluation, for the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from detector.report.grading.baselines import ADDRESS_CAP, DEVICE_CAP
from detector.report.grading.evaluation import Evaluation
from detector.report.summary import plain_table
from detector.report.wording import counted, duration, percent, short

# Each method's name as a row, and as a column.
_NAMES = {
    "detector": ("detector", "detector"),
    "address_cap": (f"{ADDRESS_CAP} an hour per IP", "IP\ncap"),
    "device_cap": (f"{DEVICE_CAP} an hour per device", "device\ncap"),
    "textbook_top_1": ("textbook forest, top 1%", "forest\ntop 1%"),
    "textbook_half": ("textbook forest at 0.5", "forest\nat 0.5"),
    "plain_sum": ("plain sum of features", "plain\nsum"),
}
_UNDEFINED = "-"


def tables(evaluation: Evaluation) -> Iterator[RenderableType]:
    """The sections, in order."""
    yield Group(*_preamble(evaluation))
    yield Group(Text("Methods", "bold"), *_by_method(evaluation))
    yield Group(Text("Share of each label flagged", "bold"), _by_label(evaluation))
    if evaluation.methods["detector"].fraud_clicks:
        yield Group(Text("The detector on each kind of fraud", "bold"), _by_attack(evaluation))


def _preamble(evaluation: Evaluation) -> Iterator[Text]:
    left_out = {"unreadable": evaluation.rejected, "filtered out": evaluation.skipped}
    yield Text(
        f"{counted(evaluation.clicks, 'click')} graded against `{short(evaluation.label_column)}`"
        + "".join(f"; {count:,} {why}" for why, count in left_out.items() if count)
        + "."
    )
    leads = {"honest": "Taken as honest", "fraud": "Taken as fraud", "neutral": "On neither side"}
    for side, lead in leads.items():
        labels = [short(label) for label, its_side in evaluation.sides.items() if its_side == side]
        if labels or side != "neutral":
            yield Text.assemble((f"{lead}: ", "bold"), ", ".join(labels) or "no label")
    if aside := evaluation.methods["detector"].set_aside:
        yield Text(f"Labelled honest, but set aside as double clicks or repeats: {counted(aside, 'click')}.")


def _share(value: float | None) -> str:
    return _UNDEFINED if value is None else percent(value)


def _amount(value: float | None) -> str:
    return _UNDEFINED if value is None else f"{value:,.2f}"


def _by_method(evaluation: Evaluation) -> Iterator[RenderableType]:
    table = plain_table("", ">precision", ">recall", ">mean\nrecall", ">honest\nflagged", ">cost\ncaught")
    for method, grade in evaluation.methods.items():
        shares = (grade.precision, grade.recall, grade.mean_recall, grade.honest_share_flagged)
        table.add_row(_NAMES[method][0], *map(_share, shares), _amount(grade.fraud_cost_flagged))
    yield table
    if "plain_sum" in evaluation.methods:
        yield Text("  The plain sum has the rules too, and the detector's count of honest flags.", "dim")


def _by_label(evaluation: Evaluation) -> RenderableType:
    table = plain_table("", ">clicks", *(f">{_NAMES[method][1]}" for method in evaluation.methods))
    table.padding = (0, 0, 0, 1)
    side = None
    for label, own in evaluation.methods["detector"].labels.items():
        if own.side != side:
            side = own.side
            table.add_row(Text(f" {side}", "italic"))
        shares = (_share(grade.labels[label].share_flagged) for grade in evaluation.methods.values())
        table.add_row(Text(f"   {short(label, 32)}"), f"{own.clicks:,}", *shares)
    return table


def _by_attack(evaluation: Evaluation) -> RenderableType:
    table = plain_table("", ">precision", ">recall", ">time to detect", ">cost caught", ">of")
    for label, own in evaluation.methods["detector"].labels.items():
        if own.side == "fraud":
            wait = "missed" if own.seconds_to_detect is None else duration(round(own.seconds_to_detect * 1e6))
            figures = (_share(own.precision), _share(own.share_flagged), wait)
            table.add_row(Text(short(label, 32)), *figures, _amount(own.cost_flagged), _amount(own.cost))
    return table
