"""The first cut of each cohort: clicks of one publisher that share something far more than they should."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from detector.review.features import LAG_CLASSES, Features
from detector.review.lags import crowded_range
from detector.review.peers import Peers
from detector.review.records import DAY, FIELD, MISSING, OTHER
from detector.review.statistics import TINY, Floats, best_range, robust_spread, share_surprise
from detector.review.tables import Backend, Lazy, case, counted
from detector.review.tally import Tally
from detector.review.traits import TRAITS

LEAST_CLICKS = 20
WHOLE = "everyone"
CUT_BY_CONVERSIONS = {
    "placement": None,
    "country": None,
    "platform": "platform",
    "delay_bin": "delay",
    "device_class": "device",
}
"""Dimensions in which a publisher is its own standard, and the family of oddities that each would repeat."""
_WITHOUT_MISSING = ("delay_bin", "device_class")
_FEW_CONVERSIONS = 0.15
_LEAST_SURPRISE = 8
_LEAST_DEVIATIONS = 2.5
_BELOW_FRAUD = (0.2, 0.65)
_LEAST_FRAUD = 0.3
"""The share of a seed's clicks that must be in excess."""
_ODD_DELAYS = 0.2
"""The share of other publishers' clicks that an odd range of delays may hold."""
_LASTING = 1.5 * DAY
_MOST_SEEDS = 8
_LEAST_SHORTFALL = 4
_LEAST_DUE = 4


@dataclass(frozen=True, slots=True)
class Seed:
    column: str
    values: list[int]
    excess: float
    """The share of these clicks that people do not explain."""
    surprise: float
    proven: bool = False
    tries: float | None = None
    """How many cuts were compared by their conversions to choose this one, if it was."""

    lasting: bool = False
    """Whether it is a span of days."""

    @property
    def placed(self) -> bool:
        """Whether it is a placement, or a value of one of the user's own fields."""
        return self.column == "placement" or self.column.startswith(FIELD)


def _odds(share: Any) -> Any:
    return share / np.maximum(1 - share, TINY)


def deviations(publishers: list[Tally], peers: Peers) -> Floats:
    """By publisher and trait, the log odds ratio to its peers, in units of how much publishers differ."""
    clicks, devices = (
        np.array([[getattr(each, name)] for each in publishers]) for name in ("clicks", "devices")
    )
    usual = np.clip(np.array([each.strata for each in publishers]) @ peers.traits / clicks, 1e-3, 1 - 1e-3)
    share = (np.array([each.observed for each in publishers]) / clicks * devices + usual) / (devices + 1)
    ratio = np.log(_odds(share) / _odds(usual))
    noise = 1 / (devices * np.maximum(share * (1 - share), usual * (1 - usual)) + 0.5)
    large = devices[:, 0] >= np.median(devices)
    # Most publishers have none of a rare trait, and how far below their peers that puts them says nothing.
    spread = [
        robust_spread(np.clip(ratio[large, at], -1, None), noise[large, at], _BELOW_FRAUD)
        for at in range(len(TRAITS))
    ]
    centre = np.clip(np.median(ratio[large], axis=0), -1, 1)
    return (ratio - centre) / np.sqrt(np.square(spread) + noise)  # type: ignore[no-any-return]


def cut_seeds(
    backend: Backend,
    features: Features,
    table: Lazy,
    publishers: dict[int, Tally],
    only: tuple[str, ...] | None,
) -> dict[int, list[Seed]]:
    if not publishers:
        return {}
    seeds: dict[int, list[Seed]] = {}
    for (publisher, tally), apart in zip(
        publishers.items(), deviations(list(publishers.values()), features.peers), strict=True
    ):
        found = [
            *_by_trait(tally, apart, features.peers),
            *_by_time(tally, features),
            *_by_lag(tally),
            *_by_delay(tally, features.peers),
        ]
        found = [seed for seed in found if only is None or seed.column in only]
        seeds[publisher] = sorted(found, key=lambda seed: (not seed.proven, -seed.surprise))[:_MOST_SEEDS]
        if only is None and tally.due >= _LEAST_DUE and tally.won <= _FEW_CONVERSIONS * tally.due:
            seeds[publisher].append(Seed(WHOLE, [0], 1.0, 0.0))
    for column in (*CUT_BY_CONVERSIONS, *features.fields) * (only is None):
        for publisher, seed in _by_conversions(backend, table, column):
            seeds[publisher].append(seed)
    return {publisher: some for publisher, some in seeds.items() if some}


def _by_trait(tally: Tally, apart: Floats, peers: Peers) -> Iterator[Seed]:
    expected = tally.strata @ peers.traits
    usual = np.clip(expected / tally.clicks, TINY, 1 - TINY)
    # The clicks without a trait show how many people there are, and so how many of them have it.
    people = np.minimum((tally.clicks - tally.observed) * _odds(usual), expected)
    excess = 1 - people / np.maximum(tally.observed, 1)
    surprise = share_surprise(tally.observed / tally.clicks, usual, tally.devices)
    for at in np.flatnonzero((tally.observed >= LEAST_CLICKS) & (excess >= _LEAST_FRAUD)):
        trait = TRAITS[at]
        if trait.proven:
            yield Seed(trait.code, [1], 1.0, tally.observed[at], proven=True)
        elif surprise[at] >= _LEAST_SURPRISE and apart[at] >= _LEAST_DEVIATIONS:
            yield Seed(trait.code, [1], excess[at], surprise[at] * trait.rarity)


def _by_time(tally: Tally, features: Features) -> Iterator[Seed]:
    usual = tally.strata @ features.peers.rhythms / tally.clicks
    first, stop = best_range(tally.slots, usual, tally.devices, 0.9)
    share, expected = tally.slots[first:stop].sum() / tally.clicks, usual[first:stop].sum()
    excess = 1 - _odds(expected) / max(_odds(share), TINY)
    surprise = float(share_surprise(share, expected, tally.devices))
    if excess >= _LEAST_FRAUD and surprise >= 2 * _LEAST_SURPRISE:
        lasting = (stop - first) * features.slot_width > _LASTING
        yield Seed("slot", features.peers.slots[first:stop].tolist(), excess, surprise, lasting=lasting)


def _by_delay(tally: Tally, peers: Peers) -> Iterator[Seed]:
    timed = tally.delays.sum()
    first, stop = best_range(tally.delays, peers.delays, timed, _ODD_DELAYS)
    share, usual = tally.delays[first:stop].sum() / max(timed, 1), peers.delays[first:stop].sum()
    excess, surprise = 1 - _odds(usual) / max(_odds(share), TINY), float(share_surprise(share, usual, timed))
    if excess >= 2 * _LEAST_FRAUD and surprise >= 2 * _LEAST_SURPRISE and share <= 1 - _ODD_DELAYS / 2:
        yield Seed("delay_bin", list(range(first, stop)), excess, _LEAST_SURPRISE, tries=1)


def _by_lag(tally: Tally) -> Iterator[Seed]:
    best = crowded_range(tally.lag_ranks.reshape(LAG_CLASSES, -1).sum(axis=1))
    excess = 1 - _odds(best.usual) / max(_odds(best.share), TINY)
    if best.surprise >= _LEAST_SURPRISE and excess >= 2 * _LEAST_FRAUD:
        classes = range(best.first + (best.first > 0), best.stop + 1)
        yield Seed("outcome", list(classes), excess, 10 * best.surprise)


def _by_conversions(backend: Backend, table: Lazy, column: str) -> Iterator[tuple[int, Seed]]:
    """Where a publisher's own mix is the only standard, the values that convert far worse than its others."""
    cells = table.group_by("publisher", column).agg(
        nw.col("due").sum(), counted(nw.col("converted")).alias("won")
    )
    # Values too small to judge are taken together, or a field with one for each click would fill the memory.
    small = (nw.col("due") < 1) & nw.lit(column != "delay_bin")
    cells = cells.with_columns(case(small, OTHER, nw.col(column)).alias(column))
    cells = cells.group_by("publisher", column).agg(nw.col("due", "won").sum())
    cells = cells.filter(nw.col("due").sum().over("publisher") >= 2 * _LEAST_DUE)
    for (publisher,), own in (
        backend.fetch(cells).sort("publisher", column).group_by("publisher", maintain_order=True)
    ):
        won, due = own["won"].to_numpy(), own["due"].to_numpy()
        if column == "delay_bin":
            first, stop = np.triu_indices(len(own) + 1, 1)
        else:
            first, stop = np.arange(len(own)), np.arange(1, len(own) + 1)
        seen, owed = (np.concatenate([[0], np.cumsum(each)]) for each in (won, due))
        seen, owed = seen[stop] - seen[first], owed[stop] - owed[first]
        others = share_surprise(1 - seen / max(won.sum(), 1), 1 - owed / due.sum(), won.sum())
        ratio = _odds(seen / max(won.sum(), 1)) / np.maximum(_odds(owed / due.sum()), TINY)
        others *= ratio <= 1 - 1.5 * _LEAST_FRAUD
        values = own[column].to_numpy()
        others *= (values[first] != OTHER) & ((values[first] != MISSING) | (column in _WITHOUT_MISSING))
        tries = max(1, int((due >= 1).sum()))
        # Ranges overlap, but a publisher may have several bad placements.
        for best in np.argsort(-others, kind="stable")[: 1 if column == "delay_bin" else _MOST_SEEDS]:
            if others[best] >= _LEAST_SHORTFALL + np.log(tries):
                cut = values[first[best] : stop[best]].tolist()
                yield publisher, Seed(column, cut, 1 - ratio[best], others[best], tries=2 * tries)
