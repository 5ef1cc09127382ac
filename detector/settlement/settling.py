"""One review of archived clicks: with the allow lists and overturns in force, and remembered afterwards."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from detector.archive import decisions, reviewed
from detector.archive.layout import TIME
from detector.archive.reading import Archive
from detector.archive.statements import Basis, Statement, expire_statements, keep_statement
from detector.archive.writing import now_us
from detector.billing.period import Period
from detector.billing.statement import KINDS, sum_of
from detector.engine.scores import CATEGORY_NAMES, on_flagged_rows
from detector.engine.verdicts import Verdict, Verdicts
from detector.events.batch import ClickBatch
from detector.events.costs import micros
from detector.events.currencies import currencies_of
from detector.messages.findings import FindingMessage
from detector.published.currency import ReportCurrency
from detector.report.wording import bounds, moment
from detector.results.data import ReportData
from detector.results.origin import Origin
from detector.review.amending import cleared
from detector.review.outcome import Outcome
from detector.review.overturns import NO_OVERTURN
from detector.review.replay import ReviewedBatch, amended
from detector.review.run import Review
from detector.settings import Settings
from detector.settlement.coverage import Coverage
from detector.settlement.overturned import Overturned
from detector.settlement.standing import enter_findings
from detector.signals.rules.lists import list_of
from detector.state.columns import open_columns

Judged = Iterable[tuple[ClickBatch, Verdicts]]

_ID_DIGITS = 12
_EXCUSED = "excused"


class Settlement:
    """Call `review`, `replay`, `statement` and `keep`, in that order.

    Batches are in time order, hold values as the archive does, and have `source` and `position`.
    """

    def __init__(self, archive: Archive, settings: Settings, basis: Basis, scratch: Path) -> None:
        self._archive, self._settings, self._basis = archive, settings, basis
        self.period = Period(basis.start_us, basis.end_us)
        self.decisions = decisions.in_force(decisions.read_log(archive.store, basis.decisions))
        self.coverage = Coverage(archive, self.period, settings)
        self.earlier_clicks = self.clicks = 0
        """Of those read, the clicks before the period, and all."""
        self._review, self._verdicts = Review(settings, scratch), reviewed.NewVerdicts(scratch)
        self._allow = list_of(basis.allow, settings.output.hasher())
        self._currency = ReportCurrency(settings.input.exchange_rates, str(archive.store.root))
        self._overturned = Overturned(archive.store, self.decisions)

    def review(
        self, judged: Judged, conversions: Iterable[pl.DataFrame], *, blocking: bool = False
    ) -> Outcome:
        for frame in conversions:
            self._review.add_conversions(frame)
            self.coverage.add_conversions(frame)
        for batch, verdicts in map(self._prepared, judged):
            self._review.add_clicks(self._overturned.marked(batch.frame, verdicts), verdicts)
            self.coverage.add_clicks(batch.frame, verdicts)
            times = batch.frame["timestamp"].filter(verdicts.readable)
            self.clicks += len(times)
            self.earlier_clicks += (
                0 if self.period.start_us is None else int((times < self.period.start_us).sum())
            )
        overturns = [each.scope for each in self.decisions]
        start_us, end_us = self.period.start_us, self.period.end_us
        return self._review.finish(start_us, end_us, overturns=overturns, blocking=blocking)

    def replay(self, judged: Judged, outcome: Outcome, position: int = 0) -> Iterator[ReviewedBatch]:
        """The same batches again, or those from the click at `position` on, with their reviewed verdicts."""
        for each in amended(map(self._prepared, judged), outcome, position):
            self._verdicts.add(self._rows(each))
            yield each

    def statement(self, data: ReportData, made_by: str) -> Statement:
        table = data.statement()
        total, held = sum_of(table), table.filter(advice="hold")
        first_us, last_us = self.coverage.billed_us()
        digest = sha256(msgspec.json.encode((made_by, self._basis), order="deterministic")).hexdigest()
        missing = self.coverage.missing()
        return Statement(
            statement_id=f"{reviewed.day_of(last_us)}-{digest[:_ID_DIGITS]}",
            made_us=now_us(),
            start_us=first_us,
            end_us=last_us,
            findings=dict(Counter(each.kind for each in data.views.findings)),
            holds=len(held),
            held_micros=sum_of(held)["net_cost"],
            clicks={kind: total[f"{kind}_clicks"] for kind in KINDS},
            cost_micros={kind: total[f"{kind}_cost"] for kind in KINDS},
            adjusted_micros=total["adjusted_cost"],
            gaps=len(missing),
            made_by=made_by,
            basis=self._basis,
            missing=missing,
            publishers=table.select("publisher_id", "advice", "^.*_(clicks|cost)$").to_dicts(),
            finding_ids=[each.finding_id for each in data.views.findings],
        )

    def origin(
        self, statement: Statement, outcome: Outcome, *, kept: bool, reproduced: bool = False
    ) -> Origin:
        statement_id = statement.statement_id if kept or reproduced else None
        name = f"Statement {statement_id}" if statement_id else "A dry run"
        clicks = f"the clicks {bounds(self.period)}" if self.period.bounded else "all the clicks"
        notes = [f"This covers {clicks} in {self._archive.store.root}."]
        if reproduced:
            notes.append(
                f"It was made at {moment(statement.made_us)} UTC. Every amount has come out the same."
            )
        elif kept:
            notes.append(
                f"`detector review --statement {statement.statement_id}` reproduces it, whatever comes later."
            )
        return Origin(
            name, {}, notes + self.coverage.notes(outcome), self.coverage.warnings(outcome), statement_id
        )

    def keep(self, statement: Statement, outcome: Outcome, messages: list[FindingMessage]) -> None:
        """Make it the archive's latest word on its clicks."""
        store = self._archive.store
        self._verdicts.keep(store, statement.statement_id)
        enter_findings(self._archive, self._settings, statement, outcome, messages, self.decisions)
        keep_statement(store, statement)
        if before_us := self._archive.cut.expired_before_us:
            reviewed.expire_reviewed(store, before_us)
            expire_statements(store, reviewed.day_of(before_us))

    def _prepared(self, judged: tuple[ClickBatch, Verdicts]) -> tuple[ClickBatch, Verdicts]:
        """With costs in one currency, and with whoever has been allowed since cleared."""
        batch, verdicts = judged
        frame, excused = self._in_one_currency(batch.frame, verdicts), np.zeros(len(batch.frame), np.bool_)
        if self._basis.allow:
            with open_columns(frame.with_columns(pl.col("timestamp").fill_null(0))) as columns:
                allowed = np.any(self._allow.holds(columns), axis=0) & verdicts.readable
            verdicts = cleared(verdicts, np.flatnonzero(allowed & ~verdicts.unbillable))
            verdicts = replace(verdicts, allowed=verdicts.allowed | allowed)
            excused = verdicts.verdict != judged[1].verdict
        return replace(batch, frame=frame.with_columns(pl.Series(_EXCUSED, excused))), verdicts

    def _in_one_currency(self, frame: pl.DataFrame, verdicts: Verdicts) -> pl.DataFrame:
        currencies = currencies_of(frame)
        if not currencies.count():
            return frame
        priced = (frame["cost"].fill_null(0) != 0) & ~pl.Series(self.period.outside(frame, verdicts))
        rates = {name: self._currency.rate(name) for name in currencies.filter(priced).drop_nulls().unique()}
        return frame.with_columns(
            pl.col("cost") * currencies.replace_strict(rates, default=1.0, return_dtype=pl.Float64)
        )

    def _rows(self, each: ReviewedBatch) -> pl.DataFrame:
        frame, verdicts = each.batch.frame, each.verdicts
        numbers = pl.Series([*(decision.number for decision in self.decisions), None], dtype=pl.Int64)
        excuse = (
            pl.when(pl.Series(each.overturns != NO_OVERTURN))
            .then(pl.lit(reviewed.OVERTURNED))
            .when(_EXCUSED)
            .then(pl.lit(reviewed.ALLOWED))
            .when(pl.Series(each.live.verdict != Verdict.VALID))
            .then(pl.lit(reviewed.LIFTED))
        )
        rows = frame.select(
            pl.col("timestamp").cast(TIME),
            *reviewed.IDENTITY,
            "publisher_id",
            cost_micros=micros(pl.col("cost")).cast(pl.Int64),
            category=CATEGORY_NAMES.gather(verdicts.category),
            reason=pl.coalesce(
                on_flagged_rows(verdicts, (why[0].code for why in verdicts.flags.reasons)), excuse
            ),
            finding=each.findings,
            overturn=numbers.gather(each.overturns),
        )
        return rows.filter(verdicts.readable & ~self.period.outside(frame, verdicts)).drop_nulls("source")
