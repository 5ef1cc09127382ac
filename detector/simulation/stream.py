"""Plays a schedule, a slice of time after another, in memory that does not grow with its length."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
import polars as pl

from detector.errors import UsageError
from detector.simulation import labels
from detector.simulation.kinds import Episode, Kind, Role
from detector.simulation.market.stream import Traffic, play
from detector.simulation.people import Span
from detector.simulation.render import Renderer
from detector.simulation.schedule import Cast, Schedule
from detector.simulation.world import Records, World, joined, split_at

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
_SLICE_CLICKS = 50_000
_CODES = {name: code for code, name in enumerate(labels.KINDS)}

_LONGEST_MARKET_HOURS = 24 * 62

Names = str | Iterable[str]
Scenario = Literal["basic", "market"]


def simulate(
    *,
    scenario: Scenario = "basic",
    seed: int = 0,
    hours: float | None = None,
    rate: float | None = None,
    attacks: Names = "standard",
    lookalikes: Names = "standard",
    from_start: Names = (),
    fraud_share: float | None = None,
    clicks: int | None = None,
    endless: bool = False,
    start: datetime = START,
    on_conversions: Callable[[pl.DataFrame], object] | None = None,
) -> Iterator[pl.DataFrame]:
    """Simulated clicks in time order, as frames of the click's fields and `label`. Times are microseconds.

    `rate` is the mean number of honest clicks a second (20 unless given), and attacks come on top. With
    `fraud_share` it counts all clicks, and the attacks run throughout and split that share evenly. Attacks in
    `from_start` are under way at the first click. `clicks` ends the run at exactly that many; it lasts
    `hours` otherwise (3 unless given), and with `endless` goes on with new attacks at the same pace.

    The `market` scenario lasts 24 hours at 8 clicks a second unless told otherwise, and has none of those
    four options. Its clicks also have `placement_id` and `guilty`, and `on_conversions` is called with the
    conversions that arrive during each frame.

    >>> frame = pl.concat(simulate(seed=1, clicks=1000, attacks="none", lookalikes="none"))
    >>> frame.height, frame["label"].unique().to_list()
    (1000, ['honest'])
    """
    _check_range("the seed", seed, 0, 2**63 - 1)
    _check_range("the year of the start", start.year, 1980, 2200)
    start_s = (start if start.tzinfo else start.replace(tzinfo=UTC)).timestamp()
    if scenario == "market":
        if from_start or fraud_share is not None or clicks is not None or endless:
            raise UsageError(
                "the market scenario times its own attacks and runs for --hours: "
                "leave out --from-start, --fraud-share, --clicks and --endless"
            )
        return _clicks_of(_market(seed, start_s, hours, rate, attacks, lookalikes), on_conversions)
    if scenario != "basic":
        raise UsageError(f"no scenario is called `{scenario}`. Choose from: basic, market")
    if on_conversions:
        raise UsageError("only the market scenario has conversions: add --scenario market")

    rate = 20.0 if rate is None else rate
    early = labels.chosen(from_start, labels.ATTACK_GROUPS, "attack")
    fraud = labels.chosen(
        [*labels.chosen(attacks, labels.ATTACK_GROUPS, "attack"), *early], labels.ATTACK_GROUPS, "attack"
    )
    crowds = labels.chosen(lookalikes, labels.LOOKALIKE_GROUPS, "look-alike")
    _check_range("the rate, in clicks a second,", rate, 0.01, 1_000_000)
    _check_range("the length, in hours,", hours, 1 / 3600, 24 * 366)
    _check_range("the number of clicks", clicks, 1, 10**12)
    _check_range("the fraud share", fraud_share, 0, 0.9)
    if fraud_share and not fraud:
        raise UsageError("a fraud share needs at least one attack")
    if clicks and endless:
        raise UsageError("a run cannot both be endless and stop at a number of clicks")

    seconds = hours * 3600 if hours else clicks / rate if clicks else 3 * 3600
    fraud = () if fraud_share == 0 else fraud
    schedule = Schedule(World(seed, rate), seed, start_s, seconds, rate, crowds, fraud, early, fraud_share)
    return _frames(schedule, math.inf if endless or clicks else start_s + seconds, clicks or 2**62)


def simulate_market(**options: Any) -> Traffic:
    """A whole run of the market scenario in memory, as two frames. The options are those of `simulate`.

    >>> clicks, conversions = simulate_market(seed=1, hours=1, rate=1)
    >>> conversions.columns
    ['click_id', 'timestamp', 'value']
    """
    conversions: list[pl.DataFrame] = []
    clicks = pl.concat(simulate(scenario="market", on_conversions=conversions.append, **options))
    return Traffic(clicks, pl.concat(conversions))


def _market(
    seed: int, start: float, hours: float | None, rate: float | None, attacks: Names, lookalikes: Names
) -> Iterator[Traffic]:
    _check_range("the market's rate, in clicks a second,", rate, 0.1, 1000)
    _check_range("the market's length, in hours,", hours, 0.25, _LONGEST_MARKET_HOURS)
    fraud = labels.chosen(attacks, labels.MARKET_ATTACK_GROUPS, "attack in the market")
    crowds = labels.chosen(lookalikes, labels.MARKET_LOOKALIKE_GROUPS, "look-alike in the market")
    return play(seed, start, (hours or 24) * 3600, rate or 8.0, crowds + fraud)


def _clicks_of(
    slices: Iterator[Traffic], on_conversions: Callable[[pl.DataFrame], object] | None
) -> Iterator[pl.DataFrame]:
    for clicks, conversions in slices:
        if on_conversions:
            on_conversions(conversions)
        yield clicks


def _check_range(what: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise UsageError(f"{what} must be between {low:,.4g} and {high:,.13g}, not {value}")


def _frames(schedule: Schedule, end: float, clicks: int) -> Iterator[pl.DataFrame]:
    renderer = Renderer(schedule.world.inventory, list(_CODES), schedule.start)
    for records in _slices(schedule, end):
        if len(records):
            yield renderer.frame(records[:clicks])
        clicks -= len(records)
        if clicks <= 0:
            return


def _staged(cast: Cast) -> list[tuple[Kind, Episode, Any]]:
    return [(kind, episode, kind.stage(episode)) for kind, episode in cast]


def _slices(schedule: Schedule, end: float) -> Iterator[Records]:
    standing, later = _staged(schedule.standing()), joined([])
    slices = math.ceil(schedule.round_s * schedule.rate / _SLICE_CLICKS)
    for round_number in itertools.count():
        playing = standing + _staged(schedule.round(round_number))
        edges = schedule.start + schedule.round_s * (round_number + np.arange(slices + 1) / slices)
        for number, (opens, closes) in enumerate(itertools.pairwise(edges)):
            if opens >= end - 1e-3:
                return
            span = Span(opens, closes, np.random.default_rng([schedule.seed, 1, round_number, number]))
            due, later = split_at(joined([later, *_play(schedule.world, playing, span)]), closes)
            yield due


def _play(world: World, playing: list[tuple[Kind, Episode, Any]], span: Span) -> list[Records]:
    """The clicks of a span, and the echoes of its honest ones, which may fall after it."""
    running = [
        (kind, source, Span(max(span.start, episode.start), min(span.end, episode.end), span.rng))
        for kind, episode, source in playing
        if episode.start < span.end and episode.end > span.start
    ]
    records = joined([_labelled(source(part), kind) for kind, source, part in running if not kind.echoes])
    world.complete(records, span.rng)
    honest = np.array([kind.role is Role.HONEST for kind in labels.KINDS.values()])[records["label"]]
    time = records["time"]
    echoes = [
        _labelled(echo(part, records.compress(honest & (time >= part.start) & (time < part.end))), kind)
        for kind, echo, part in running
        if kind.echoes
    ]
    return [records, *echoes]


def _labelled(records: Records, kind: Kind) -> Records:
    records["label"] = _CODES[kind.name]
    return records
