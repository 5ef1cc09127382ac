"""What the engine says about a batch of clicks."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

# Scores are scaled so that every model draws its line here.
THRESHOLD = 0.7


class Verdict(IntEnum):
    VALID = 0
    INVALID = 1
    SUSPICIOUS = 2
    REJECTED = 3
    SKIPPED = 4


class Category(IntEnum):
    """Why a click is not paid for. Each click has one."""

    VALID = 0
    UNBILLABLE = 1
    """A repeat, a double click or an accidental tap, which is not fraud."""
    GIVT = 2
    """General invalid traffic: a declared crawler, a deny list, impossible timing."""
    SIVT = 3
    """Sophisticated invalid traffic, which only statistics can show."""


_CATEGORY_OF_VERDICT = np.zeros(len(Verdict), np.uint8)
_CATEGORY_OF_VERDICT[[Verdict.INVALID, Verdict.SUSPICIOUS]] = Category.GIVT, Category.SIVT


class Reason(msgspec.Struct, gc=False):
    """One piece of evidence against a click. Only `entity` ever holds an id; `text` holds none."""

    code: str
    entity: str
    """`device:…`, `address:…`, `subnet:…`, `publisher:…`, `campaign:…` or `click:…`.

    A device with no id is `device:~<address>+<digest of its user agent>`.
    """
    observed: float
    typical: float
    text: str


class Incident(msgspec.Struct, gc=False):
    """The flags charged to one culprit, so far. `culprit` and `start_us` identify it."""

    culprit: str
    """An entity, written as in `Reason`, or `network:<reason code>` for a wave with no narrower source."""
    status: Literal["opened", "updated", "closed"]
    start_us: int
    end_us: int
    clicks: int
    cost: float
    reasons: dict[str, int]
    """Clicks by their main reason code."""
    text: str
    publishers: dict[str, int]
    """Clicks by publisher, for the first few publishers involved."""
    serial: int
    """How many incidents the engine had opened before this one."""
    currency: str | None = None
    """That of the first cost that names one. `cost` leaves out clicks in any other."""


@dataclass(frozen=True, slots=True)
class Flags:
    """The flagged clicks of a batch. All members have one item per flagged click, in row order."""

    rows: NDArray[np.int64]
    reasons: list[list[Reason]]
    """Strongest first, and never empty."""
    models: list[str | None]
    culprits: list[str | None]
    """Whose incident the click counts toward. None if it is unbillable, or before one has opened."""


@dataclass(frozen=True, slots=True)
class Verdicts:
    """Arrays have one item per row of the batch."""

    verdict: NDArray[np.uint8]
    score: NDArray[np.float32]
    """NaN where no model judged the row."""
    unbillable: NDArray[np.bool_]
    """Invalid, but not fraud: a repeat, a double click or an accidental tap."""
    allowed: NDArray[np.bool_]
    """On an allow list, and so never fraud. It may still be unbillable."""
    flags: Flags
    incidents: list[Incident]
    """Those opened, updated or closed during the batch, in order."""

    @property
    def readable(self) -> NDArray[np.bool_]:
        """Which rows are clicks: neither rejected nor skipped."""
        return self.verdict < Verdict.REJECTED

    @property
    def category(self) -> NDArray[np.uint8]:
        """A `Category`, which follows from `verdict` and `unbillable`; 0 too for what is no click."""
        return np.where(self.unbillable, np.uint8(Category.UNBILLABLE), _CATEGORY_OF_VERDICT[self.verdict])


def gathered(verdict: NDArray[np.uint8], parts: list[tuple[NDArray[np.int64], Verdicts]]) -> Verdicts:
    """One batch's verdicts from those of its parts, each with its rows. Other rows keep their `verdict`."""
    if len(parts) == 1 and len(parts[0][0]) == len(verdict):
        return parts[0][1]
    score = np.full(len(verdict), np.nan, np.float32)
    unbillable, allowed = np.zeros((2, len(verdict)), np.bool_)
    flagged = np.concatenate([np.zeros(0, np.int64), *(rows[part.flags.rows] for rows, part in parts)])
    whole = Verdicts(verdict, score, unbillable, allowed, Flags(flagged, [], [], []), [])
    for rows, part in parts:
        verdict[rows], score[rows], unbillable[rows] = part.verdict, part.score, part.unbillable
        allowed[rows] = part.allowed
        whole.flags.reasons.extend(part.flags.reasons)
        whole.flags.models.extend(part.flags.models)
        whole.flags.culprits.extend(part.flags.culprits)
        whole.incidents.extend(part.incidents)
    return whole


@dataclass(frozen=True, slots=True)
class Status:
    """The engine at one moment. Counts run from the start of its state, so a replay adds to them."""

    clock_us: int | None
    clicks: int
    late_clicks: int
    warm_up_left: int
    """Clicks to go until the first model; 0 once there is one, or with the forest off."""
    model: str | None
    model_trained_us: int | None
    """Event time."""
    retrains: int
    refused_models: int
    window_fill: float
    """From 0 to 1."""
    state_entries: int
    state_bytes: int
    evictions: int
    open_incidents: int
    misdated_clicks: int = 0
    """Dated far from the clicks round them, and outvoted."""
    misdated_by_seconds: float = 0.0
    """How far ahead the latest of those were; negative if behind."""
    forgotten_ids: int = 0
    """Click ids that, for want of memory, were not kept for `rules.repeat_seconds`."""
    repeat_horizon_seconds: float | None = None
    """How far back click ids are remembered. None with that check off."""
