"""Plays a simulated day through the live pass and the review, and shows each as it works."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

import polars as pl
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from detector.demo.live import LiveView
from detector.engine.core import Engine
from detector.engine.verdicts import Verdicts
from detector.errors import UsageError
from detector.evaluation.evaluation import Evaluation, evaluate
from detector.evaluation.labelling import GUILTY, Labelling
from detector.events.batch import ClickBatch
from detector.messages.incidents import IncidentMessage
from detector.report.wording import counted
from detector.results.data import ReportData
from detector.simulation import as_batch, as_conversions, simulate_market
from detector.units import HOUR_US

# With fewer clicks, a small publisher is due too few conversions for their absence to tell.
HOURS, RATE = 24, 4.0
_STEPS = 78


def play(console: Console, engine: Engine, seed: int, seconds: float) -> tuple[Evaluation, ReportData]:
    """In a terminal, the live pass is drawn for `seconds`."""
    settings = engine.settings
    if settings.reviews and settings.review.dimensions:
        raise UsageError("the demo's clicks have no fields of your own: add --set review.dimensions=")
    with console.status("Simulating"):
        clicks, conversions = simulate_market(seed=seed, hours=HOURS, rate=RATE)
    console.print(
        f"A simulated day at an ad network, which pays {clicks['publisher_id'].n_unique():,} publishers for "
        f"{len(clicks):,} clicks.\nSome of them cheat. The detector is not told which."
    )
    _step(console, "The live pass", "judges each click as it comes, and stops crude fraud.")
    start_us = clicks["timestamp"][0] // HOUR_US * HOUR_US
    view = LiveView(start_us, start_us + HOURS * HOUR_US, console.width, settings.output.currency)
    watched, judged = console.is_interactive, 0

    with ExitStack() as showing:
        live = Live(Spinner("dots", "Starting"), console=console, auto_refresh=False)
        if watched:
            showing.enter_context(live)

        def watch(frame: pl.DataFrame, verdicts: Verdicts, cases: list[IncidentMessage]) -> None:
            nonlocal judged
            judged += len(frame)
            view.add(frame, verdicts, cases)
            if watched:
                live.update(view.draw(engine.status(), ended=judged == len(clicks)), refresh=True)
            if judged == len(clicks):
                showing.close()
                if not watched:
                    console.print(Text("  ") + view.tally())
                if settings.reviews:
                    _step(
                        console,
                        "The review",
                        "compares publishers over the whole day, and decides the money.",
                    )
                    showing.enter_context(console.status("Reviewing"))

        batches = _paced(clicks, seconds if watched else 0)
        labelling = Labelling(guilty_column=GUILTY)
        evaluation, data = evaluate(engine, batches, [as_conversions(conversions)], labelling, watch=watch)
    if outcome := data.outcome:
        findings, lifted = counted(len(outcome.findings), "finding"), counted(outcome.lifted, "live flag")
        conversions_joined = counted(outcome.conversions.joined, "conversion")
        console.print(f"  It weighed {conversions_joined}: the installs and sales that clicks led to.")
        console.print(f"  It made {findings} of fraud, and lifted {lifted}.")
    return evaluation, data


def _step(console: Console, name: str, deed: str) -> None:
    console.print(Text.assemble("\n", (name, "bold"), f" {deed}"))


def _paced(clicks: pl.DataFrame, seconds: float) -> Iterator[ClickBatch]:
    """A step that overruns, as one that compiles does, is not made up for."""
    for frame in clicks.iter_slices(-(-len(clicks) // _STEPS)):
        due = time.monotonic() + seconds / _STEPS
        yield as_batch(frame)
        time.sleep(max(0.0, due - time.monotonic()))
