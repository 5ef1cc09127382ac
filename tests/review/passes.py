"""Both passes over a market, with the review's backend and period left to the test."""

import polars as pl

from detector.api import new_engine
from detector.engine.backfill import judge_all
from detector.engine.scores import CATEGORY_NAMES
from detector.files import open_clicks
from detector.review.run import Review
from detector.settings import Settings

FRAUD = pl.col("category").is_in(["givt", "sivt"]).fill_null(False)


class Passes:
    def __init__(self, folder, clicks, conversions, **settings):
        settings = Settings(review={"dimensions": ["sub_id"]}, state={"memory_mb": 8}, **settings)
        path, self._clicks = folder / "clicks.parquet", clicks.sort("timestamp", maintain_order=True)
        self._clicks.drop("label").write_parquet(path)
        source = open_clicks([path], settings.input, keep=settings.review.dimensions)
        self.conversions = conversions
        self._review, self._live = Review(settings, folder / "scratch"), []
        self._review.add_conversions(conversions.with_columns(rejection=None))
        for batch, verdicts in judge_all(new_engine(settings), source):
            self._review.add_clicks(batch.frame, verdicts)
            self._live.append(verdicts)

    def outcome(self, backend=None, **period):
        return self._review.finish(backend=backend, **period)

    def clicks(self, outcome):
        """With their `live` and reviewed `category`, and their `finding`."""
        parts, position = [], 0
        for live in self._live:
            verdicts, findings, _ = outcome.amend(position, live)
            categories = {
                "live": CATEGORY_NAMES[live.category],
                "category": CATEGORY_NAMES[verdicts.category],
            }
            parts.append(pl.DataFrame({**categories, "finding": findings}))
            position += len(findings)
        return self._clicks.hstack(pl.concat(parts))


def main_finding(outcome, clicks, label):
    """The one that charges most of the clicks with this label."""
    ids = clicks.filter(label=label)["finding"].drop_nulls().mode()
    assert len(ids), f"no {label} click is charged"
    return next(each for each in outcome.findings if each.finding_id == ids.min())


def blamed(outcome):
    return {name for each in outcome.findings for name, part in each.publishers.items() if part.blamed}
