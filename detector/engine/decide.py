"""From rules and scores to verdicts, reasons and incidents."""

from collections.abc import Iterable
from operator import attrgetter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.catalogue import FEATURES
from detector.engine.incidents import UPDATE_SECONDS, Flag, Incidents
from detector.engine.learner import Stretch
from detector.engine.model import Floats
from detector.engine.reasons import Entities, forest_charges, name_entities, rule_charges, write_reasons
from detector.engine.verdicts import THRESHOLD, Flags, Reason, Verdict, Verdicts
from detector.events.currencies import currencies_of
from detector.signals.evidence import Evidence
from detector.signals.rules.breach import Breach
from detector.signals.rules.lists import Lists
from detector.signals.rules.repeats import REPEATED_CLICK_ID
from detector.signals.rules.rulebook import UNBILLABLE, lift_fraud
from detector.state.columns import ADDRESS, DEVICE, Columns

_AIMED_AT_CAMPAIGN = {
    feature.code for feature in FEATURES if "campaign" in feature.code or feature.code == "device_pursuit"
}
_code_of = attrgetter("code")


def decide(
    columns: Columns,
    breaches: list[Breach],
    evidence: tuple[Evidence, ...],
    stretches: list[Stretch],
    view_scores: Floats,
    lists: Lists | None,
    incidents: Incidents,
) -> Verdicts:
    score = view_scores.max(axis=0)
    allowed = np.any(lists.allow.holds(columns), axis=0) if lists else np.zeros(columns.count, np.bool_)
    # A copy is only void: whatever is wrong with the click was charged to the original.
    copied = _any_broken((each for each in breaches if each.signal is REPEATED_CLICK_ID), columns.count)
    chargeable = ~(allowed | copied)
    breaches = lift_fraud(breaches, ~chargeable)
    givt = _any_broken((each for each in breaches if each.signal not in UNBILLABLE), columns.count)
    isolated = (score >= THRESHOLD) & chargeable
    fraud = givt | isolated
    unbillable = _any_broken(breaches, columns.count) & ~fraud
    verdict = np.where(givt | unbillable, np.uint8(Verdict.INVALID), isolated * np.uint8(Verdict.SUSPICIOUS))
    rows = np.flatnonzero(verdict)

    reasons: list[list[Reason]] = []
    models: list[str | None] = [None] * len(rows)
    flags: list[Flag | None] = []
    if len(rows):
        flagged = columns.frame[rows]
        entities = name_entities(columns, flagged, rows, fraud[rows])
        charges = rule_charges(breaches, rows)
        for stretch in stretches:
            charges += forest_charges(stretch, evidence, view_scores, rows, isolated)
            first, last = np.searchsorted(rows, (stretch.start, stretch.stop))
            models[first:last] = [stretch.model.name] * (last - first)
        reasons = write_reasons(charges, entities)
        flags = _for_incidents(columns, rows, flagged, fraud[rows], entities, reasons)
    culprits = _record(incidents, columns, rows, flags)
    found = Flags(rows, reasons, models, culprits)
    return Verdicts(verdict, score, unbillable, allowed, found, incidents.take_news())


def _any_broken(breaches: Iterable[Breach], count: int) -> NDArray[np.bool_]:
    broken = np.zeros(count, np.bool_)
    for breach in breaches:
        broken |= breach.broken
    return broken


def _for_incidents(
    columns: Columns,
    rows: NDArray[np.int64],
    flagged: pl.DataFrame,
    fraud: NDArray[np.bool_],
    entities: list[Entities],
    reasons: list[list[Reason]],
) -> list[Flag | None]:
    clicks = columns.clicks[rows]
    facts = zip(
        np.round(clicks["time"] * 1e6).astype(np.int64).tolist(),
        [cost or 0.0 for cost in flagged.get_column("cost").to_list()],
        clicks["number"].tolist(),
        clicks["clock"].tolist(),
        currencies_of(flagged).to_list(),
        strict=True,
    )
    # A placeholder is nobody's name, and so no culprit.
    real = zip(columns.keys[DEVICE, rows].tolist(), columns.keys[ADDRESS, rows].tolist(), strict=True)
    flags: list[Flag | None] = []
    for counts, named, why, fact, (is_device, is_address) in zip(
        fraud.tolist(), entities, reasons, facts, real, strict=True
    ):
        if not counts:
            flags.append(None)
            continue
        device, address, subnet, campaign, publisher, _ = named
        # A popular campaign is on many flags by chance. It names an incident only if it was aimed at.
        if _AIMED_AT_CAMPAIGN.isdisjoint(map(_code_of, why)):
            campaign = None
        suspects = (
            device if is_device else None,
            address if is_address else None,
            subnet,
            campaign,
            publisher,
        )
        flags.append(Flag(suspects, why[0], *fact))
    return flags


def _record(
    incidents: Incidents, columns: Columns, rows: NDArray[np.int64], flags: list[Flag | None]
) -> list[str | None]:
    """Give the incidents each flag and each turn of the clock, in the stream's order."""
    periods = columns.clicks["minute"] // (UPDATE_SECONDS // 60)
    turns = np.flatnonzero(periods != np.concatenate(([incidents.period], periods[:-1])))
    culprits: list[str | None] = []
    for turn in turns.tolist():
        culprits += [
            incidents.add(flag) if flag else None
            for flag in flags[len(culprits) : np.searchsorted(rows, turn)]
        ]
        incidents.tick(int(periods[turn]))
    return culprits + [incidents.add(flag) if flag else None for flag in flags[len(culprits) :]]
