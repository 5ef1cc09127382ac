"""From rules and scores to verdicts, reasons and incidents."""

from operator import attrgetter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.features import Features
from detector.engine.incidents import UPDATE_SECONDS, Flag, Incidents
from detector.engine.learner import ModelSegment
from detector.engine.reasons import Charge, Entities, forest_charges, name_entities, write_reasons
from detector.engine.verdicts import THRESHOLD, Flags, Reason, Verdict, Verdicts
from detector.events.currencies import currencies_of
from detector.signals.catalogue import RULES, SIGNALS
from detector.state.arrays import Floats, Mask, Rows
from detector.state.columns import ADDRESS
from detector.units import MICROS, MINUTE

_AIMED_AT_CAMPAIGN = {signal.code for signal in SIGNALS if signal.aimed_at_campaign}
_code_of = attrgetter("code")


def decide(features: Features, score: Floats, segments: list[ModelSegment], incidents: Incidents) -> Verdicts:
    broken = {
        rule: found.strength if rule.basis.unbillable else found.strength & features.chargeable
        for rule in RULES
        if (found := features.evidence.get(rule))
    }
    givt, void = np.zeros((2, len(score)), np.bool_)
    for rule, clicks in broken.items():
        (void if rule.basis.unbillable else givt)[:] |= clicks
    isolated = (score >= THRESHOLD) & features.chargeable
    fraud = givt | isolated
    unbillable = void & ~fraud
    verdict = np.where(givt | unbillable, np.uint8(Verdict.INVALID), isolated * np.uint8(Verdict.SUSPICIOUS))
    rows = np.flatnonzero(verdict)

    reasons: list[list[Reason]] = []
    models: list[str | None] = [None] * len(rows)
    flags: list[Flag | None] = []
    if len(rows):
        flagged = features.columns.frame[rows]
        entities = name_entities(features, flagged, rows, fraud[rows])
        charges = [
            Charge(rule, at) for rule, clicks in broken.items() if len(at := np.flatnonzero(clicks[rows]))
        ]
        charges += forest_charges(features, segments, rows, isolated)
        for start, stop, model in segments:
            first, last = np.searchsorted(rows, (start, stop))
            models[first:last] = [model.name] * (last - first)
        reasons = write_reasons(features, charges, rows, entities)
        flags = _for_incidents(features, rows, flagged, fraud[rows], entities, reasons)
    found_flags = Flags(rows, reasons, models, _record(incidents, features.times, rows, flags))
    return Verdicts(verdict, score, unbillable, features.allowed, found_flags, incidents.take_news())


def _for_incidents(
    features: Features,
    rows: NDArray[np.int64],
    flagged: pl.DataFrame,
    fraud: Mask,
    entities: list[Entities],
    reasons: list[list[Reason]],
) -> list[Flag | None]:
    clicks = features.times[rows]
    facts = zip(
        np.round(clicks["time"] * MICROS).astype(np.int64).tolist(),
        [cost or 0.0 for cost in flagged.get_column("cost").to_list()],
        clicks["number"].tolist(),
        clicks["clock"].tolist(),
        currencies_of(flagged).to_list(),
        strict=True,
    )
    # A placeholder is nobody's name, and so no culprit.
    real = zip(features.device_ids[rows].tolist(), features.columns.keys[ADDRESS, rows].tolist(), strict=True)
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
    incidents: Incidents, times: Rows, rows: NDArray[np.int64], flags: list[Flag | None]
) -> list[str | None]:
    """Give the incidents each flag and each turn of the clock, in the stream's order."""
    periods = times["minute"] // int(UPDATE_SECONDS / MINUTE)
    turns = np.flatnonzero(periods != np.concatenate(([incidents.period], periods[:-1])))
    culprits: list[str | None] = []
    for turn in turns.tolist():
        culprits += [
            incidents.add(flag) if flag else None
            for flag in flags[len(culprits) : np.searchsorted(rows, turn)]
        ]
        incidents.tick(int(periods[turn]))
    return culprits + [incidents.add(flag) if flag else None for flag in flags[len(culprits) :]]
