"""Invalid traffic (IVT) by publisher, campaign and UTC day, in the Media Rating Council's three tiers."""

import numpy as np
import polars as pl

from detector.billing.statement import BILL, amounts
from detector.billing.sums import Sums
from detector.engine.verdicts import Verdicts
from detector.events.batch import ClickBatch
from detector.events.costs import micros
from detector.messages.counting import Kind, billed
from detector.messages.privacy import Privacy
from detector.settings import Settings

KEYS = ["publisher_id", "campaign_id", "day"]
# The statement's `net` is the total net, so no column here is called only that.
_TIERS = {
    "gross": list(Kind),
    "unbillable": [Kind.UNBILLABLE],
    "givt": [Kind.INVALID],
    "net_of_givt": [Kind.SUSPICIOUS, Kind.NET],
    "sivt": [Kind.SUSPICIOUS],
    "total_net": [Kind.NET],
}
_SUMS = pl.Schema([*BILL.items(), ("campaign_id", pl.String()), ("day", pl.Date())])
_CAMPAIGN = "campaign:"


class IvtTable:
    """It counts the clicks that the statement counts, in the same integers, so the two agree exactly."""

    def __init__(self, settings: Settings) -> None:
        self._privacy = Privacy(settings)
        self._sums = Sums(_SUMS, [*KEYS, "kind"], pl.sum("clicks", "cost"))
        self._campaigns_as_shown: dict[str, str] = {}

    def add(self, batch: ClickBatch, verdicts: Verdicts) -> None:
        clicks = billed(batch.frame, verdicts, "campaign_id")
        day = pl.col("timestamp").cast(pl.Datetime("us")).dt.date().alias("day")
        groups = clicks.group_by("publisher_id", "campaign_id", day, "kind")
        self._sums.add(groups.agg(micros(pl.col("cost")).sum(), clicks=pl.len()))
        if self._privacy.hides_anything:
            self._screen_campaigns(batch, verdicts)

    def table(self) -> pl.DataFrame:
        """`KEYS`, then the clicks of each tier, then its cost in millionths."""
        sums = self._sums.table()
        if self._privacy.hides_anything:
            publishers = sums["publisher_id"].drop_nulls().unique()
            shown = {name: self._privacy.value("publisher_id", name) for name in publishers}
            sums = sums.with_columns(
                pl.col("publisher_id").replace(shown), pl.col("campaign_id").replace(self._campaigns_as_shown)
            )
        return amounts(sums, KEYS, _TIERS).sort(KEYS)

    def _screen_campaigns(self, batch: ClickBatch, verdicts: Verdicts) -> None:
        """A campaign's id may spell a hidden value of its clicks. Its first click tells."""
        campaigns = batch.frame.select("campaign_id").with_row_index().filter(verdicts.readable)
        firsts = campaigns.drop_nulls().unique("campaign_id", keep="first").iter_rows()
        new = {name: row for row, name in firsts if name not in self._campaigns_as_shown}
        if not new:
            return
        rows = np.array(list(new.values()), np.int64)
        shown = self._privacy.entities(
            [_CAMPAIGN + name for name in new], batch.frame[rows], batch.events(rows)
        )
        self._campaigns_as_shown.update(
            zip(new, (each.removeprefix(_CAMPAIGN) for each in shown), strict=True)
        )
