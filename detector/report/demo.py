"""Plays simulated traffic through an engine, and shows what it caught."""

import time
from collections.abc import Iterator

import numpy as np
import polars as pl
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from detector.engine.core import Engine
from detector.engine.verdicts import Verdict
from detector.messages.wire import HOUR_US, MICROS
from detector.report.findings import Findings
from detector.report.grading import Grade, grade
from detector.report.live import LiveView
from detector.report.recorder import Recorder
from detector.report.summary import plain_table
from detector.report.wording import duration, percent, short
from detector.simulation import as_batch, simulate

HOURS = 3
_STEPS = 120
_BAR = 20


def play(console: Console, engine: Engine, findings: Findings, seed: int, seconds: float) -> Grade:
    """In a terminal, draw a live view for `seconds`. Elsewhere, print each incident as it opens."""
    console.print(f"{HOURS} simulated hours of crowds, bots and click farms. The detector sees no labels.\n")
    clicks = pl.concat(simulate(seed=seed, hours=HOURS))
    labels = clicks.drop_in_place("label")
    start_us = clicks["timestamp"][0] // HOUR_US * HOUR_US
    view = LiveView(start_us, start_us + HOURS * HOUR_US, console.width)
    recorder, judged = Recorder(engine.settings, [findings]), []
    watched = console.is_interactive
    with Live(Spinner("dots", "Starting"), console=console, transient=not watched) as live:
        for frame in _paced(clicks, seconds if watched else 0):
            batch = as_batch(frame)
            judged.append(verdicts := engine.process(batch.frame))
            cases = recorder.add(batch, verdicts)
            if watched:
                view.add(batch.frame, verdicts, cases)
                live.update(view.draw(engine.status()), refresh=True)
                continue
            for case in (case for case in cases if case.status == "opened"):
                console.print(f"{case.end[11:19]}  {short(case.culprit)}: {case.text}", soft_wrap=True)
    recorder.add_incidents(engine.close_incidents())
    return grade(
        labels,
        np.concatenate([each.verdict for each in judged]) != Verdict.VALID,
        unbillable=np.concatenate([each.unbillable for each in judged]),
        times_us=clicks["timestamp"],
        cost=clicks["cost"],
    )


def _paced(clicks: pl.DataFrame, seconds: float) -> Iterator[pl.DataFrame]:
    """A step that overruns, as one that compiles does, is not made up for."""
    for frame in clicks.iter_slices(-(-len(clicks) // _STEPS)):
        due = time.monotonic() + seconds / _STEPS
        yield frame
        time.sleep(max(0.0, due - time.monotonic()))


def print_caught(console: Console, result: Grade) -> None:
    console.print(Text("\nAgainst the simulator's labels", "bold"))
    table = plain_table("attack", ">clicks", ">caught", "", ">first flag")
    attacks = [label for label in result.labels.values() if label.side == "fraud"]
    for attack in sorted(attacks, key=lambda attack: -attack.clicks):
        filled = round(_BAR * attack.flagged / attack.clicks)
        wait = attack.seconds_to_detect
        table.add_row(
            attack.label.replace("_", " "),
            f"{attack.clicks:,}",
            percent(attack.flagged, attack.clicks),
            Text.assemble(("━" * filled, "green"), ("·" * (_BAR - filled), "dim")),
            "never" if wait is None else f"after {duration(round(wait * MICROS))}",
        )
    console.print(table)
    for verb, part, whole, side in (
        ("Caught", result.fraud_flagged, result.fraud_clicks, "fraudulent"),
        ("Wrongly flagged", result.honest_flagged, result.honest_clicks, "honest"),
    ):
        console.print(
            Text.assemble(
                (f"{verb} {percent(part, whole)}", "bold"), f" of {side} clicks ({part:,} of {whole:,})"
            )
        )
