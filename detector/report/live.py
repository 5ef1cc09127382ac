"""The demo's view of a stream while it is judged. It fits 80 columns by 24 lines."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from detector.engine.verdicts import Status, Verdicts
from detector.messages.counting import Kind, billed
from detector.messages.incidents import Case
from detector.messages.wire import MICROS
from detector.report.summary import STYLES
from detector.report.wording import moment, money, short

_BLOCKS = " ▁▂▃▄▅▆▇█"
_CHART_LINES = 6
_INCIDENTS = 5


class LiveView:
    """Clicks over the whole period, filled in from the left, and the largest open incidents."""

    def __init__(self, start_us: int, end_us: int, width: int) -> None:
        self._start_us, self._end_us = start_us, end_us
        self._columns = max(20, min(width, 120) - 2)
        self._clicks = np.zeros((self._columns, len(Kind)), np.int64)
        self._fraud_cost = 0.0
        self._open: dict[str, Case] = {}

    def add(self, frame: pl.DataFrame, verdicts: Verdicts, cases: Iterable[Case]) -> None:
        clicks = billed(frame, verdicts)
        elapsed = (clicks["timestamp"].to_numpy() - self._start_us) / (self._end_us - self._start_us)
        columns = (elapsed * self._columns).astype(np.int64).clip(0, self._columns - 1)
        np.add.at(self._clicks, (columns, clicks["kind"].to_numpy()), 1)
        self._fraud_cost += float(
            clicks.filter(pl.col("kind").is_in([Kind.INVALID, Kind.SUSPICIOUS]))["cost"].sum()
        )
        self._open.update((case.incident_id, case) for case in cases)
        self._open = {name: case for name, case in self._open.items() if case.status != "closed"}

    def draw(self, status: Status) -> RenderableType:
        lines = [self._heading(status), self._counts(), Text(), *self._chart(), Text(), *self._incidents()]
        return Padding(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), (0, 1))

    def _heading(self, status: Status) -> Text:
        clock = moment(status.clock_us or self._start_us)[11:16]
        if status.warm_up_left:
            model = f"warming up, {status.warm_up_left:,} clicks to go"
        else:
            model = (
                f"forests trained {status.retrains}\N{MULTIPLICATION SIGN}" if status.model else "rules only"
            )
        return Text.assemble(("Simulated traffic", "bold"), f"   {clock} UTC   ", (model, "dim"))

    def _counts(self) -> Text:
        totals = self._clicks.sum(axis=0)
        text = Text.assemble((f"{totals.sum():,}", "bold"), " clicks")
        for kind in (Kind.SUSPICIOUS, Kind.INVALID):
            name = kind.name.lower()
            text += Text.assemble("   ", (f"{totals[kind]:,}", f"bold {STYLES[name]}"), f" {name}")
        return text + Text.assemble("   ", (money(round(self._fraud_cost * MICROS)), "bold"), " at stake")

    def _chart(self) -> Iterator[Text]:
        """Fraud in red at the foot of each bar. Heights are in eighths of a line."""
        everything = self._clicks.sum(axis=1)
        fraud = self._clicks[:, [Kind.INVALID, Kind.SUSPICIOUS]].sum(axis=1)
        scale = 8 * _CHART_LINES / max(everything.max(), 1)
        for floor in range(8 * (_CHART_LINES - 1), -1, -8):
            tops, reds = (
                (heights * scale - floor).round().clip(0, 8).astype(int) for heights in (everything, fraud)
            )
            line = Text()
            for top, red in zip(tops, reds, strict=True):
                if red:
                    line.append(_BLOCKS[red], "red on blue" if top == 8 else "red")
                else:
                    line.append(_BLOCKS[top], "blue")
            yield line
        first, last = moment(self._start_us)[11:16], moment(self._end_us)[11:16]
        legend = Text.assemble(("█", "blue"), " clicks  ", ("█", "red"), " flagged as fraud")
        legend.align("center", self._columns - len(first + last))
        yield Text.assemble((first, "dim"), legend, (last, "dim"))

    def _incidents(self) -> Iterator[Text]:
        yield Text.assemble(("Open incidents: ", "bold"), str(len(self._open) or "none"))
        largest = sorted(self._open.values(), key=lambda case: -case.clicks)[:_INCIDENTS]
        for case in largest:
            yield Text.assemble(
                (f"{short(case.culprit, 44):<46}", "red"),
                f"{case.clicks:>7,} clicks",
                (f"  since {case.start[11:16]}", "dim"),
            )
            yield Text(f"  {short(case.text, 200)}", "dim")
        yield from [Text()] * 2 * (_INCIDENTS - len(largest))
