"""Which of a file's labels mean honest and which mean fraud. A doubt is asked about, never guessed."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from detector.errors import UsageError
from detector.report.wording import short
from detector.simulation.labels import FRAUD, HONEST, KINDS, NEUTRAL, ROLES

Side = Literal["honest", "fraud", "neutral"]

BLANK = "(blank)"
MOST_LABELS = 200


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_HONEST_WORDS = _vocabulary("honest legit legitimate normal benign genuine lookalike inlier")
# These mean honest only on their own: `human_paced` and `organic_poaching` do not.
_HONEST_NAMES = (
    _HONEST_WORDS | _vocabulary("valid human organic clean good real ok") | set(HONEST).intersection(KINDS)
)
_FRAUD_NAMES = set(FRAUD).intersection(KINDS)
_FRAUD_WORDS = _vocabulary(
    "fraud fraudulent invalid ivt givt sivt suspicious malicious fake bad abuse attack anomaly anomalous "
    "abnormal dishonest illegitimate nonhuman "
    "outlier bot botnet robot crawler scraper farm clickfarm spam spammer flood flooding injection drain "
    "hijack hijacking stuffing spoof spoofed spoofing emulator malware poison poisoning rival competitor"
)
_NEUTRAL_NAMES = _vocabulary("duplicate doubleclick double unbillable neutral unknown unlabelled unlabeled")
_PREFIXES: dict[str, Side] = {
    **dict.fromkeys(_HONEST_WORDS, "honest"),
    **dict.fromkeys(_vocabulary("fraud attack invalid ivt givt sivt"), "fraud"),
    **dict.fromkeys(_NEUTRAL_NAMES, "neutral"),
}
_NEGATIONS = _vocabulary("not non no")
YES, NO = _vocabulary("1 true t yes y"), _vocabulary("0 false f no n")
_PLAIN_COLUMNS = _vocabulary("label y class target truth flag flagged")


@dataclass(frozen=True, slots=True)
class Named:
    """Labels whose side the user gave. Naming one side puts labels of unknown meaning on the other."""

    honest: Collection[str] = ()
    fraud: Collection[str] = ()
    neutral: Collection[str] = ()
    passing: Collection[str] = ()
    """Kinds of fraud that only pass through a publisher, and so make none guilty."""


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
    # The market's names, such as `promotion`, are everyday words, which say nothing in another's file.
    side_of = _as_simulated if ROLES.keys() >= counts.keys() else _by_wording
    sides = {label: side for label in counts if (side := side_of(label))} | given
    if BLANK in sides.keys() - given and "fraud" in sides.values() and "honest" not in sides.values():
        del sides[BLANK]  # some files mark only the fraud
    unknown = [label for label in counts if label not in sides]
    if bool(named.honest) != bool(named.fraud):
        sides |= dict.fromkeys(unknown, "fraud" if named.honest else "honest")
    elif set(unknown) <= YES | NO:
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
        for label in _named_by(f"--{side}", texts, counts, column):
            if given.setdefault(label, side) != side:
                raise UsageError(f"`{short(label)}` cannot be both {given[label]} and {side}")
    return given


def passing_labels(counts: Mapping[str, int], named: Named, column: str = "label") -> list[str]:
    """The canonical labels of the fraud that no publisher is behind."""
    sides, passing = sides_of(counts, named, column), _named_by("--passing", named.passing, counts, column)
    for label in passing:
        if sides[label] != "fraud":
            raise UsageError(f"--passing names kinds of fraud, and `{short(label)}` is {sides[label]}")
    return passing


def _named_by(option: str, texts: Collection[str], counts: Mapping[str, int], column: str) -> list[str]:
    labels = [
        canonical(label)
        for text in ([texts] if isinstance(texts, str) else map(str, texts))
        for label in ([text] if canonical(text) in counts else text.split(","))
    ]
    for label in labels:
        if label not in counts:
            found = _listed(counts, counts)
            raise UsageError(f"{option}: `{short(column)}` holds no `{short(label)}` (found: {found})")
    return sorted(set(labels))


def _listed(labels: Collection[str], counts: Mapping[str, int]) -> str:
    return ", ".join(
        f"{short(label)} ({counts[label]:,})" for label in sorted(labels, key=lambda x: -counts[x])
    )


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def _as_simulated(label: str) -> Side | None:
    return "honest" if label in HONEST else "fraud" if label in FRAUD else "neutral"


def _by_wording(text: str) -> Side | None:
    # In `honest:click_flood`, the part before the colon says the side, whatever the kind is called.
    prefix, colon, _ = text.partition(":")
    if colon and prefix.strip() in _PREFIXES:
        return _PREFIXES[prefix.strip()]
    words = [word for word in _words(text) if word != "is"]
    name, stems = "_".join(words), {stem for word in words for stem in (word, word.removesuffix("s"))}
    if text == BLANK or name in _NEUTRAL_NAMES or name in NEUTRAL:
        return "neutral"
    if name in _HONEST_NAMES or name in _FRAUD_NAMES:
        return "honest" if name in _HONEST_NAMES else "fraud"
    if len(words) > 1 and words[0] in _NEGATIONS:
        opposite: dict[Side | None, Side] = {"honest": "fraud", "fraud": "honest"}
        return opposite.get(_by_wording(" ".join(words[1:])))
    honest, fraud = bool(stems & _HONEST_WORDS), bool(stems & _FRAUD_WORDS)
    return None if honest == fraud else "honest" if honest else "fraud"


def _yes_or_no(counts: Mapping[str, int], column: str) -> dict[str, Side]:
    """The column's name says what a yes means. Under a plain name, a rare yes means fraud."""
    name = column.rpartition(".")[2]
    yes, no = (sum(counts[label] for label in answers & counts.keys()) for answers in (YES, NO))
    meaning = _by_wording(name) or ("fraud" if _PLAIN_COLUMNS & set(_words(name)) and yes <= no else None)
    if meaning not in ("honest", "fraud"):
        return {}
    return {
        label: "honest" if (label in YES) == (meaning == "honest") else "fraud"
        for label in (YES | NO) & counts.keys()
    }


def _rest_is_fraud(sides: Mapping[str, Side], unknown: list[str]) -> bool:
    """So it is where the honest labels all say so (`legit_home`, `legit_office`), or one of two does."""
    honest = [label for label, side in sides.items() if side == "honest"]
    marked = {label for label in honest + unknown if _HONEST_WORDS & set(_words(label))}
    one_of_two = len(honest) == len(unknown) == 1 and "fraud" not in sides.values()
    return marked.isdisjoint(unknown) and (one_of_two or (len(honest) > 1 and marked == set(honest)))
