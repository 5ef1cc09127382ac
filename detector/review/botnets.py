"""Devices that are too quiet to judge one by one, pooled over all publishers. Nobody is blamed for them."""

import narwhals as nw

from detector.review.conviction import Fact, convicted, strongest
from detector.review.evidence import Judge
from detector.review.features import Features
from detector.review.quality import LEAST_RATE
from detector.review.sources import Source
from detector.review.tables import Backend, Lazy
from detector.review.tally import tally_by
from detector.review.traits import Rarity


def convict_botnets(
    backend: Backend, features: Features, judge: Judge, left: Lazy, charged: Lazy
) -> tuple[list[Source], Lazy]:
    """What convicted devices did besides, unless it converts as people's clicks do.

    `charged` has the `botnet` of each convicted `row`. The clicks that are returned have theirs too.
    """
    bots = features.table.filter(nw.col("actor_clicks") > 1).join(charged, on="row")
    clicks = backend.keep(left.join(bots.group_by("actor").agg(nw.col("botnet").min()), on="actor"))
    sources = []
    for key, tally in tally_by(backend, features, clicks, "botnet", across=True).items():
        known = Fact("convicted_devices", "ring", Rarity.RARE.value, tally.clicks, 0, tally.clicks)
        sources.append(Source("botnet", key, strongest([known, judge.shortfall(tally)]), tally))
    return convicted([each for each in sources if _barren(each)]), clicks


def convict_habits(
    backend: Backend, features: Features, judge: Judge, left: Lazy
) -> tuple[list[Source], Lazy]:
    """Devices that have the same habits. The clicks that are returned have those as `habit`."""
    busy = nw.col("busy_devices")
    clicks = left.filter(nw.col("hasty_devices") | (busy & (nw.col("habit_class") > 0)))
    clicks = backend.keep(clicks.with_columns(habit=2 * nw.col("habit_class") + busy.cast(nw.Int64)))
    tallies = tally_by(backend, features, clicks, "habit", across=True)
    sources = [Source("habit", key, judge.facts(tally), tally) for key, tally in tallies.items()]
    # Among all devices some have any two habits, so only their conversions can convict them.
    return convicted([each for each in sources if _barren(each)], len(sources)), clicks


def _barren(source: Source) -> bool:
    return source.cohort.won + 0.5 <= LEAST_RATE * source.cohort.due
