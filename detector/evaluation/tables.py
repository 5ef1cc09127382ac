"""An evaluation, for the terminal: the answer, then the detail, then how it was graded."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from detector.evaluation.baselines import ADDRESS_CAP, DEVICE_CAP
from detector.evaluation.evaluation import Evaluation
from detector.evaluation.grades import LabelGrade
from detector.evaluation.guilt import GUILTY_CLICKS, GUILTY_PERCENT, INNOCENT_PERCENT
from detector.report.summary import plain_table
from detector.report.wording import counted, duration, percent, short
from detector.units import MICROS

_BASELINES = {
    "address_cap": f"{ADDRESS_CAP} an hour per IP",
    "device_cap": f"{DEVICE_CAP} an hour per device",
    "textbook_top_1": "textbook forest, top 1%",
    "textbook_half": "textbook forest at 0.5",
    "plain_sum": "plain sum of features",
}
_UNDEFINED = "-"
_LABEL_WIDTH = 26
_MOST_NAMED = 6


def tables(evaluation: Evaluation, warnings: Sequence[str] = ()) -> Iterator[RenderableType]:
    """The sections, in order. One that the labels cannot support is left out."""
    yield Group(*_answer(evaluation), *(Text(short(warning, 800), "yellow") for warning in warnings))
    yield side_by_side(evaluation)
    sections = {
        "Mistakes about publishers": _mistakes,
        "Share caught of each kind of fraud": _by_attack,
        "Share called fraud of each honest kind": _by_honest_kind,
        "Ranking guilty publishers above innocent ones": _ranking,
        "Beside simpler methods": _by_method,
        "How it was graded": _terms,
    }
    for title, section in sections.items():
        if parts := list(section(evaluation)):
            yield Group(Text(title, "bold"), *parts)


def _passes(evaluation: Evaluation) -> dict[str, str]:
    return {"live": "live pass", "detector": "review"} if evaluation.reviewed else {"live": "live pass"}


def _share(value: float | None) -> str:
    return _UNDEFINED if value is None else percent(value)


def _amount(value: float | None) -> str:
    return _UNDEFINED if value is None else f"{value:,.2f}"


def _answer(evaluation: Evaluation) -> Iterator[Text]:
    grade, publishers = evaluation.methods["detector"], evaluation.publishers
    unit, caught, taken = "money", grade.fraud_money_caught, grade.honest_money_taken
    if not (grade.fraud_cost or grade.honest_cost):
        unit, caught, taken = "clicks", grade.recall, grade.honest_share_flagged
    deeds = [
        *([] if caught is None else [f"caught {percent(caught)} of the fraud {unit}"]),
        *([] if taken is None else [f"took {percent(taken)} of the honest {unit}"]),
    ]
    if deeds:
        who = "The review" if evaluation.reviewed else "The live pass"
        yield Text(f"{who} {' and '.join(deeds)}.", "bold")
    if publishers:
        holds = publishers.methods["detector"]
        yield Text(
            f"It held {holds.guilty_held:,} of {counted(publishers.guilty, 'guilty publisher')}, "
            f"and {holds.innocent_held:,} of {counted(publishers.innocent, 'innocent one')}.",
            "bold",
        )
    if evaluation.reviewed:
        yield Text("The live pass judges each click as it comes; the review has hindsight.", "dim")
    else:
        yield Text("The review is switched off.", "dim")


def side_by_side(evaluation: Evaluation) -> RenderableType:
    """What each pass caught, and what it wrongly took."""
    passes, grades, publishers = _passes(evaluation), evaluation.methods, evaluation.publishers
    table, own = plain_table("", *(f">{name}" for name in passes.values()), ">out of"), grades["detector"]

    def row(name: str, figure: Callable[[str], float | None], whole: str) -> None:
        """A count or a share for each pass."""
        figures = [figure(method) for method in passes]
        if None not in figures:
            table.add_row(name, *(f"{x:,}" if isinstance(x, int) else _share(x) for x in figures), whole)

    kinds = sum(label.side == "fraud" for label in own.labels.values())
    row("fraud money caught", lambda m: grades[m].fraud_money_caught, _amount(own.fraud_cost))
    row("mean recall over kinds of fraud", lambda m: grades[m].mean_recall, counted(kinds, "kind"))
    if publishers:
        holds = publishers.methods
        row("guilty publishers held", lambda m: holds[m].guilty_held, f"{publishers.guilty:,}")
        row("innocent publishers held", lambda m: holds[m].innocent_held, f"{publishers.innocent:,}")
    if own.honest_cost:
        row("honest money taken", lambda m: grades[m].honest_money_taken, _amount(own.honest_cost))
    else:
        row("honest clicks called fraud", lambda m: grades[m].honest_share_flagged, f"{own.honest_clicks:,}")
    if publishers:
        earned = _amount(publishers.innocent_cost)
        row("innocent publishers' money taken", lambda m: holds[m].innocent_money_taken, earned)
    return table


def _mistakes(evaluation: Evaluation) -> Iterator[RenderableType]:
    if not evaluation.publishers:
        return
    holds = evaluation.publishers.methods["detector"]
    for lead, ids in (("Innocent, but held", holds.wrongly_held), ("Guilty, not held", holds.guilty_missed)):
        more = f" and {len(ids) - _MOST_NAMED:,} more" if ids[_MOST_NAMED:] else ""
        if ids:
            yield _indented(f"{lead}: {', '.join(map(short, ids[:_MOST_NAMED]))}{more}")


def _indented(text: str, style: str = "") -> RenderableType:
    return Padding(Text(text, style), (0, 0, 0, 2), expand=False)


def _kind(label: LabelGrade) -> str:
    return short(label.label.removeprefix(f"{label.side}:") or label.label, _LABEL_WIDTH)


def _shares_flagged(evaluation: Evaluation, label: LabelGrade) -> list[float | None]:
    return [evaluation.methods[method].labels[label.label].share_flagged for method in _passes(evaluation)]


def _by_attack(evaluation: Evaluation) -> Iterator[RenderableType]:
    attacks = [label for label in evaluation.methods["detector"].labels.values() if label.side == "fraud"]
    passes = (f">{name}" for name in _passes(evaluation).values())
    table = plain_table("", ">clicks", ">cost", *passes, ">time to detect")
    for attack in sorted(attacks, key=lambda attack: (-(attack.cost or 0), -attack.clicks)):
        seconds = attack.seconds_to_detect
        table.add_row(
            Text(_kind(attack)),
            f"{attack.clicks:,}",
            _amount(attack.cost),
            *map(_share, _shares_flagged(evaluation, attack)),
            _UNDEFINED if seconds is None else duration(round(seconds * MICROS)),
        )
    if attacks:
        yield table


def _by_honest_kind(evaluation: Evaluation) -> Iterator[RenderableType]:
    kinds = [label for label in evaluation.methods["detector"].labels.values() if label.side == "honest"]
    table, spared = plain_table("", ">clicks", *(f">{name}" for name in _passes(evaluation).values())), []
    for kind in sorted(kinds, key=lambda kind: -(kind.share_flagged or 0)):
        if any(shares := _shares_flagged(evaluation, kind)):
            table.add_row(Text(_kind(kind)), f"{kind.clicks:,}", *map(_share, shares))
        else:
            spared.append(_kind(kind))
    if table.row_count:
        yield table
    if spared:
        yield _indented(f"None of: {', '.join(spared)}")


def _ranking(evaluation: Evaluation) -> Iterator[RenderableType]:
    if evaluation.publishers and (ranking := evaluation.publishers.ranking):
        table = plain_table("", ">average precision (1 is perfect)")
        table.add_row("isolation forest", f"{ranking.forest:.2f}")
        table.add_row("plain sum of the same statistics", f"{ranking.plain_sum:.2f}")
        table.add_row("chance", f"{ranking.chance:.2f}")
        yield table


def _by_method(evaluation: Evaluation) -> Iterator[RenderableType]:
    table = plain_table("", ">precision", ">recall", ">mean\nrecall", ">honest\nflagged", ">cost\ncaught")
    for method, name in (dict(reversed(_passes(evaluation).items())) | _BASELINES).items():
        if grade := evaluation.methods.get(method):
            shares = (grade.precision, grade.recall, grade.mean_recall, grade.honest_share_flagged)
            table.add_row(name, *map(_share, shares), _amount(grade.fraud_cost_flagged))
    yield table
    if "plain_sum" in evaluation.methods:
        yield _indented("The plain sum has the rules too, and the live pass's count of honest flags.", "dim")


def _terms(evaluation: Evaluation) -> Iterator[RenderableType]:
    left_out = {"unreadable": evaluation.rejected, "filtered out": evaluation.skipped}
    yield _indented(
        f"{counted(evaluation.clicks, 'click')} graded against `{short(evaluation.label_column)}`"
        + "".join(f"; {count:,} {why}" for why, count in left_out.items() if count)
        + "."
    )
    leads = {"honest": "Taken as honest", "fraud": "Taken as fraud", "neutral": "On neither side"}
    for side, lead in leads.items():
        labels = [label for label, its_side in evaluation.sides.items() if its_side == side]
        names = list(map(short, labels))
        if side != "neutral" and labels[_MOST_NAMED:]:
            names = [f"the {len(labels)} kinds listed above"]
        if labels or side != "neutral":
            yield _indented(f"{lead}: {', '.join(names) or 'no label'}")
    grade = evaluation.methods["detector"]
    if grade.set_aside:
        cost = f" that cost {_amount(grade.set_aside_cost)}" if grade.set_aside_cost else ""
        yield _indented(
            f"Set aside as unbillable (repeats, double clicks, accidental taps): "
            f"{counted(grade.set_aside, 'honest click')}{cost}."
        )
    if publishers := evaluation.publishers:
        if publishers.guilty_column:
            own = f"fraud marked in `{short(publishers.guilty_column)}`"
        else:
            own = "fraud" if publishers.passing else "fraud of any kind (see --passing and --guilty)"
        other = f" other than {', '.join(map(short, publishers.passing))}" if publishers.passing else ""
        yield _indented(
            f"A publisher is guilty if at least {GUILTY_PERCENT}% and {GUILTY_CLICKS} of its clicks are "
            f"{own}{other}, and innocent under {INNOCENT_PERCENT}%. Neither: {publishers.borderline:,}, "
            f"of which {publishers.methods['detector'].borderline_held:,} held."
        )
