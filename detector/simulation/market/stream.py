"""Casts every episode of a run, then plays them a slice of time after another."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from detector.simulation.chance import key, spread
from detector.simulation.kinds import Role
from detector.simulation.market import attacks, crowds, niches, passing
from detector.simulation.market.agents import AGENTS
from detector.simulation.market.conversions import Feed
from detector.simulation.market.kinds import MarketEpisode, MarketKind
from detector.simulation.market.world import MarketWorld
from detector.simulation.people import Span
from detector.simulation.render import COLUMNS, Renderer
from detector.simulation.world import Records, amend, joined, split_at

# Honest kinds come first, and so have the same publishers whichever attacks follow.
KINDS = crowds.KINDS | niches.KINDS | attacks.KINDS | passing.KINDS
CLICK_COLUMNS = pl.Schema(
    {name: dtype for name, dtype in COLUMNS.items() if name != "label"}
    | {"placement_id": pl.String(), "label": pl.String(), "guilty": pl.Boolean()}
)
CONVERSION_COLUMNS = pl.Schema({"click_id": pl.String(), "timestamp": pl.Int64(), "value": pl.Float64()})

_ORDINARY = "honest"
_CODES = {name: code for code, name in enumerate(KINDS)}
_BY_HAND = np.array([kind.by_hand for kind in KINDS.values()])
_SLICE_CLICKS = 100_000
_LEAST_ATTACK_CLICKS = 30


class Traffic(NamedTuple):
    """Clicks in time order, and conversions in the order of their arrival. Times are microseconds."""

    clicks: pl.DataFrame
    conversions: pl.DataFrame


class _Part(NamedTuple):
    kind: MarketKind
    episode: MarketEpisode
    source: Any


def play(seed: int, start: float, seconds: float, rate: float, names: tuple[str, ...]) -> Iterator[Traffic]:
    """The ordinary audience and the named kinds. The honest traffic is the same with any attacks or none."""
    world = MarketWorld(seed, rate, start, start + seconds)
    cast, feed, later = _cast(world, names), Feed(world), joined([])
    renderer = Renderer(world.inventory, list(KINDS), start, AGENTS)
    edges = np.linspace(world.start, world.end, math.ceil(seconds * rate / _SLICE_CLICKS) + 1)
    for number, (opens, closes) in enumerate(itertools.pairwise(edges)):
        dice = int(key(world.key, number)[0])
        honest = _clicks(world, cast, Role.HONEST, opens, closes, dice)
        fraud = _clicks(world, cast, Role.ATTACK, opens, closes, dice)
        span = Span(opens, closes, np.random.default_rng(dice))
        reported = feed.arrivals(joined([honest, fraud]), span)
        repeats = _repeats(cast, span, honest, fraud)
        due, later = split_at(joined([later, honest, fraud, *repeats]), closes)
        yield Traffic(_click_frame(world, renderer, due), _conversion_frame(renderer, reported))


def _cast(world: MarketWorld, names: tuple[str, ...]) -> list[_Part]:
    others = [(KINDS[name], e) for name in KINDS if name in names for e in _episodes(world, KINDS[name])]
    taken = sum(episode.clicks for kind, episode in others if kind.role is Role.HONEST)
    rate = world.rate - taken / (world.end - world.start)
    ordinary = MarketEpisode(world, np.random.default_rng(world.key), world.key, world.start, world.end, rate)
    return [_Part(kind, e, kind.stage(e)) for kind, e in [(KINDS[_ORDINARY], ordinary), *others]]


def _episodes(world: MarketWorld, kind: MarketKind) -> Iterator[MarketEpisode]:
    rng, run_s = np.random.default_rng(key(world.key, kind.name)), world.end - world.start
    times = kind.timing(rng, run_s)
    for nth, (begins, ends) in enumerate(times):
        clicks = spread(rng, *kind.percent) / 100 * world.rate * run_s / len(times)
        if kind.role is Role.ATTACK:
            clicks = max(clicks, _LEAST_ATTACK_CLICKS)
        identity = int(key(world.key, kind.name, nth)[0] >> 1)
        own_dice, rate = np.random.default_rng(identity), clicks / (ends - begins)
        yield MarketEpisode(world, own_dice, identity, world.start + begins, world.start + ends, rate)


def _clicks(
    world: MarketWorld, cast: list[_Part], role: Role, opens: float, closes: float, dice: int
) -> Records:
    rng, drafts = np.random.default_rng([dice, list(Role).index(role) + 1]), []
    for kind, episode, source in cast:
        if kind.role is role and episode.start < closes and episode.end > opens:
            records = source(Span(max(opens, episode.start), min(closes, episode.end), rng))
            guilty = np.isin(records["publisher"], episode.accomplices)
            drafts.append(amend(records, label=_CODES[kind.name], guilty=guilty))
    records = joined(drafts)
    world.complete(records, rng)
    return records.compress(world.inventory.is_open(records["publisher"], records["time"]))


def _repeats(cast: list[_Part], span: Span, honest: Records, fraud: Records) -> list[Records]:
    """Fraud is repeated as often as honest clicks are, or the lack of repeats would give it away."""
    echoes = [(kind, echo) for kind, _, echo in cast if kind.role is Role.NEUTRAL]
    repeats = [amend(echo(span, honest), label=_CODES[kind.name]) for kind, echo in echoes]
    for kind, echo in echoes:
        originals = fraud[_BY_HAND[fraud["label"]]] if kind.by_hand else fraud
        # An echo has a rate in time: give it the time that so many honest clicks take.
        worth_s = (span.end - span.start) * len(originals) / max(len(honest), 1)
        copies = echo(Span(span.start, span.start + worth_s, span.rng), originals)
        repeats.append(amend(copies, label=_CODES[kind.name], guilty=False))
    return repeats


def _click_frame(world: MarketWorld, renderer: Renderer, records: Records) -> pl.DataFrame:
    publisher = records["publisher"]
    number = pl.Series(key(world.key, publisher, records["placement"]) % 90_000_000 + 10_000_000)
    has_placements = pl.Series(world.inventory.placements[publisher] > 0)
    frame = renderer.frame(records).with_columns(
        placement_id=pl.when(has_placements).then(pl.lit("z" + number.cast(pl.String))),
        guilty=pl.Series(records["guilty"].copy()),
    )
    return frame.select(CLICK_COLUMNS.names())


def _conversion_frame(renderer: Renderer, reported: pl.DataFrame) -> pl.DataFrame:
    return reported.select(
        click_id=renderer.click_ids(reported["click"].to_numpy()),
        timestamp=(pl.col("time") * 1000).floor().cast(pl.Int64) * 1000,
        value="value",
    )
