"""The demo's view of a stream while it is judged. It fits 80 columns by 24 lines."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import numpy as np
import polars as pl
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from detector.engine.verdicts import Status, Verdicts
from detector.messages.counting import Kind, billed
from detector.messages.incidents import IncidentMessage
from detector.report.wording import money, short
from detector.units import MICROS

_BLOCKS = " ▁▂▃▄▅▆▇█"
_CHART_LINES = 6
_INCIDENTS = 3
_INDENT = 2
_FRAUD = [Kind.INVALID, Kind.SUSPICIOUS]


class LiveView:
    """Clicks over the whole period, filled in from the left, and the largest open incidents."""

    def __init__(self, start_us: int, end_us: int, width: int, currency: str) -> None:
        self._start_us, self._end_us, self._currency = start_us, end_us, currency
        self._columns = max(20, min(width, 120) - _INDENT)
        self._clicks = np.zeros((self._columns, len(Kind)), np.int64)
        self._fraud_cost = 0.0
        self._open: dict[str, IncidentMessage] = {}

    def add(self, frame: pl.DataFrame, verdicts: Verdicts, cases: Iterable[IncidentMessage]) -> None:
        clicks = billed(frame, verdicts)
        elapsed = (clicks["timestamp"].to_numpy() - self._start_us) / (self._end_us - self._start_us)
        columns = (elapsed * self._columns).astype(np.int64).clip(0, self._columns - 1)
        np.add.at(self._clicks, (columns, clicks["kind"].to_numpy()), 1)
        self._fraud_cost += float(clicks.filter(pl.col("kind").is_in(_FRAUD))["cost"].sum())
        self._open.update((case.incident_id, case) for case in cases)
        self._open = {name: case for name, case in self._open.items() if case.status != "closed"}

    def draw(self, status: Status, *, ended: bool) -> RenderableType:
        """The last picture stays on the screen, without the incidents that only mattered at the time."""
        lines = [self._counts(status), *self._chart(), *(() if ended else (Text(), *self._incidents()))]
        return Padding(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), (0, 0, 0, _INDENT))

    def tally(self) -> Text:
        """What has been flagged so far."""
        flagged = int(self._clicks[:, _FRAUD].sum())
        cost = money(round(self._fraud_cost * MICROS), self._currency)
        return Text.assemble(
            (f"{flagged:,}", "bold red"),
            f" of {self._clicks.sum():,} clicks flagged, costing ",
            (cost, "bold"),
        )

    def _counts(self, status: Status) -> Text:
        return Text.assemble((_clock(status.clock_us or self._start_us), "dim"), "  ", self.tally())

    def _chart(self) -> Iterator[Text]:
        """Fraud in red at the foot of each bar. Heights are in eighths of a line."""
        everything = self._clicks.sum(axis=1)
        fraud = self._clicks[:, _FRAUD].sum(axis=1)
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
        first, last = _clock(self._start_us), _clock(self._end_us)
        legend = Text.assemble(("█", "blue"), " clicks  ", ("█", "red"), " flagged as fraud")
        legend.align("center", self._columns - len(first + last))
        yield Text.assemble((first, "dim"), legend, (last, "dim"))

    def _incidents(self) -> Iterator[Text]:
        yield Text(f"Sources under suspicion now: {len(self._open) or 'none'}")
        largest = sorted(self._open.values(), key=lambda case: -case.clicks)[:_INCIDENTS]
        for case in largest:
            yield Text.assemble(
                (f"{short(case.culprit, 44):<46}", "red"),
                f"{case.clicks:>7,} clicks",
                (f"  since {case.start[11:16]}", "dim"),
            )
            yield Text(f"  {short(case.text, 200)}", "dim")
        yield from [Text()] * 2 * (_INCIDENTS - len(largest))


def _clock(time_us: int) -> str:
    return f"{datetime.fromtimestamp(time_us // MICROS, UTC):%a %H:%M}"
