"""Entering a decision in the log. Reviews apply it from then on; no earlier statement changes."""

from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from detector.archive.blocked import as_entries, read_blocked
from detector.archive.decisions import Decision, Target, append, keep_records, records_of
from detector.archive.reviewed import IDENTITY, OVERTURNED
from detector.archive.writing import now_us
from detector.disputes.lookup import RECORD, Lookup
from detector.errors import DetectorError, UsageError
from detector.report.wording import moment, short
from detector.review.scope import Scope
from detector.units import DAY_US

REACH_US = 30 * DAY_US


class Request(NamedTuple):
    target: Target
    id: str
    by: str
    reason: str


def overturn(lookup: Lookup, request: Request, until_us: int | None = None) -> Decision:
    if standing := _in_force(lookup, request):
        raise UsageError(
            f"that {request.target} is overturned already, {_signed(standing)}. --undo takes that back"
        )
    decision = _decision(lookup, request)
    if request.target == "finding":
        entry = lookup.finding(request.id)
        clicks, (first_us, last_us) = lookup.reviewed_of(entry), entry.clicks_us
        if clicks.is_empty():
            raise UsageError("a later review has withdrawn that finding, so there is nothing to overturn")
        reach_us = first_us - REACH_US, last_us + REACH_US if until_us is None else max(last_us, until_us - 1)
        scope = Scope(entry.subject_key, tuple(entry.grounds), entry.clicks_us, reach_us)
        blocked = as_entries(read_blocked(lookup.archive.store).filter(subject_key=entry.subject_key))
        decision = replace(decision, subject=entry.raised.subject, scope=scope, blocked=blocked)
    else:
        records = lookup.click(request.id)
        clicks = records.head(1)
        if clicks["category"].is_null().item() and clicks["reason"].item() != OVERTURNED:
            copies = (
                f" To pay a copy too, name it, as in --click {short(records.select(RECORD).item(-1, 0), 200)}"
            )
            raise UsageError(
                f"that click is paid, so there is nothing to overturn.{copies * (len(records) > 1)}"
            )
        decision = replace(decision, id=clicks.select(pl.coalesce("click_id", RECORD)).item())
    amounts = {"clicks": len(clicks), "cost_micros": int(clicks["cost_micros"].sum())}
    return _entered(lookup, replace(decision, **amounts), clicks)


def undo(lookup: Lookup, request: Request) -> Decision:
    if not (standing := _in_force(lookup, request)):
        raise UsageError(
            f"no overturn of that {request.target} is in force. `detector overturn --list` shows them all"
        )
    own = {name: getattr(standing, name) for name in ("id", "subject", "clicks", "cost_micros")}
    return _entered(
        lookup, replace(_decision(lookup, request), action="undo", undoes=standing.number, **own), None
    )


def _in_force(lookup: Lookup, request: Request) -> Decision | None:
    theirs = [each for each in lookup.decisions if each.target == request.target]
    if request.target == "finding":
        # The log outlasts the register, which retention prunes.
        named = next((each for each in theirs if each.id == request.id), None)
        return named or lookup.overturn_of(lookup.finding(request.id))
    click = lookup.click(request.id).head(1)
    store = lookup.archive.store
    return next((each for each in theirs if len(records_of(store, each).join(click, IDENTITY))), None)


def _decision(lookup: Lookup, request: Request) -> Decision:
    return Decision(number=len(lookup.log) + 1, made_us=now_us(), action="overturn", **request._asdict())


def _entered(lookup: Lookup, decision: Decision, clicks: pl.DataFrame | None) -> Decision:
    store = lookup.archive.store
    try:
        if clicks is not None:
            decision = replace(decision, records=keep_records(store, clicks))
        if append(store, decision):
            return decision
    except OSError as error:
        raise DetectorError(
            f"{store.root}: cannot write the decision ({error.strerror}). Nothing has changed"
        ) from None
    raise DetectorError(
        "someone else entered a decision at the same moment, and yours was not. Run this again"
    )


def _signed(decision: Decision) -> str:
    return f"by {short(decision.by)} at {moment(decision.made_us)} UTC (decision {decision.number})"
