"""Everything a summary or a page shows, gathered from verdicts or from published messages."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from detector.archive.decisions import Decision
from detector.billing.adjustments import Adjustments
from detector.billing.blame import LiveBlame
from detector.billing.statement import BILL, BLAME, statement
from detector.billing.sums import Sums
from detector.engine.verdicts import Verdicts
from detector.events.costs import micros
from detector.messages.counting import SCORE_BINS, Kind, billed
from detector.messages.flags import Flag
from detector.messages.privacy import Privacy
from detector.messages.totals import Totals
from detector.messages.wire import times_us
from detector.results.finding_views import FindingViews
from detector.results.incident_store import IncidentStore, PublisherIncidentStore
from detector.results.rejections import Rejections
from detector.results.timeline import Timeline
from detector.settings import Settings
from detector.units import HOUR_US

if TYPE_CHECKING:
    from detector.review.outcome import Outcome

_REASONS = pl.Schema(
    {
        "publisher_id": pl.String,
        "code": pl.String,
        "unbillable": pl.Boolean,
        "clicks": pl.Int64,
        "cost": pl.Int128,
        "score": pl.Float64,
        "text": pl.String,
    }
)


class ReportData:
    """With `publisher`, nothing of any other publisher is taken in, nor any rejected record.

    With the review's `outcome` it takes reviewed verdicts, and has findings in place of incidents.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        publisher: str | None = None,
        outcome: "Outcome | None" = None,
        decisions: Sequence[Decision] = (),
    ) -> None:
        self.outcome = outcome
        self.settings = settings.output
        self._privacy = Privacy(settings)
        self.adjustments = Adjustments(decisions, self._privacy)
        self.publisher = publisher
        self._published_as = {publisher, self._privacy.value("publisher_id", publisher)} - {None}
        self._bill = Sums(BILL, ["publisher_id", "kind"], pl.sum("clicks", "cost"))
        self.timeline = Timeline()
        self.incidents = IncidentStore() if publisher is None else PublisherIncidentStore()
        self.views = FindingViews(None if publisher is None else self._published_as)
        self._live_blame = LiveBlame()
        self.allowed: set[str] = set()
        """Publishers that are never held, whatever flags they have."""
        strangest = pl.col("text").get(pl.col("score").arg_max())
        keys = ["publisher_id", "code", "unbillable"]
        self._reasons = Sums(_REASONS, keys, pl.sum("clicks", "cost"), pl.max("score"), strangest)
        self.scores = np.zeros(SCORE_BINS, np.int64)
        self.skipped = self.history = 0
        """Events that the filter passed over, and clicks outside the period."""
        self.rejections = Rejections(self._privacy)

    @property
    def reviewed(self) -> bool:
        return self.outcome is not None

    def bill(self) -> pl.DataFrame:
        """`clicks` and `cost` in millionths, by `publisher_id` and `kind`."""
        return self._bill.table()

    def blame(self) -> pl.DataFrame:
        """`BLAME`: the review's, or else what the live flags bear out."""
        if self.outcome is None:
            return self._live_blame.table(self.bill())
        table = self._as_shown(self.outcome.publishers.select(BLAME.names()).cast(BLAME))
        return pl.concat([table, self._live_blame.denied()])

    def statement(self) -> pl.DataFrame:
        return self.adjustments.added_to(statement(self.bill(), self.blame(), self.settings, self.allowed))

    def reasons(self) -> pl.DataFrame:
        """Flags by publisher and strongest reason, with the strangest one's `text`; most clicks first."""
        return self._reasons.table().sort("clicks", "code", descending=[True, False])

    def add_clicks(self, frame: pl.DataFrame, verdicts: Verdicts) -> None:
        clicks = billed(frame, verdicts)
        if self.publisher is not None:
            clicks = clicks.filter(pl.col("publisher_id") == self.publisher)
        bill = clicks.group_by("publisher_id", "kind").agg(micros(pl.col("cost")).sum(), clicks=pl.len())
        self._bill.add(self._as_shown(bill))
        self.timeline.add(clicks.select("timestamp", "kind", clicks=1))
        self.scores += np.bincount(clicks["score_bin"].to_numpy(), minlength=SCORE_BINS)[:SCORE_BINS]

    def add_overturned(self, clicks: pl.DataFrame) -> None:
        """Those already added that are paid by a decision, whose index is their `overturn`."""
        if self.publisher is not None:
            clicks = clicks.filter(pl.col("publisher_id") == self.publisher)
        sums = clicks.group_by("overturn", "publisher_id").agg(micros(pl.col("cost")).sum(), clicks=pl.len())
        self.adjustments.add(self._as_shown(sums))

    def add_totals(self, totals: Sequence[Totals]) -> None:
        totals = [each for each in totals if self.concerns(each.publisher_id)]
        hours = times_us([each.hour for each in totals]).tolist()
        names = {kind: kind.name.lower() for kind in Kind}
        rows = pl.DataFrame(
            [
                (each.publisher_id, int(kind), each.clicks[name], each.cost_micros[name], hour)
                for each, hour in zip(totals, hours, strict=True)
                for kind, name in names.items()
                if each.clicks[name]
            ],
            schema={**BILL, "timestamp": pl.Int64},
            orient="row",
        )
        self._bill.add(rows)
        self.timeline.add(rows, HOUR_US)
        self.scores += np.array([each.scores for each in totals], np.int64).reshape(-1, SCORE_BINS).sum(0)

    def add_flags(self, flags: Sequence[Flag]) -> None:
        if self.publisher is not None:
            flags = [flag for flag in flags if self.concerns(flag.publisher_id)]
        if not flags:
            return
        self._live_blame.add_denied(flags)
        if self.reviewed:
            self.views.add_flags(flags)
        else:
            self.incidents.add_flags(flags)
            self._live_blame.add_flags(flags)
        strongest = [flag.reasons[0] for flag in flags]
        columns = {
            "publisher_id": [flag.publisher_id for flag in flags],
            "code": [reason.code for reason in strongest],
            "unbillable": [flag.unbillable for flag in flags],
            "cost": [flag.cost for flag in flags],
            "score": [flag.score or 0.0 for flag in flags],
            "text": [reason.text for reason in strongest],
        }
        rows = pl.DataFrame(columns, {**{name: _REASONS[name] for name in columns}, "cost": pl.Float64})
        self._reasons.add(rows.with_columns(micros(pl.col("cost")), clicks=1))

    def add_rejections(self, places: pl.Series, causes: pl.Series) -> None:
        if self.publisher is None:
            self.rejections.add(places, causes)

    def concerns(self, publisher: str | None) -> bool:
        return self.publisher is None or publisher in self._published_as

    def _as_shown(self, table: pl.DataFrame) -> pl.DataFrame:
        if not self._privacy.hides_anything:
            return table
        shown = [self._privacy.value("publisher_id", name) for name in table["publisher_id"]]
        return table.with_columns(publisher_id=pl.Series(shown, dtype=pl.String))
