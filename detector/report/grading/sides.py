"""Which of a file's labels mean honest and which mean fraud. A doubt is asked about, never guessed."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from detector.errors import UsageError
from detector.report.wording import short
from detector.simulation.labels import FRAUD, HONEST, NEUTRAL

Side = Literal["honest", "fraud", "neutral"]

BLANK = "(blank)"
MOST_LABELS = 200


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_HONEST_WORDS = _vocabulary("honest legit legitimate normal benign genuine lookalike inlier")
# These mean honest only on their own: `human_paced` and `organic_poaching` do not.
_HONEST_NAMES = _HONEST_WORDS | _vocabulary("valid human organic clean good real ok") | set(HONEST)
_FRAUD_WORDS = _vocabulary(
    "fraud fraudulent invalid ivt givt sivt suspicious malicious fake bad abuse attack anomaly anomalous "
    "abnormal dishonest illegitimate nonhuman "
    "outlier bot botnet robot crawler scraper farm clickfarm spam spammer flood flooding injection drain "
    "hijack hijacking stuffing spoof spoofed spoofing emulator malware poison poisoning rival competitor"
)
_NEUTRAL_NAMES = _vocabulary("duplicate doubleclick double unbillable neutral unknown unlabelled unlabeled")
_NEGATIONS = _vocabulary("not non no")
_YES, _NO = _vocabulary("1 true t yes y"), _vocabulary("0 false f no n")
_PLAIN_COLUMNS = _vocabulary("label y class target truth flag flagged")


@dataclass(frozen=True, slots=True)
class Named:
    """Labels whose side the user gave. Naming one side puts labels of unknown meaning on the other."""

    honest: Collection[str] = ()
    fraud: Collection[str] = ()
    neutral: Collection[str] = ()


def canonical(label: str | None) -> str:
    """One spelling for the ways in which exports write the same label.

    >>> canonical(" Bot "), canonical("1.0"), canonical(None)
    ('bot', '1', '(blank)')
    """
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", (label or "").strip().casefold()) or BLANK


def refuse_too_many(labels: Collection[str], column: str) -> None:
    if len(labels) > MOST_LABELS:
        raise UsageError(
            f"`{short(column)}` has over {MOST_LABELS} different values. Is it the label column?"
        )


def sides_of(counts: Mapping[str, int], named: Named, column: str = "label") -> dict[str, Side]:
    """The side of each canonical label, given how many clicks bear it and the name of its column."""
    given = _given(counts, named, column)
    sides = {label: side for label in counts if (side := _by_wording(label))} | given
    if BLANK in sides.keys() - given and "fraud" in sides.values() and "honest" not in sides.values():
        del sides[BLANK]  # some files mark only the fraud
    unknown = [label for label in counts if label not in sides]
    if bool(named.honest) != bool(named.fraud):
        sides |= dict.fromkeys(unknown, "fraud" if named.honest else "honest")
    elif set(unknown) <= _YES | _NO:
        sides = _yes_or_no(counts, column) | sides
    elif not named.honest and _rest_is_fraud(sides, unknown):
        sides |= dict.fromkeys(unknown, "fraud")
    if doubtful := [label for label in unknown if label not in sides]:
        example = shlex.quote(short(max(doubtful, key=counts.__getitem__)))
        raise UsageError(
            f"`{short(column)}`: cannot tell whether these labels mean honest or fraud: "
            f"{_listed(doubtful, counts)}. Name the honest ones, as in --honest {example}, or the others "
            "with --fraud; --neutral names any that count on neither side"
        )
    return sides


def _given(counts: Mapping[str, int], named: Named, column: str) -> dict[str, Side]:
    given: dict[str, Side] = {}
    lists: dict[Side, Collection[str]] = {
        "honest": named.honest,
        "fraud": named.fraud,
        "neutral": named.neutral,
    }
    for side, texts in lists.items():
        for text in [texts] if isinstance(texts, str) else map(str, texts):
            for label in map(canonical, [text] if canonical(text) in counts else text.split(",")):
                if label not in counts:
                    found = _listed(counts, counts)
                    raise UsageError(
                        f"--{side}: `{short(column)}` holds no `{short(label)}` (found: {found})"
                    )
                if given.setdefault(label, side) != side:
                    raise UsageError(f"`{short(label)}` cannot be both {given[label]} and {side}")
    return given


def _listed(labels: Collection[str], counts: Mapping[str, int]) -> str:
    return ", ".join(
        f"{short(label)} ({counts[label]:,})" for label in sorted(labels, key=lambda x: -counts[x])
    )


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def _by_wording(text: str) -> Side | None:
    words = [word for word in _words(text) if word != "is"]
    name, stems = "_".join(words), {stem for word in words for stem in (word, word.removesuffix("s"))}
    if text == BLANK or name in _NEUTRAL_NAMES or name in NEUTRAL:
        return "neutral"
    if name in _HONEST_NAMES or name in FRAUD:
        return "honest" if name in _HONEST_NAMES else "fraud"
    if len(words) > 1 and words[0] in _NEGATIONS:
        opposite: dict[Side | None, Side] = {"honest": "fraud", "fraud": "honest"}
        return opposite.get(_by_wording(" ".join(words[1:])))
    honest, fraud = bool(stems & _HONEST_WORDS), bool(stems & _FRAUD_WORDS)
    return None if honest == fraud else "honest" if honest else "fraud"


def _yes_or_no(counts: Mapping[str, int], column: str) -> dict[str, Side]:
    """The column's name says what a yes means. Under a plain name, a rare yes means fraud."""
    name = column.rpartition(".")[2]
    yes, no = (sum(counts[label] for label in answers & counts.keys()) for answers in (_YES, _NO))
    meaning = _by_wording(name) or ("fraud" if _PLAIN_COLUMNS & set(_words(name)) and yes <= no else None)
    if meaning not in ("honest", "fraud"):
        return {}
    return {
        label: "honest" if (label in _YES) == (meaning == "honest") else "fraud"
        for label in (_YES | _NO) & counts.keys()
    }


def _rest_is_fraud(sides: Mapping[str, Side], unknown: list[str]) -> bool:
    """So it is where the honest labels all say so (`legit_home`, `legit_office`), or one of two does."""
    honest = [label for label, side in sides.items() if side == "honest"]
    marked = {label for label in honest + unknown if _HONEST_WORDS & set(_words(label))}
    one_of_two = len(honest) == len(unknown) == 1 and "fraud" not in sides.values()
    return marked.isdisjoint(unknown) and (one_of_two or (len(honest) > 1 and marked == set(honest)))
