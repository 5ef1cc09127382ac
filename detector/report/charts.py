"""The page's charts as heights and labels. Drawn with plain boxes, their text stays crisp on a phone."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detector.engine.verdicts import THRESHOLD
from detector.messages.counting import SCORE_BINS, Kind
from detector.report.wording import counted, moment
from detector.results.timeline import Bars
from detector.units import DAY_US, MICROS, MINUTE_US


@dataclass(frozen=True)
class Column:
    parts: list[tuple[str, float]]
    """From the bottom up: a colour's name, and a height in percent."""
    tip: str


@dataclass(frozen=True)
class Chart:
    columns: list[Column]
    levels: list[tuple[str, float]]
    ticks: list[tuple[str, float]]
    """Labels up the side and along the bottom, each with its position in percent."""


def over_time(bars: Bars, kinds: list[Kind]) -> Chart:
    top = _round_up(int(bars.clicks[:, kinds].sum(axis=1).max()))
    columns = []
    for index, clicks in enumerate(bars.clicks.tolist()):
        flagged = "".join(f", {clicks[kind]:,} {kind.name.lower()}" for kind in Kind if kind and clicks[kind])
        columns.append(
            Column(
                [(kind.name.lower(), 100 * clicks[kind] / top) for kind in kinds if clicks[kind]],
                f"{moment(bars.start_us + index * bars.width_us)}: {counted(sum(clicks), 'click')}{flagged}",
            )
        )
    return Chart(columns, [(_compact(top * step // 2), 50 * step) for step in range(3)], _time_ticks(bars))


def score_distribution(counts: NDArray[np.int64]) -> Chart:
    """On a logarithmic scale, or the few strange clicks would not show."""
    decades = len(str(counts.max()))

    def height(count: int) -> float:
        return 100 * (math.log10(count) + 0.5) / (decades + 0.5)

    columns = [
        Column(
            [("suspicious" if index >= round(THRESHOLD * SCORE_BINS) else "net", height(count))]
            if count
            else [],
            f"{index / SCORE_BINS:.2f} to {(index + 1) / SCORE_BINS:.2f}: {counted(count, 'click')}",
        )
        for index, count in enumerate(counts.tolist())
    ]
    levels = [(_compact(10**decade), height(10**decade)) for decade in range(decades + 1)]
    return Chart(columns, levels, [(f"{tick / 5:.1f}", 20 * tick) for tick in range(6)])


def _time_ticks(bars: Bars) -> list[tuple[str, float]]:
    """At most five, on round times."""
    count = len(bars.clicks)
    steps = [seconds * MICROS for seconds in (1, 5, 15, 30)]
    steps += [minutes * MINUTE_US for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)]
    steps += [DAY_US * 2**doublings for doublings in range(28)]
    span = count * bars.width_us
    step = next(step for step in steps if step >= bars.width_us and span <= 5 * step)
    ticks = []
    for time_us in range(-(-bars.start_us // step) * step, bars.start_us + span, step):
        day, clock = moment(time_us).split()
        if step >= DAY_US or (span > DAY_US / 2 and time_us % DAY_US == 0):
            label = day if span > 180 * DAY_US else day[-5:]
        else:
            label = clock if step < MINUTE_US else clock[:5]
        ticks.append((label, 100 * (time_us - bars.start_us) / span))
    return ticks


def _round_up(value: int) -> int:
    """The next round number that halves into a round number."""
    scale: int = 10 ** max(len(str(value)) - 2, 0)
    return next(
        top * scale for top in (2, 4, 6, 8, 10, 12, 16, 20, 30, 40, 50, 60, 80, 100) if top * scale >= value
    )


def _compact(value: int) -> str:
    for suffix, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return str(value)
