"""Everything a summary or a page shows, gathered from verdicts or from published messages."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from detector.engine.verdicts import Verdict, Verdicts
from detector.messages.counting import SCORE_BINS, Kind, billed, micros
from detector.messages.flags import Flag
from detector.messages.privacy import Privacy
from detector.messages.totals import Totals
from detector.messages.wire import HOUR_US, times_us
from detector.report.casebook import Casebook, PublisherCasebook
from detector.report.sums import Sums
from detector.report.timeline import Timeline
from detector.settings import Settings

_MOST_CAUSES = 30
_EXAMPLES = 20
_OTHER_CAUSES = "other causes"
_PARTICULARS = r"(?s): .*|\d+"

_BILL = pl.Schema({"publisher_id": pl.String, "kind": pl.UInt8, "clicks": pl.Int64, "cost": pl.Int128})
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


@dataclass
class Rejections:
    """Records rejected for the same cause, whatever the values in them."""

    count: int = 0
    examples: list[tuple[str, str]] = field(default_factory=list)
    """Place and cause."""


class Findings:
    """With `publisher`, nothing of any other publisher is taken in, nor any rejected record."""

    def __init__(self, settings: Settings, *, publisher: str | None = None) -> None:
        self.settings = settings.output
        self._privacy = Privacy(settings)
        self.publisher = publisher
        self._published_as = {publisher, self._privacy.value("publisher_id", publisher)} - {None}
        self._bill = Sums(_BILL, ["publisher_id", "kind"], pl.sum("clicks", "cost"))
        self.timeline = Timeline()
        self.casebook = Casebook() if publisher is None else PublisherCasebook()
        strangest = pl.col("text").get(pl.col("score").arg_max())
        keys = ["publisher_id", "code", "unbillable"]
        self._reasons = Sums(_REASONS, keys, pl.sum("clicks", "cost"), pl.max("score"), strangest)
        self.scores = np.zeros(SCORE_BINS, np.int64)
        self.skipped = 0
        self.rejections: dict[str, Rejections] = {}

    @property
    def rejected(self) -> int:
        return sum(rejections.count for rejections in self.rejections.values())

    def bill(self) -> pl.DataFrame:
        """`clicks` and `cost` in millionths, by `publisher_id` and `kind`."""
        return self._bill.table()

    def reasons(self) -> pl.DataFrame:
        """Flags by publisher and strongest reason, with the strangest one's `text`; most clicks first."""
        return self._reasons.table().sort("clicks", "code", descending=[True, False])

    def add_clicks(self, frame: pl.DataFrame, verdicts: Verdicts) -> None:
        clicks = billed(frame, verdicts)
        if self.publisher is None:
            self.skipped += int(np.count_nonzero(verdicts.verdict == Verdict.SKIPPED))
        else:
            clicks = clicks.filter(pl.col("publisher_id") == self.publisher)
        bill = clicks.group_by("publisher_id", "kind").agg(micros(pl.col("cost")).sum(), clicks=pl.len())
        if self._privacy.hides_anything:
            shown = [self._privacy.value("publisher_id", name) for name in bill["publisher_id"]]
            bill = bill.with_columns(publisher_id=pl.Series(shown, dtype=pl.String))
        self._bill.add(bill)
        self.timeline.add(clicks.select("timestamp", "kind", clicks=1))
        self.scores += np.bincount(clicks["score_bin"].to_numpy(), minlength=SCORE_BINS)[:SCORE_BINS]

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
            schema={**_BILL, "timestamp": pl.Int64},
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
        self.casebook.add_flags(flags)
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
        if self.publisher is not None:
            return
        if self._privacy.hides_anything:
            # What follows the colon may quote a field that must not show.
            causes = causes.str.replace(r"(?s): .*", "")
        records = pl.DataFrame({"place": places, "cause": causes})
        alike = records.group_by(kind=pl.col("cause").str.replace_all(_PARTICULARS, ""), maintain_order=True)
        for kind, count, *examples in alike.agg(
            pl.len(), pl.col("place", "cause").head(_EXAMPLES)
        ).iter_rows():
            known = kind in self.rejections or len(self.rejections) < _MOST_CAUSES
            rejections = self.rejections.setdefault(kind if known else _OTHER_CAUSES, Rejections())
            rejections.count += count
            rejections.examples = [*rejections.examples, *zip(*examples, strict=True)][:_EXAMPLES]

    def concerns(self, publisher: str | None) -> bool:
        return self.publisher is None or publisher in self._published_as
