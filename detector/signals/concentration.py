"""Whether an origin's devices crowd onto one publisher or campaign, more than everybody's do."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.signals.evidence import Notes, note
from detector.signals.targets import Target, TargetBatch
from detector.state.arrays import Rows, State, record
from detector.state.columns import COUNTRY, Columns
from detector.state.counters import fade, ramp
from detector.state.hashing import Keys, pair_key
from detector.state.table import Slots, Table, is_new, row_of

ORIGIN_TALLY = record(minute="i4", visitors="f4", strays="f4")  # strays went where few of its others did
_TARGET_TALLY = record(minute="i8", visitors="f8")
_MARKET_SLOTS = 1 << 13  # no keys are kept: a collision can only make it more lenient
_MEMORY_MINUTES = 120.0
_MOST = 16.0  # so that sheer size cannot make up for a lack of devotion
_TOLERANCE = 2.0  # times the odds of the target's share: carriers and countries have their favourites


class Concentration:
    def __init__(
        self, state: State, name: str, share: float, origins: Table, target: Target, leniency: float
    ) -> None:
        self._leniency = leniency
        self._table = Table(state, name, share, ORIGIN_TALLY.itemsize)
        self._tallies = (
            self._table.rows("tally", ORIGIN_TALLY),
            origins.rows(name, ORIGIN_TALLY),
            target.table.rows(name, _TARGET_TALLY),
            state.zeros(f"{name}.everyone", 1, _TARGET_TALLY),
            state.zeros(f"{name}.markets", _MARKET_SLOTS, ORIGIN_TALLY),
        )

    def observe(
        self, columns: Columns, keys: Keys, origins: Slots, target: TargetBatch, notes: Notes, feature: int
    ) -> None:
        slots = (self._table.locate(keys, target.keys), origins, target.slots)
        _observe(
            *self._tallies,
            *slots,
            columns.keys[COUNTRY],
            target.keys,
            columns.clicks,
            target.repeats.clicks,
            notes,
            feature,
            self._leniency,
            target.facts,
        )


@inlined
def _add(tally: Any, minute: int, visitors: float) -> float:
    tally.visitors = tally.visitors * fade(minute - tally.minute, _MEMORY_MINUTES) + visitors
    tally.minute = minute
    return tally.visitors  # type: ignore[no-any-return]


@inlined
def _market_share(markets: Rows, country: int, target: int, minute: int, vote: float) -> float:
    """The target's share in the click's country, by origins: each has one vote, so a farm has few."""
    on_target = _add(markets[pair_key(country, target) >> 8 & _MARKET_SLOTS - 1], minute, vote)
    return 0.7 * min(
        1.0, (on_target - 1) / (_add(markets[country >> 8 & _MARKET_SLOTS - 1], minute, vote) + 50)
    )


@kernel
def _observe(
    pairs: Rows,
    origins: Rows,
    targets: Rows,
    totals: Rows,
    markets: Rows,
    pair_slots: Slots,
    origin_slots: Slots,
    target_slots: Slots,
    countries: Keys,
    target_keys: Keys,
    clicks: Rows,
    repeats: NDArray[np.float32],
    notes: Notes,
    feature: int,
    leniency: float,
    facts: Rows,
) -> None:
    everyone = totals[0]
    for i in range(len(clicks)):
        click, fact = clicks[i], facts[i]
        # A device counts once. A stand-in may be one device or many.
        visitors = 1.0 if repeats[i] == 1 else 0.3 if click.anonymous else 0.0
        if target_slots[i] >= 0:
            target = row_of(targets, target_slots, i)
            fact.share = (_add(target, click.minute, 0.0) + 1) / (_add(everyone, click.minute, 0.0) + 2)
        strength = devotion = 0.0
        if origin_slots[i] >= 0:
            origin = row_of(origins, origin_slots, i)
            origin.strays *= fade(click.minute - origin.minute, _MEMORY_MINUTES)
            at_origin = _add(origin, click.minute, visitors)
            if pair_slots[i] >= 0:
                on_target = _add(row_of(pairs, pair_slots, i), click.minute, visitors)
                share = fact.share
                if countries[i] != 0:
                    vote = 1.0 if is_new(pair_slots[i]) else 0.0
                    share = max(
                        share, _market_share(markets, countries[i], target_keys[i], click.minute, vote)
                    )
                expected = at_origin * _TOLERANCE * share / (1 + (_TOLERANCE - 1) * share)
                if on_target <= max(1.2, expected, 0.08 * at_origin):
                    origin.strays += visitors
                else:
                    # An office or a carrier has its favourites too, but its people also go everywhere else.
                    straying = (origin.strays - 3) / at_origin
                    devotion = 1 - ramp(straying, 0.05, 0.25)
                    devotion *= 1 - 0.8 * ramp(click.origin_returns, 0.02, 0.08) * ramp(straying, 0.01, 0.05)
                    strength = devotion * min(
                        _MOST * leniency, (on_target - expected) / math.sqrt(1 + expected / 2)
                    )
                    note(notes, feature, i, strength, on_target, at_origin * share)
                fact.farmhands = strength * devotion
        if target_slots[i] >= 0:
            # A flood must not raise the share that it is measured against.
            visitors /= 1 + (strength / 3 / leniency) ** 2
            targets[target_slots[i] >> 1].visitors += visitors
            everyone.visitors += visitors
