"""Changes to a batch's verdicts. Each gives new verdicts, and `rows` are in order."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from detector.engine.verdicts import Flags, Reason, Verdict, Verdicts
from detector.signals.catalogue import RULES

Rows = NDArray[np.int64]

_UNBILLABLE = {rule.code for rule in RULES if rule.basis.unbillable}


def charged(verdicts: Verdicts, rows: Rows, reasons: list[list[Reason]]) -> Verdicts:
    return _with_reasons(verdicts, rows, reasons, Verdict.SUSPICIOUS)


def voided(verdicts: Verdicts, rows: Rows, reasons: list[list[Reason]]) -> Verdicts:
    """Unbillable for these reasons, or valid where there is none."""
    return _with_reasons(verdicts, rows, reasons, Verdict.INVALID)


def paid(verdicts: Verdicts, rows: Rows) -> Verdicts:
    return voided(verdicts, rows, [[]] * len(rows))


def cleared(verdicts: Verdicts, rows: Rows) -> Verdicts:
    """What was no fraud after all may still be a double click."""
    flags = verdicts.flags
    rows, places, _ = np.intersect1d(flags.rows, rows, assume_unique=True, return_indices=True)
    left = [[why for why in flags.reasons[place] if why.code in _UNBILLABLE] for place in places.tolist()]
    return voided(verdicts, rows, left)


def _with_reasons(
    verdicts: Verdicts, rows: Rows, reasons: list[list[Reason]], flagged_as: Verdict
) -> Verdicts:
    if not len(rows):
        return verdicts
    old, verdict, unbillable = verdicts.flags, verdicts.verdict.copy(), verdicts.unbillable.copy()
    flagged = np.fromiter(map(bool, reasons), np.bool_, len(rows))
    verdict[rows] = np.where(flagged, flagged_as, Verdict.VALID)
    unbillable[rows] = flagged & (flagged_as == Verdict.INVALID)

    was = np.full(len(verdict), -1)
    was[old.rows] = np.arange(len(old.rows))
    now = was.copy()
    now[rows] = len(old.rows) + np.arange(len(rows))
    kept = np.flatnonzero((verdict == Verdict.INVALID) | (verdict == Verdict.SUSPICIOUS))
    whys, models, culprits = old.reasons + reasons, [*old.models, None], [*old.culprits, None]
    were = was[kept].tolist()
    flags = Flags(
        kept,
        [whys[place] for place in now[kept].tolist()],
        [models[place] for place in were],
        [culprits[place] for place in were],
    )
    return replace(verdicts, verdict=verdict, unbillable=unbillable, flags=flags)
