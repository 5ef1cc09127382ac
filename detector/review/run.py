"""The review from start to end."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import narwhals as nw
import numpy as np
import polars as pl

from detector.engine.verdicts import Category, Verdicts
from detector.review.blocking import BLOCKABLE, blockable
from detector.review.charges import Charges
from detector.review.conversions import Joined, join_conversions
from detector.review.evidence import Judge
from detector.review.features import Features, extract_features
from detector.review.findings import FindingWriter
from detector.review.identity import FindingIds
from detector.review.lifting import lifted
from detector.review.maturity import maturity_of
from detector.review.outcome import LIFTED, PUBLISHERS, Outcome
from detector.review.overturns import NO_OVERTURN, Overturns
from detector.review.profiles import rank_publishers
from detector.review.records import CONVERSIONS, MISSING, ClickRows, conversion_rows
from detector.review.repeats import void_copies
from detector.review.scope import Scope
from detector.review.tables import Backend, DuckDB, InMemory, Lazy, looked_up
from detector.review.tally import tally_by
from detector.settings import Settings

_ROWS_PER_FILE = 250_000
_BYTES_PER_ROW = 1000
"""At the peak of a review that is done in memory."""


class Review:
    """Give it every judged batch, in order, and any conversions. They wait on disk, in `scratch`."""

    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._settings, self._scratch, self._rows = settings, scratch, ClickRows(settings)
        self._clicks, self._conversions = _Folder(scratch / "clicks"), _Folder(scratch / "conversions")
        self._conversions.add(CONVERSIONS.to_frame())

    def add_clicks(self, frame: pl.DataFrame, verdicts: Verdicts) -> None:
        """The frame needs a column `kept.<name>` for each of `review.dimensions`.

        It may have `overturn`, which for a click that one of `finish`'s overturns names is its index.
        """
        overturn = frame.get_column(
            "overturn", default=pl.repeat(None, len(frame), dtype=pl.Int32, eager=True)
        )
        overturn = overturn.filter(verdicts.readable).fill_null(NO_OVERTURN).cast(pl.Int32)
        self._clicks.add(self._rows(frame, verdicts).with_columns(overturn=overturn))

    def add_conversions(self, frame: pl.DataFrame) -> None:
        """`click_id`, `timestamp` and `rejection`, as `open_conversions` yields them."""
        self._conversions.add(conversion_rows(frame))

    def finish(
        self,
        start_us: int | None = None,
        end_us: int | None = None,
        backend: Backend | None = None,
        *,
        overturns: Sequence[Scope | None] = (),
        blocking: bool = False,
    ) -> Outcome:
        """Only clicks from `start_us` up to `end_us` are charged. The others are history to judge them by."""
        if not self._clicks.rows:
            return _nothing(Joined(self._conversions.rows, 0, 0, self._conversions.rows))
        settings = self._settings
        billed = nw.col("time").is_between(start_us or 0, 2**62 if end_us is None else end_us, closed="left")
        with nullcontext(backend) if backend else self._embedded() as backend:
            clicks, conversions = (backend.scan(each.written()) for each in (self._clicks, self._conversions))
            clicks, copies = void_copies(backend, clicks, billed, settings.rules)
            ids, decided = FindingIds(settings.output, start_us), Overturns(backend, overturns)
            outcome = review(backend, clicks, conversions, billed, self._rows.fields, ids, decided, blocking)
            overturned = decided.rows(clicks.filter(billed))
        return replace(outcome, copies=copies.sort("row"), overturned=overturned.sort("row"))

    def _embedded(self) -> AbstractContextManager[Backend]:
        memory_mb = self._settings.review.memory_mb
        if self._clicks.rows * _BYTES_PER_ROW <= memory_mb * 2**20:
            return nullcontext(InMemory())
        return DuckDB(self._scratch, memory_mb)


def review(
    backend: Backend,
    clicks: Lazy,
    conversions: Lazy,
    billed: nw.Expr,
    fields: dict[str, str],
    ids: FindingIds,
    overturns: Overturns,
    blocking: bool,
) -> Outcome:
    """`clicks` has the columns of `ClickRows`, and `conversions` those of `CONVERSIONS`."""
    won, joined = join_conversions(backend, clicks, conversions)
    all_clicks, clicks = clicks, clicks.filter(nw.col("reviewable"))
    if not backend.fetch(clicks.select(nw.len())).item():
        return _nothing(joined)
    features = extract_features(backend, clicks, won, list(fields))
    judge = Judge(features)
    found = Charges(backend, features, judge)

    period = clicks.filter(billed).select("row", "category", "time", "overturn")
    convictions, charges = found.by_subject(period)
    charges = overturns.spare(convictions, charges, ids.subject_key)
    # A click that broke a rule stays that rule's, though it counts toward its publisher's blame.
    charged = charges.filter(nw.col("category") != Category.GIVT).select("row", "finding")
    numbered = FindingWriter(backend, features, judge, clicks, fields).findings(convictions, charged, ids)
    order = sorted(numbered, key=lambda number: (-numbered[number].cost, -numbered[number].clicks, number))
    index = pl.DataFrame({"finding": order}, {"finding": pl.Int64}).with_row_index("decision")
    charged = charged.join(backend.send(index), on="finding").select("row", nw.col("decision").cast(nw.Int32))
    paid = (
        lifted(found.left())
        .join(period, on="row", how="semi")
        .with_columns(decision=nw.lit(LIFTED, nw.Int32))
    )
    decided = backend.fetch(nw.concat([charged, paid])).sort("row")
    return Outcome(
        [numbered[number] for number in order],
        _publishers(backend, features, judge, clicks, charges),
        joined,
        decided["row"].to_numpy(),
        decided["decision"].to_numpy(),
        maturity=maturity_of(backend, all_clicks, won, billed),
        blockable=blockable(backend, all_clicks, won, found.rows, charged)
        if blocking
        else BLOCKABLE.to_frame(),
    )


def _publishers(
    backend: Backend, features: Features, judge: Judge, clicks: Lazy, charges: Lazy
) -> pl.DataFrame:
    named = nw.col("publisher") != MISSING
    sums = clicks.join(charges.filter(nw.col("blamed")), on="row", how="semi").group_by("publisher")
    amounts = sums.agg(nw.len().alias("blamed_clicks"), nw.col("cost").sum().alias("blamed_cost"))
    names = (
        clicks.filter(named).group_by("publisher").agg(nw.col("publisher_text").min().alias("publisher_id"))
    )
    table = backend.fetch(looked_up(names, amounts, ["publisher"], blamed_clicks=0, blamed_cost=0))
    # What only passed through says nothing of a publisher.
    own = features.table.filter(named).join(charges.filter(~nw.col("blamed")), on="row", how="anti")
    if not (tallies := tally_by(backend, features, own, "publisher")):
        return PUBLISHERS.to_frame()
    ranks = rank_publishers(tallies, judge)
    return (
        table.join(ranks, on="publisher")
        .select(PUBLISHERS.names())
        .cast(PUBLISHERS)
        .sort("rank", "publisher_id")
    )


def _nothing(joined: Joined) -> Outcome:
    return Outcome([], PUBLISHERS.to_frame(), joined, np.zeros(0, np.int64), np.zeros(0, np.int32))


class _Folder:
    """Rows gathered into Parquet files of a useful size."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True)
        self._path, self._held, self.rows, self._written = path, list[pl.DataFrame](), 0, 0

    def add(self, rows: pl.DataFrame) -> None:
        self._held.append(rows)
        self.rows += len(rows)
        if self.rows - self._written >= _ROWS_PER_FILE:
            self.written()

    def written(self) -> Path:
        if self._held:
            pl.concat(self._held).write_parquet(
                self._path / f"{self.rows:015}.parquet", compression="lz4", statistics=False
            )
            self._held, self._written = [], self.rows
        return self._path
